package policy

import (
	"time"

	"github.com/llmretry/llmretry/classify"
)

// Attempt is the record of one request. A call's attempts, in order, are its
// log: the result or the failure carries it, and budgets are counted from it.
type Attempt struct {
	// ID counts the call's attempts from 1, across stages and targets. Logs that
	// the first version stored have none.
	ID     int    `json:"id,omitempty"`
	Target Target `json:"target"`
	Stage  Stage  `json:"stage"`
	// Number counts from 1 within the stage, on this target. An attempt with a
	// Mend shares its number with the next one.
	Number   int       `json:"number"`
	Time     time.Time `json:"time"`
	Duration Duration  `json:"duration"`
	// Code is empty for the attempt that succeeded.
	Code   classify.Code `json:"code,omitempty"`
	Status int           `json:"status,omitempty"`
	// Message is the start of the failure's message.
	Message   string `json:"message,omitempty"`
	RequestID string `json:"request_id,omitempty"`
	// Usage is zero if the provider reported none. A failed attempt can have some.
	Usage Usage `json:"usage,omitzero"`
	// Wait is the delay chosen before the next attempt. Why explains it, or
	// why there was none.
	Wait Duration `json:"wait,omitempty"`
	Why  string   `json:"why,omitempty"`
	// Free is true for a failure that cost nothing, and that any request would have
	// met. Only such failures are waited out in the outage stage.
	Free bool `json:"free,omitempty"`
	// Mend is set if the request was changed as this refusal asked, and sent again
	// at once, which spends no retry. It lists the changes, with spaces between them.
	Mend string `json:"mend,omitempty"`
}

// TargetFailure is how a call ended on one of its targets.
type TargetFailure struct {
	Target  Target        `json:"target"`
	Code    classify.Code `json:"code"`
	Status  int           `json:"status,omitempty"`
	Message string        `json:"message"`
	Stop    Stop          `json:"stop"`
}

// Stage is one of the stages that send requests.
type Stage string

// The stages, in order.
const (
	RetryStage    Stage = "retry"
	FallbackStage Stage = "fallback"
	OutageStage   Stage = "outage"
)

// Stop is why a stage, a target or a call was given up.
type Stop string

// The reasons to stop, worded to be shown.
const (
	NotRetried    Stop = "not retried"
	BudgetSpent   Stop = "retries used up"
	WaitTooLong   Stop = "stated wait too long"
	Outage        Stop = "target is down"
	OutageTimeout Stop = "outage timeout"
	Deadline      Stop = "call deadline"
	HoldExpired   Stop = "hold expired"
	Canceled      Stop = "canceled"
)
