package workflows

import (
	"cmp"
	"errors"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/attempts"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

// failureOf reads an activity's error. The result has a Stop, and at least one
// attempt unless the deadline came first.
func (c *call) failureOf(ctx workflow.Context, input *wire.Call, err error) *Error {
	// A timeout's cause is the attempt before, so it must be looked for first.
	if timeout, ok := errors.AsType[*temporal.TimeoutError](err); ok {
		return c.failureOfTimeout(ctx, input, timeout)
	}
	failure, ours := AsError(err)
	if !ours {
		failure = &Error{Failure: *c.foreignFailure(err), Stop: policy.NotRetried}
	}
	failure.cause = nil
	if len(failure.Attempts) == 0 {
		failure.Attempts = []policy.Attempt{attempts.Next(input.Progress(), workflow.Now(ctx), &failure.Failure)}
	}
	// Without a Stop, it was the server that would not retry.
	if wait := failure.Attempts[len(failure.Attempts)-1].Wait; failure.Stop == "" && c.outOfTime(ctx, wait.Std()) {
		failure.Stop = policy.Deadline
	}
	failure.Stop = cmp.Or(failure.Stop, policy.BudgetSpent)
	return failure
}

// foreignFailure explains an error that our activity's code did not make.
func (c *call) foreignFailure(err error) *classify.Failure {
	switch {
	case wire.IsTooLarge(err):
		return wire.Unstorable("the answer", 0)
	case !isNotRegistered(err):
		return wire.Refused(classify.Unknown, "%s failed: %s", c.activityType(), wire.Clip(rootMessage(err), 500))
	case c.activity != "":
		return wire.Refused(classify.NotFound, "the worker has no activity %q; add it with activities.Register", c.activity)
	default:
		return wire.Refused(classify.NotFound, "a worker on the task queue lacks the llmretry plugin")
	}
}

func isNotRegistered(err error) bool {
	application, ok := errors.AsType[*temporal.ApplicationError](err)
	return ok && application.Type() == "ActivityNotRegisteredError"
}

// failureOfTimeout is for an activity whose last worker died, or that outlasted the call's deadline.
func (c *call) failureOfTimeout(ctx workflow.Context, input *wire.Call, timeout *temporal.TimeoutError) *Error {
	if c.pending != nil {
		failure := c.timedOut(ctx)
		failure.Attempts = []policy.Attempt{attempts.Next(input.Progress(), c.pending.Since, &failure.Failure)}
		return failure
	}
	last := input.Progress()
	_ = timeout.LastHeartbeatDetails(&last) // there are none if no execution lived to send any

	kind := timeout.TimeoutType()
	if kind == enums.TIMEOUT_TYPE_SCHEDULE_TO_CLOSE || kind == enums.TIMEOUT_TYPE_SCHEDULE_TO_START || c.outOfTime(ctx, 0) {
		failure := c.timedOut(ctx)
		if failure.Attempts = last.Attempts; last.State == wire.Running {
			failure.Attempts = append(failure.Attempts, attempts.Next(last, workflow.Now(ctx), &failure.Failure))
		}
		return failure
	}
	// The server gives up only once every execution has been used.
	budget := int(input.AttemptsLeft())
	lost := attempts.Lost(last, max(int32(budget), last.Execution+1)+1, workflow.Now(ctx))
	lost = lost[:max(1, min(len(lost), budget-attempts.Spent(last.Attempts)))]
	return &Error{Failure: *wire.Lost(), Stop: policy.BudgetSpent, Attempts: append(last.Attempts, lost...)}
}

// timedOut is the failure of a call that reached its deadline, or polled for too long.
func (c *call) timedOut(ctx workflow.Context) *Error {
	if c.pending != nil && !c.outOfTime(ctx, 0) {
		return &Error{Failure: *wire.Unfinished(policy.Duration(maxPolling)), Stop: policy.NotRetried, stillPending: true}
	}
	return &Error{Failure: *wire.TooLate(), Stop: policy.Deadline, stillPending: c.pending != nil}
}

func canceled() *Error {
	return &Error{Failure: classify.Failure{Code: classify.Aborted, Message: canceledMessage}, Stop: policy.Canceled}
}
