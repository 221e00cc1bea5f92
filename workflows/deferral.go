package workflows

import (
	"cmp"

	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/stage"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

// maxUnreadable is how many times in a row an activity may fail to get its
// request from the workflow. Each try lasts up to wire.Patience.
const maxUnreadable = 10

// deferrals is what a call knows of its target from being deferred.
type deferrals struct {
	// unreadable counts the activities in a row that could not get the request.
	unreadable int
	// queuedBy is the failure, of another call, that explains the last deferral.
	queuedBy *policy.Attempt
	format1Outage
}

// awaitTurn waits after a deferral, unless the target is to be given up. A call that
// its line has no room for is parked, and any other sleeps.
func (c *call) awaitTurn(ctx workflow.Context, d *wire.Deferral) *Error {
	if c.probe = c.probe || d.Probe; c.probe {
		return nil
	}
	if failure := c.giveUp(ctx, d); failure != nil {
		return failure
	}
	if c.queuedBy = d.Cause; c.line != nil && c.line.active > c.line.window {
		c.leaveLine()
		return nil
	}
	wait, retry := d.Wait.Std(), c.policy.Retry
	capped := stage.SharedWait(retry, d.StatedWait.Std()) < d.StatedWait.Std()
	if capped {
		wait = retry.MaxDelay.Std()
	}
	if c.inOutage = d.Outage; d.Outage {
		wait = max(wait, c.format1OutageWait(ctx))
	}
	if c.line != nil && len(c.line.parked) > 0 && d.ByGate && d.StatedWait == 0 {
		c.wasParked, wait = true, 0 // the line waits for this call, which therefore waits in a worker
	}
	if left, hasDeadline := c.timeLeft(ctx); hasDeadline {
		wait = min(wait, left)
	}
	awake := wait <= 0 || c.sleep(ctx, wire.Queued, wait)
	c.inOutage, c.probe = false, c.probe || capped
	if !awake {
		return canceled()
	}
	return nil
}

func (c *call) giveUp(ctx workflow.Context, d *wire.Deferral) *Error {
	if c.unreadable++; d.Unreadable == "" {
		c.unreadable = 0
	}
	retry, stated := c.policy.Retry, d.StatedWait.Std()
	throttled := classify.Failure{Code: classify.RateLimit, Wait: stated, Message: "the provider has asked this worker to wait"}

	switch {
	case c.unreadable >= maxUnreadable:
		failure := wire.Refused(classify.Unknown, "the activity cannot query its workflow for the request: %s", d.Unreadable)
		return &Error{Failure: *failure, Stop: policy.NotRetried}
	case c.givesUpInOutage(ctx, d):
		return c.targetIsDown(d.Cause)
	case c.via == wire.ViaRecheck && d.ByGate:
		return &Error{Failure: throttled, Stop: policy.NotRetried}
	case stated > 0 && stage.SharedWait(retry, stated) == 0:
		return &Error{Failure: throttled, Stop: policy.WaitTooLong}
	case stated > 0 && c.outOfTime(ctx, stage.SharedWait(retry, stated)):
		return &Error{Failure: throttled, Stop: policy.Deadline}
	default:
		return nil
	}
}

// targetIsDown spares the call the attempts in which it would meet what other calls have met.
func (c *call) targetIsDown(cause *policy.Attempt) *Error {
	cause = cmp.Or(cause, &policy.Attempt{Code: classify.Server})
	if c.queuedBy = cause; cause.Free {
		c.failures.Add(true)
	}
	down := classify.Failure{Code: cause.Code, Status: cause.Status, Message: "the provider is unavailable: its recent requests all failed"}
	return &Error{Failure: down, Stop: policy.Outage}
}
