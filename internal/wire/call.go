package wire

import (
	"encoding/json"
	"time"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/internal/dialect"
	"github.com/llmretry/llmretry/internal/output"
	"github.com/llmretry/llmretry/internal/transcript"
	"github.com/llmretry/llmretry/policy"
)

const (
	// Patience is how long a call waits in a worker before that hands it back to its workflow.
	Patience = 30 * time.Second
	// MaxQueued is how long it may stay instead, if its turn at the gate is near.
	MaxQueued = time.Hour
	// AttemptGrace is how long past timeouts.request an attempt has to report.
	AttemptGrace = 30 * time.Second
	// SubmitGrace is how long a request for a background response outlives its
	// call. Only with its id can the response be cancelled.
	SubmitGrace = 5 * time.Second
)

// The ways in which a call comes to a target, other than by starting there.
const (
	ViaFailover = "failover"
	ViaHold     = "hold"
	// ViaRecheck is a conversation's one request to see whether its own target is back.
	ViaRecheck = "recheck"
)

// Call is the input of [CallActivity] and of wrapped activities: one stage on
// one target, or what is left of it.
type Call struct {
	// Number tells a run's calls apart.
	Number int `json:"call"`
	// API is empty for a wrapped activity, whose argument is the Request.
	API     answer.API     `json:"api,omitempty"`
	Target  policy.Target  `json:"target"`
	Request transcript.Ref `json:"request"`
	// HasTarget is true for a wrapped activity whose call names a provider or a model.
	HasTarget bool `json:"has_target,omitempty"`
	// SwapModel is set when Target.Model is not the request's own.
	SwapModel bool `json:"swap_model,omitempty"`
	// Own is the target for which the caller wrote the request, unless that is Target.
	Own *policy.Target `json:"own,omitempty"`
	// Authors and Learned decide, with Own, how Target is sent a chat's messages.
	Authors dialect.Authors `json:"authors,omitempty"`
	Learned dialect.Learned `json:"learned,omitempty"`
	// Mended counts the call's mended attempts on this target so far.
	Mended int `json:"mended,omitempty"`
	// Pack is set for a part of an embeddings request, whose vectors are stored packed.
	Pack bool `json:"pack,omitempty"`

	// CheckOutput is true if the request asks for JSON, and the answer is to be checked.
	CheckOutput bool `json:"check_output,omitempty"`
	// Rejected, if set, is the last answer. The request quotes it and its fault.
	Rejected *output.Rejected `json:"rejected,omitempty"`
	// Rejections counts the call's unfit answers on all targets, so that a worker never reuses one.
	Rejections int `json:"rejections,omitempty"`
	// UpdateID is that of the Update in whose handler the call is made, for a sink.
	UpdateID string `json:"update_id,omitempty"`

	// Pending, for [PollActivity], stands in for the Request.
	Pending *Pending `json:"pending,omitempty"`
	// FirstID is the ID of this activity's first attempt.
	FirstID int `json:"first_id,omitempty"`

	Stage policy.Stage `json:"stage"`
	// Made is the number of attempts that earlier activities made in this
	// stage, which allows Of retries.
	Made     int             `json:"made,omitempty"`
	Of       int             `json:"of"`
	Retry    policy.Retry    `json:"retry"`
	Timeouts policy.Timeouts `json:"timeouts"`
	// HasBackup is true if another target follows. If that is the only one,
	// LastBackup names it, since it may be Target under the default provider's name.
	HasBackup  bool          `json:"can_fail_over,omitempty"`
	LastBackup policy.Target `json:"last_backup,omitzero"`
	// InConversation is true for a conversation's reply.
	InConversation bool `json:"conversation,omitempty"`
	// Via is what led to this target, if anything.
	Via string `json:"via,omitempty"`

	// Since is when the call began, which is its place in the gate's queue.
	Since time.Time `json:"since"`
	// TimeLeft, if the call has a deadline, is what remained at scheduling.
	TimeLeft policy.Duration `json:"time_left,omitempty"`
	// Probe lets the first request pass a closed gate.
	Probe bool `json:"probe,omitempty"`
	// Patient is set for a call that others are parked behind. It stays in the worker
	// through a stated wait, since handing it back would cost their shared history.
	Patient bool `json:"patient,omitempty"`
	// Crowded is true if the run has many open calls. They keep their logs short, since
	// their heartbeats share Temporal's 8 MiB of state.
	Crowded bool `json:"crowded,omitempty"`

	// NoOutageWait is true if the call would fail rather than wait for its target to come back.
	NoOutageWait bool `json:"no_outage_wait,omitempty"`
	// Woken is true if the target has answered another call since this one began to wait.
	Woken bool `json:"woken,omitempty"`
	// Reopened is true if an operator's probe has woken the call, which may then probe another worker's gate.
	Reopened bool `json:"reopened,omitempty"`
	// FailingSince is the time of the call's first failure on this target, in an earlier activity.
	FailingSince time.Time `json:"failing_since,omitzero"`
	// WasRefused is true if one of those failures was free.
	WasRefused bool `json:"was_refused,omitempty"`
}

// RetryNumber returns which retry of its stage the next attempt is, after made
// attempts. The retry stage's first attempt is no retry, and gets 0.
func RetryNumber(stage policy.Stage, made int) int {
	if stage != policy.RetryStage {
		return made + 1
	}
	return made
}

// Progress returns the call's progress before its activity has made an attempt.
func (c *Call) Progress() Progress {
	return Progress{
		Call: c.Number, Target: c.Target, Stage: c.Stage, Retry: RetryNumber(c.Stage, c.Made), Of: c.Of,
		FirstID: c.FirstID, Polling: c.Pending != nil,
	}
}

