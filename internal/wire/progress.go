package wire

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/policy"
)

// State is what an open call is doing.
type State string

// The states of an open call.
const (
	// Running has a request in flight, or is about to.
	Running State = "running"
	// Queued waits its turn at the gate, in a worker or on a timer.
	Queued State = "queued"
	// Waiting waits to retry after a failure.
	Waiting State = "waiting"
	// Held waits for a person.
	Held State = "held"
)

// Progress describes an open call. It is the activity's heartbeat details, a
// memo entry, and an item of [CallsQuery].
type Progress struct {
	Call   int           `json:"call"`
	State  State         `json:"state"`
	Target policy.Target `json:"target"`
	Stage  policy.Stage  `json:"stage"`
	// Retry is the retry that runs or comes next; 0 is the first attempt.
	Retry int `json:"retry"`
	Of    int `json:"of"`
	// Until is when the wait or the hold ends.
	Until    time.Time        `json:"until,omitzero"`
	Keyword  string           `json:"keyword,omitempty"`
	Attempts []policy.Attempt `json:"attempts"`

	// API is that of a built-in call, and Wrapped marks a wrapped one without a target. Heartbeats have neither.
	API     answer.API `json:"api,omitempty"`
	Wrapped bool       `json:"wrapped,omitempty"`
	// FirstID, in a heartbeat, is the ID of the activity's first attempt.
	FirstID int `json:"first_id,omitempty"`
	// Polling, in a heartbeat, marks an activity that loses nothing with its worker.
	Polling bool `json:"polling,omitempty"`
	// Hold is the failure that a held call is held on, or that keeps a queued one waiting.
	Hold *policy.Attempt `json:"hold,omitempty"`
	// ResumesOn is where a held call starts again, unless an operator names another target.
	ResumesOn policy.Target `json:"resumes_on,omitzero"`
	// RunID, in a memo, exposes an entry that was written by an earlier run.
	RunID string `json:"run_id,omitempty"`
	// Execution, in a heartbeat, is Temporal's attempt number. A later
	// execution counts the ones between as lost.
	Execution int32 `json:"execution,omitempty"`
	// Due, in a heartbeat, is Until on the server's clock. An execution that
	// starts well before it was started early by an operator.
	Due time.Time `json:"due,omitzero"`
}

// Failure is the value of [FailureMemo], which later runs of the workflow inherit.
type Failure struct {
	RunID string `json:"run_id"`
	// Cause has the time at which the call failed.
	Cause policy.Attempt `json:"cause"`
}

// Action is what an operator asks of a call.
type Action string

// The operator's actions.
const (
	// RetryNow ends a wait on a timer. A wait between the executions of an activity is ended
	// by updating the activity's options instead, and one at a gate by a [Deferral].
	RetryNow Action = "retry"
	// Resume starts a held call again, with fresh budgets.
	Resume Action = "resume"
	// Cancel fails the call with ABORTED, and leaves its workflow running.
	Cancel Action = "cancel"

	// Wake, from a worker, says that the target has answered or has room.
	Wake Action = "wake"
	// Deliver, from a worker, brings an answer whose activity has timed out.
	Deliver Action = "deliver"
)

// Steer is the argument of [SteerSignal].
type Steer struct {
	Action Action `json:"action"`
	// Call is the call's number; 0 is every open call of the run.
	Call int `json:"call,omitempty"`
	// Target, with Resume, is tried first. With Wake, it is the one meant.
	Target policy.Target `json:"target,omitzero"`
	// Reopened, with Wake, says that it was the answer to an operator's probe that made room.
	Reopened bool `json:"reopened,omitempty"`
	// NextID, with RetryNow, is the ID of the attempt that is to be made now, if that is known.
	NextID int `json:"next_id,omitempty"`
	// Attempts, with Cancel or Deliver, is the activity's log, which Temporal
	// would otherwise discard with the activity.
	Attempts []policy.Attempt `json:"attempts,omitempty"`
	// Answer, with Deliver, is what the last of those attempts got.
	Answer json.RawMessage `json:"answer,omitempty"`
}

// Clip cuts text to about size bytes, between characters.
func Clip(text string, size int) string {
	if len(text) <= size {
		return text
	}
	return strings.ToValidUTF8(text[:size], "") + "…"
}
