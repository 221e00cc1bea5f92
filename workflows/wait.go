package workflows

import (
	"cmp"
	"fmt"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

// sleep waits before the leg's next activity, and is false if the call is canceled.
func (l *leg) sleep(ctx workflow.Context, state wire.State, wait time.Duration) bool {
	l.setProgress(state, workflow.Now(ctx).Add(wait))
	stage, summary := string(l.stage), l.summary()
	if state == wire.Queued {
		stage, summary = "gate", summary+" · queued at the gate"
	}
	l.wait(ctx, stage, summary)
	return ctx.Err() == nil
}

func (l *leg) setProgress(state wire.State, until time.Time) {
	p := &l.progress
	p.State, p.Until, p.Hold = state, until.UTC(), nil
	p.Stage, p.Retry, p.Of, p.Keyword = l.stage, wire.RetryNumber(l.stage, l.made), l.budget(), l.keyword
}

// hold waits for a person, and returns the target that they chose, if any.
func (c *call) hold(ctx workflow.Context, cause *Error) (policy.Target, *Error) {
	limit, expiry := c.policy.Hold.Timeout.Std(), policy.HoldExpired
	if c.outOfTime(ctx, limit) {
		limit, _ = c.timeLeft(ctx)
		expiry = policy.Deadline
	}
	c.explain(0, "held")
	p := &c.progress
	p.State, p.Until, p.Keyword = wire.Held, workflow.Now(ctx).Add(limit).UTC(), ""
	p.Hold = &policy.Attempt{Target: p.Target, Code: cause.Code, Status: cause.Status, Message: wire.Clip(cause.Message, 500)}
	if n := len(cause.Attempts); n > 0 {
		p.Hold = &cause.Attempts[n-1]
	}

	summary := fmt.Sprintf("%s · held on %s until it is resumed", literal(p.Target.String(), 100), cause.Code)
	steer, woken := c.wait(ctx, "hold", summary)
	for woken && c.api == answer.Embeddings && cmp.Or(steer.Target.Model, c.model) != c.model && embeddingsKeepModel.applies(ctx) {
		steer, woken = c.wait(ctx, "hold", summary) // another model's vectors could not be compared
	}
	switch {
	case ctx.Err() != nil:
		return policy.Target{}, canceled()
	case !woken:
		cause.Stop = expiry
		return policy.Target{}, cause
	default:
		return steer.Target, nil
	}
}

// wait blocks on a durable timer until the time in the call's progress, a
// cancellation, or an operator's word.
func (c *call) wait(ctx workflow.Context, stage, summary string) (steer wire.Steer, woken bool) {
	c.publish(ctx)
	start := workflow.Now(ctx)
	timerCtx, stopTimer := workflow.WithCancel(ctx)
	timer := workflow.NewTimerWithOptions(timerCtx, c.progress.Until.Sub(start), workflow.TimerOptions{Summary: summary})
	var steered workflow.Future
	steered, c.wake = workflow.NewFuture(ctx)

	workflow.NewSelector(ctx).
		AddFuture(steered, func(f workflow.Future) { woken = f.Get(ctx, &steer) == nil }).
		AddFuture(timer, func(workflow.Future) {}).
		Select(ctx)
	c.wake, c.probe = nil, steer.Action != ""
	stopTimer()
	workflow.GetMetricsHandler(ctx).WithTags(map[string]string{"stage": stage}).Timer(wire.WaitMetric).Record(workflow.Now(ctx).Sub(start))
	return steer, woken
}

// steer acts on an operator's signal, if it fits what the call is doing.
func (c *call) steer(s wire.Steer) {
	held := c.progress.State == wire.Held
	switch {
	case s.Action == wire.Cancel:
		c.record(wire.After(c.log, s.Attempts)...)
		c.cancel()
	case s.Action == wire.Resume && held, s.Action == wire.RetryNow && !held:
		c.rouse(s)
	}
}

// rouse ends the call's wait on a timer, if it is in one.
func (c *call) rouse(s wire.Steer) {
	if c.wake != nil {
		c.wake.SetValue(s)
		c.wake = nil
	}
}