// AttemptsLeft is the activity's MaximumAttempts. The later stages wait on
// timers, so each of their attempts is an activity of its own.
func (c *Call) AttemptsLeft() int32 {
	if c.Stage != policy.RetryStage {
		return 1
	}
	return int32(max(1, c.Of+1-c.Made))
}

// Result is the activity's result: an answer, a pending one, or a deferral.
type Result struct {
	Body     json.RawMessage `json:"body,omitempty"`
	Pending  *Pending        `json:"pending,omitempty"`
	Deferred *Deferral       `json:"deferred,omitempty"`
	// Unfit is what is wrong with the answer, if it was checked.
	Unfit string `json:"unfit,omitempty"`
	// Full is true if the gate has no room for more calls than it has.
	Full bool `json:"full,omitempty"`
	// Attempts are this activity's only.
	Attempts []policy.Attempt `json:"attempts,omitempty"`
}

// Pending is a background response that the provider is working on. Its attempt
// is logged when the response ends.
type Pending struct {
	ID string `json:"id"`
	// Target has the provider's name filled in.
	Target policy.Target `json:"target"`
	Since  time.Time     `json:"since"`
	// Request has those of the request's fields that polling needs.
	Request json.RawMessage `json:"request"`
}

// Deferral asks the workflow to sleep and schedule the activity again. It
// spends no retry.
type Deferral struct {
	Wait policy.Duration `json:"wait"`
	// Target has the provider's name filled in.
	Target policy.Target `json:"target"`
	// StatedWait is what remains of a wait that the provider stated.
	StatedWait policy.Duration `json:"shut,omitempty"`
	Outage     bool            `json:"outage,omitempty"`
	// ByGate is true if the gate deferred the call. It had room for Spare more.
	ByGate bool `json:"by_gate,omitempty"`
	Spare  int  `json:"spare,omitempty"`
	// Cause is the failure, of another call, that keeps this one waiting.
	Cause *policy.Attempt `json:"cause,omitempty"`
	// Probe is true if an operator has taken the call out of a gate's queue, to send it at once.
	Probe bool `json:"probe,omitempty"`
	// Unreadable is why the activity could not get the request from its workflow.
	Unreadable string `json:"unreadable,omitempty"`
}

// Report is the details of a failure, the activity's or the whole call's. The
// application error around it has the code as its type, and the message.
type Report struct {
	Stop      policy.Stop      `json:"stop,omitempty"`
	Status    int              `json:"status,omitempty"`
	Wait      policy.Duration  `json:"stated_wait,omitempty"`
	RequestID string           `json:"request_id,omitempty"`
	Rule      string           `json:"rule,omitempty"`
	Reason    string           `json:"reason,omitempty"`
	Final     bool             `json:"final,omitempty"`
	Attempts  []policy.Attempt `json:"attempts"`
	// Targets has each target's last failure, if the call tried more than one.
	Targets []policy.TargetFailure `json:"targets,omitempty"`
	// Usage is that of a whole agent.
	Usage policy.UsageByTarget `json:"usage,omitempty"`
	// Response is what came of an answer that a limit or a filter ended.
	Response json.RawMessage `json:"response,omitempty"`
	// StillPending is true if a poll failed, and not the response that it asked about.
	StillPending bool `json:"still_pending,omitempty"`
}

// NewReport returns the details that, with its code and message, spell f.
func NewReport(f *classify.Failure, stop policy.Stop, attempts []policy.Attempt) Report {
	return Report{
		Stop: stop, Status: f.Status, Wait: policy.Duration(f.Wait), RequestID: f.RequestID,
		Rule: f.Rule, Reason: f.Reason, Final: f.Final, Attempts: attempts,
	}
}

// Failure undoes [NewReport].
func (r Report) Failure(code classify.Code, message string) *classify.Failure {
	return &classify.Failure{
		Code: code, Message: message, Status: r.Status, Wait: r.Wait.Std(), RequestID: r.RequestID,
		Rule: r.Rule, Reason: r.Reason, Final: r.Final,
	}
}

// PageRequest is the argument of [PageQuery].
type PageRequest struct {
	// Call selects an open call's request. If it is zero, Name selects a
	// conversation that was carried out of the run.
	Call   int    `json:"call,omitempty"`
	Name   string `json:"name,omitempty"`
	Offset int    `json:"offset"`
}

// Copy is the input of [CopyActivity], which returns one page of the
// transcript that another run carried out.
type Copy struct {
	WorkflowID string         `json:"workflow_id"`
	RunID      string         `json:"run_id"`
	Transcript transcript.Ref `json:"transcript"`
	Offset     int            `json:"offset"`
}

// MessagesRequest is the argument of [MessagesQuery]. Its fields count from 0.
type MessagesRequest struct {
	Conversation int `json:"conversation"`
	From         int `json:"from"`
	// Offset is where to go on within a message that comes in parts.
	Offset int `json:"offset"`
}

// MessagesPage holds about a megabyte of a conversation's Total messages.
type MessagesPage struct {
	Messages []json.RawMessage `json:"messages"`
	Total    int               `json:"total"`
	// Part stands in for Messages when the first is over a megabyte: it is a
	// piece of that message's Size bytes.
	Part []byte `json:"part,omitempty"`
	Size int    `json:"size,omitempty"`
	// ContinuedIn, if set, is the workflow to ask instead.
	ContinuedIn string `json:"continued_in,omitempty"`
}

// StillCopying is how [MessagesQuery] fails for a moment after continue-as-new.
const StillCopying = "the conversation is still being copied from the last run; ask again"
