package workflows

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/internal/attempts"
	"github.com/llmretry/llmretry/internal/stage"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

// sleep waits before the call's next activity, and is false if the call is canceled.
func (c *call) sleep(ctx workflow.Context, state wire.State, wait time.Duration) bool {
	c.setProgress(state, workflow.Now(ctx).Add(wait))
	label, summary := string(c.stage), c.summary()
	if state == wire.Queued {
		label, summary = "gate", summary+" · queued at the gate"
	}
	steer, woken := c.wait(ctx, label, summary)
	if state == wire.Waiting && (woken || ctx.Err() != nil) {
		why := attempts.ByOperator
		if woken && steer.Action == "" {
			why = attempts.ByAnswer
		}
		attempts.EndWait(c.log, c.progress.Until.Sub(workflow.Now(ctx)), why)
	}
	return ctx.Err() == nil
}

func (c *call) setProgress(state wire.State, until time.Time) {
	p := &c.progress
	p.State, p.Until, p.Hold, p.ResumesOn = state, until.UTC(), nil, policy.Target{}
	if state != wire.Running && (state == wire.Queued || len(c.log) == 0) {
		p.Hold = c.queuedBy
	}
	p.Stage, p.Retry, p.Of, p.Keyword = c.stage, wire.RetryNumber(c.stage, c.made), c.budget(), c.keyword
}

// hold waits for a person. It returns nil once they have resumed the call.
func (c *call) hold(ctx workflow.Context, step stage.Step) *Error {
	c.leaveOutage()
	cause, p := c.errorOf(step), &c.progress
	p.State, p.Until, p.Keyword = wire.Held, workflow.Now(ctx).Add(step.Wait.Std()).UTC(), ""
	p.Hold, p.ResumesOn = c.causeOf(cause), c.shownName(c.own)
	summary := fmt.Sprintf("%s · held on %s until it is resumed", escapeMarkdown(p.Hold.Target.String(), 100), cause.Code)
	for {
		steer, woken := c.wait(ctx, "hold", summary)
		switch {
		case ctx.Err() != nil:
			return canceled()
		case !woken:
			cause.Stop = step.Expiry
			return cause
		case c.resume(ctx, steer.Target):
			return nil
		}
	}
}

// resume starts a held call again, on the chosen target as far as that is set. It
// is false if the call cannot go there.
func (c *call) resume(ctx workflow.Context, chosen policy.Target) bool {
	first := c.own
	if c.hasTarget() {
		first = policy.Target{Provider: cmp.Or(chosen.Provider, first.Provider), Model: cmp.Or(chosen.Model, first.Model)}
		if !c.canUse(first) && embeddingsKeepModel.applies(ctx) {
			return false
		}
	}
	if first != c.target && first != c.progress.Target {
		c.cancelResponse(ctx)
	}
	c.startOn(first, wire.ViaHold)
	return true
}

// wait blocks on a durable timer until the time in the call's progress, a
// cancellation, or an operator's signal. label is the wait's stage in metrics.
func (c *call) wait(ctx workflow.Context, label, summary string) (steer wire.Steer, woken bool) {
	c.publish(ctx)
	start := workflow.Now(ctx)
	timerCtx, stopTimer := workflow.WithCancel(ctx)
	timer := workflow.NewTimerWithOptions(timerCtx, c.progress.Until.Sub(start), workflow.TimerOptions{Summary: summary})
	var steered workflow.Future
	steered, c.waking = workflow.NewFuture(ctx)

	workflow.NewSelector(ctx).
		AddFuture(steered, func(f workflow.Future) { woken = f.Get(ctx, &steer) == nil }).
		AddFuture(timer, func(workflow.Future) {}).
		Select(ctx)
	c.waking, c.probe = nil, steer.Action != ""
	stopTimer()
	workflow.GetMetricsHandler(ctx).WithTags(map[string]string{"stage": label}).Timer(wire.WaitMetric).Record(workflow.Now(ctx).Sub(start))
	return steer, woken
}

// steer acts on an operator's signal, if it fits what the call is doing.
func (c *call) steer(s wire.Steer) {
	held := c.progress.State == wire.Held
	switch {
	case s.Action == wire.Cancel:
		for i := range s.Attempts { // a client knows no target before the first heartbeat
			s.Attempts[i].Target = cmp.Or(s.Attempts[i].Target, c.progress.Target)
		}
		c.record(s.Attempts)
		c.cancel()
	case s.Action == wire.Deliver && len(s.Attempts) > 0 && s.Answer != nil:
		c.acceptDelivery(s)
	case s.Action == wire.RetryNow && s.NextID > 0 && s.NextID < attempts.NextID(c.log):
		// The wait that the operator meant has ended already.
	case s.Action == wire.RetryNow && c.parked:
		c.probe, c.outage.woken = true, c.outage.shared != nil
	case s.Action == wire.Resume && held, s.Action == wire.RetryNow && !held:
		c.wake(s)
	}
}

// acceptDelivery ends the call with an answer. Its record replaces the one that took the attempt for lost.
func (c *call) acceptDelivery(s wire.Steer) {
	answered := s.Attempts[len(s.Attempts)-1]
	c.log = slices.DeleteFunc(attempts.Merge(c.log, s.Attempts), func(a policy.Attempt) bool { return a.ID == answered.ID })
	answered.ID = attempts.NextID(c.log)
	c.record([]policy.Attempt{answered})
	c.delivered, c.progress.Target = s.Answer, answered.Target
	c.cancel()
}

// wake ends the call's wait on a timer, if it is in one.
func (c *call) wake(s wire.Steer) {
	if c.waking != nil {
		c.waking.SetValue(s)
		c.waking = nil
	}
}
