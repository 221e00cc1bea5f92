package starter

import (
	"fmt"
	"time"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/policy"
)

// State is what an open call is doing.
type State string

// The states of an open call.
const (
	// Running has a request in flight, or is about to.
	Running State = "running"
	// Queued waits its turn at the gate, which spends no retry.
	Queued State = "queued"
	// Waiting waits to retry after a failure.
	Waiting State = "waiting"
	// Held waits for a person to resume or cancel it.
	Held State = "held"
)

// Call describes an open call.
type Call struct {
	WorkflowID   string `json:"workflow_id"`
	RunID        string `json:"run_id"`
	WorkflowType string `json:"workflow_type"`
	TaskQueue    string `json:"-"`
	// Number tells a run's calls apart, counting from 1.
	Number int   `json:"call"`
	State  State `json:"state"`
	// Target is empty for the first seconds of a first attempt. A held call has that of its Cause.
	Target policy.Target `json:"target"`
	// ResumesOn is where a held call starts again, unless [Client.Resume] names another target.
	ResumesOn policy.Target `json:"resumes_on,omitzero"`
	Stage     policy.Stage  `json:"stage"`
	// Retry numbers the retry that is running or comes next, and is 0 for the
	// first attempt. Of is how many retries the stage allows, which in the outage
	// wait is not a number and so is 0.
	Retry int `json:"retry"`
	Of    int `json:"of"`
	// Until is when the wait or the hold ends, if that is known. After a wait, a call
	// asks its gate, which may queue it behind others.
	Until time.Time `json:"until,omitzero"`
	// Keyword is the one that led to this fallback retry.
	Keyword string `json:"keyword,omitempty"`
	// Cause is the failure that the call is waiting or held on, if any. That of a queued
	// call is the limit that keeps it waiting, which another call may have met.
	Cause *policy.Attempt `json:"cause,omitempty"`
	// Attempts is the call's log. From [Client.List] it may be only the end of it.
	Attempts []policy.Attempt `json:"attempts"`

	activity *pendingActivity
	api      answer.API
	wrapped  bool
}

// Stuck reports whether the call is queued, waiting, held or retrying.
func (c Call) Stuck() bool { return c.State != Running || c.Cause != nil }

// Position returns where the call is, such as "retry 2 of 5".
func (c Call) Position() string {
	switch {
	case c.State == Held:
		return "hold"
	case c.Stage == policy.FallbackStage:
		return fmt.Sprintf("fallback retry %d of %d", c.Retry, c.Of)
	case c.Stage == policy.OutageStage:
		return fmt.Sprintf("outage retry %d", c.Retry)
	case c.Retry == 0:
		return "first attempt"
	default:
		return fmt.Sprintf("retry %d of %d", c.Retry, c.Of)
	}
}

// Filter selects calls. An empty field matches any.
type Filter struct {
	WorkflowID string        `json:"workflow_id,omitempty"`
	State      State         `json:"state,omitempty"`
	Code       classify.Code `json:"code,omitempty"`
	Provider   string        `json:"provider,omitempty"`
	Model      string        `json:"model,omitempty"`
}

// Matches reports whether the filter selects c.
func (f Filter) Matches(c Call) bool {
	var code classify.Code
	if c.Cause != nil {
		code = c.Cause.Code
	}
	return fits(f.WorkflowID, c.WorkflowID) && fits(f.State, c.State) && fits(f.Code, code) &&
		fits(f.Provider, c.Target.Provider) && fits(f.Model, c.Target.Model)
}

func fits[T ~string](want, got T) bool { return want == "" || want == got }
