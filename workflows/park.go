package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/internal/wire"
)

// park waits until ready, a cancellation, the call's deadline or, unless it is zero, until. Parked
// calls have no memo entries, and share one timer if they need any. It is false if a queued call
// is suspended instead.
func (c *call) park(ctx workflow.Context, state wire.State, until time.Time, ready func() bool) bool {
	if left, hasDeadline := c.timeLeft(ctx); hasDeadline && (until.IsZero() || workflow.Now(ctx).Add(left).Before(until)) {
		until = workflow.Now(ctx).Add(left)
	}
	for !ready() && ctx.Err() == nil && (until.IsZero() || workflow.Now(ctx).Before(until)) {
		c.parked = true
		c.setProgress(state, time.Time{})
		c.run.publishParked(ctx, c.progress)
		rings := c.run.alarm.rings
		if !until.IsZero() {
			c.run.alarm.setBy(ctx, until)
		}
		mayEnd := func() bool { return ready() || ctx.Err() != nil || !until.IsZero() && c.run.alarm.rings != rings }
		if state == wire.Queued && c.suspendUntil(mayEnd) {
			return false
		}
		awaitRegardless(ctx, mayEnd)
	}
	c.parked = false
	return true
}

// alarm is the one timer of a run's parked calls. It rings at the earliest time that any has asked for.
type alarm struct {
	at    time.Time
	stop  workflow.CancelFunc
	rings int
}

func (a *alarm) setBy(ctx workflow.Context, at time.Time) {
	if !a.at.IsZero() && !a.at.After(at) {
		return
	}
	if a.stop != nil {
		a.stop()
	}
	a.at = at
	ctx, a.stop = workflow.NewDisconnectedContext(ctx)
	timer := workflow.NewTimerWithOptions(ctx, at.Sub(workflow.Now(ctx)), workflow.TimerOptions{Summary: "the earliest timeout of a parked call"})
	workflow.GoNamed(ctx, ownCoroutine, func(ctx workflow.Context) {
		if timer.Get(ctx, nil) == nil {
			a.at, a.stop, a.rings = time.Time{}, nil, a.rings+1
		}
	})
}
