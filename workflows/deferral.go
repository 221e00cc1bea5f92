package workflows

import (
	"cmp"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/stage"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

const (
	// maxUnreadable is how many times in a row an activity may fail to get its
	// request from the workflow. Each try lasts up to wire.MaxActivityWait.
	maxUnreadable = 10
	outageVisit   = 5 * time.Second
)

// deferrals is what a call knows of its target from being deferred.
type deferrals struct {
	// inOutage is set while the call waits for its target to come back.
	inOutage  bool
	downSince time.Time
	// unreadable counts the activities in a row that could not get the request.
	unreadable int
}

// awaitTurn sleeps out a deferral, unless the target is to be given up.
func (c *call) awaitTurn(ctx workflow.Context, d *wire.Deferral) *Error {
	if failure := c.giveUp(ctx, d); failure != nil {
		return failure
	}
	wait, retry := d.Wait.Std(), c.policy.Retry
	capped := stage.SharedWait(retry, d.StatedWait.Std()) < d.StatedWait.Std()
	if capped {
		wait = retry.MaxDelay.Std()
	}
	if c.inOutage = d.Outage; d.Outage {
		wait = max(wait, c.outageWait(ctx))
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

// outageWait spreads a run's calls so that, however many there are, one comes
// back about every outageVisit: each visit costs a dozen events of their shared
// history. The first success wakes the others.
func (c *call) outageWait(ctx workflow.Context) time.Duration {
	now := workflow.Now(ctx)
	spread := time.Duration(c.random(now) * float64(2*outageVisit) * float64(len(c.run.open)-1))
	return min(spread, c.policy.Retry.MaxRetryAfter.Std()-now.Sub(c.downSince)).Truncate(time.Millisecond)
}

func (c *call) giveUp(ctx workflow.Context, d *wire.Deferral) *Error {
	if c.unreadable++; d.Unreadable == "" {
		c.unreadable = 0
	}
	now, retry, stated := workflow.Now(ctx), c.policy.Retry, d.StatedWait.Std()
	if c.downSince = cmp.Or(c.downSince, now); !d.Outage {
		c.downSince = time.Time{}
	}
	throttled := classify.Failure{Code: classify.RateLimit, Wait: stated, Message: "the provider has asked this worker to wait"}

	switch {
	case c.unreadable >= maxUnreadable:
		failure := wire.Refused(classify.Unknown, "the activity cannot query its workflow for the request: %s", d.Unreadable)
		return &Error{Failure: *failure, Stop: policy.NotRetried}
	case d.Outage && (len(c.backups) > 0 || c.phantomBackup || now.Sub(c.downSince) > retry.MaxRetryAfter.Std()):
		down := classify.Failure{Code: classify.Server, Message: "the provider is unavailable: its recent requests all failed"}
		return &Error{Failure: down, Stop: policy.Outage}
	case c.via == viaRecheck && d.Wait > 0 && d.Unreadable == "": // the backup is known to work
		return &Error{Failure: throttled, Stop: policy.NotRetried}
	case stated > 0 && stage.SharedWait(retry, stated) == 0:
		return &Error{Failure: throttled, Stop: policy.WaitTooLong}
	case stated > 0 && c.outOfTime(ctx, stage.SharedWait(retry, stated)):
		return &Error{Failure: throttled, Stop: policy.Deadline}
	default:
		return nil
	}
}

// wakeAfterOutage wakes the calls that wait out an outage of a target that has just answered.
func (r *run) wakeAfterOutage(target policy.Target) {
	for _, c := range r.openCalls() {
		if c.inOutage && c.progress.Target == target {
			c.wake(wire.Steer{})
		}
	}
}
