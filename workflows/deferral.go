package workflows

import (
	"cmp"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

const (
	// maxUnreadable is how many times in a row an activity may fail to get its
	// request from the workflow. Each try lasts up to wire.Patience.
	maxUnreadable = 10
	outageVisit   = 5 * time.Second
)

// awaitTurn sleeps out a deferral, unless the target is to be given up.
func (l *leg) awaitTurn(ctx workflow.Context, d *wire.Deferral) *Error {
	if failure := l.giveUp(ctx, d); failure != nil {
		return failure
	}
	wait, retry := d.Wait.Std(), l.policy.Retry
	hurried := retry.Pause(d.Shut.Std()) < d.Shut.Std()
	if hurried {
		wait = retry.MaxDelay.Std()
	}
	if l.outage = d.Outage; d.Outage {
		wait = max(wait, l.outageWait(ctx))
	}
	if left, bounded := l.timeLeft(ctx); bounded {
		wait = min(wait, left)
	}
	awake := wait <= 0 || l.sleep(ctx, wire.Queued, wait)
	l.outage, l.probe = false, l.probe || hurried
	if !awake {
		return canceled()
	}
	return nil
}

// outageWait spreads a run's calls so that, however many there are, one comes
// back about every outageVisit: each visit costs a dozen events of their shared
// history. The first success wakes the others.
func (l *leg) outageWait(ctx workflow.Context) time.Duration {
	now := workflow.Now(ctx)
	spread := time.Duration(l.random(now) * float64(2*outageVisit) * float64(len(l.run.open)-1))
	return min(spread, l.policy.Retry.MaxRetryAfter.Std()-now.Sub(l.downSince)).Truncate(time.Millisecond)
}

func (l *leg) giveUp(ctx workflow.Context, d *wire.Deferral) *Error {
	if l.unreadable++; d.Unreadable == "" {
		l.unreadable = 0
	}
	now, retry, shut := workflow.Now(ctx), l.policy.Retry, d.Shut.Std()
	if l.downSince = cmp.Or(l.downSince, now); !d.Outage {
		l.downSince = time.Time{}
	}
	paused := classify.Failure{Code: classify.RateLimit, Wait: shut, Message: "the provider has asked this worker to wait"}

	switch {
	case l.unreadable >= maxUnreadable:
		failure := wire.Refused(classify.Unknown, "the activity cannot query its workflow for the request: %s", d.Unreadable)
		return &Error{Failure: *failure, Stop: policy.NotRetried}
	case d.Outage && (len(l.backups) > 0 || now.Sub(l.downSince) > retry.MaxRetryAfter.Std()):
		down := classify.Failure{Code: classify.Server, Message: "the provider is unavailable: its recent requests all failed"}
		return &Error{Failure: down, Stop: policy.Outage}
	case shut > 0 && retry.Pause(shut) == 0:
		return &Error{Failure: paused, Stop: policy.WaitTooLong}
	case shut > 0 && l.outOfTime(ctx, retry.Pause(shut)):
		return &Error{Failure: paused, Stop: policy.Deadline}
	default:
		return nil
	}
}

// recovered wakes the calls that wait out an outage of a target that has just answered.
func (r *run) recovered(target policy.Target) {
	for _, c := range r.openCalls() {
		if c.outage && c.progress.Target == target {
			c.rouse(wire.Steer{})
		}
	}
}
