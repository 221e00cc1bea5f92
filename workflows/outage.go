package workflows

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/internal/stage"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

// outage is the calls of one run that wait for the same targets to come back. However many
// they are, they cost the history what one does: they take turns to sleep and to ask, and the
// rest are parked. Turns keep a request that always fails from speaking for the others.
type outage struct {
	key    string
	asking *call
	parked []*call
	// round is the latest that any of them has begun since the last answer.
	round int
}

// outageWait is one call's part in an outage.
type outageWait struct {
	shared *outage
	// since is when the wait began, moved on by the time that the call has spent in queues.
	since time.Time
	round int
	// askedAt is when the call set out to ask its current target.
	askedAt time.Time
	// woken is set when a target has answered another call. wakings counts the times, and
	// each puts the next off until wakeableAt, so that a call does not follow every answer.
	woken      bool
	wakings    int
	wakeableAt time.Time
}

// excuseQueueing keeps the time that a round has spent in a queue out of outage.timeout. A
// target that has come back may take longer than that to work through its backlog.
func (w *outageWait) excuseQueueing(failure *Error, failedAt time.Time) {
	queued := failedAt.Sub(w.askedAt)
	for _, a := range failure.Attempts {
		queued -= a.Duration.Std()
	}
	if w.askedAt = failedAt; w.round > 0 && queued > wire.Patience {
		w.since = w.since.Add(queued)
	}
}

// awaitTurnToAsk parks the call until it is its turn, it is woken, or its time is up.
func (c *call) awaitTurnToAsk(ctx workflow.Context) {
	c.cancelResponse(ctx)
	now, key := workflow.Now(ctx), fmt.Sprint(c.taskQueue, c.activity, c.waitedFor(time.Time{}))
	o := cmp.Or(c.run.outages[key], &outage{key: key})
	o.parked = append(o.parked, c)
	c.leaveOutage()
	c.run.outages[key], c.outage.shared = o, o
	c.outage.since, c.outage.woken = cmp.Or(c.outage.since, now), false

	c.stage, c.made, c.keyword = policy.OutageStage, c.outage.round, ""
	isTurn := func() bool { return o.asking == nil && o.parked[0] == c }
	c.park(ctx, wire.Waiting, c.outage.since.Add(stage.OutageTimeout(c.policy).Std()), func() bool { return c.outage.woken || isTurn() })
	if !c.outage.woken && isTurn() {
		o.asking, c.outage.round = c, max(c.outage.round, o.round)
	}
	o.parked = slices.DeleteFunc(o.parked, func(other *call) bool { return other == c })
}

// awaitRound waits for the next round of the outage wait, and starts it. It is false if the call is canceled.
func (c *call) awaitRound(ctx workflow.Context, step stage.Step) bool {
	if !c.outage.woken {
		c.outage.shared.round, c.made = step.Retry, step.Retry-1
		if c.annotate(step.Wait, step.Why()); !c.sleep(ctx, wire.Waiting, step.Wait.Std()) {
			return false
		}
	}
	targets := c.waitedFor(workflow.Now(ctx))
	if c.probe || len(targets) == 0 { // an operator overrules a stated wait
		targets = c.waitedFor(time.Time{})
	}
	c.outage.round, c.outage.askedAt = step.Retry, workflow.Now(ctx)
	c.moveTo(targets, "")
	return true
}

// waitedFor lists the targets that are worth waiting for and, unless now is zero, whose stated waits are over.
func (c *call) waitedFor(now time.Time) (targets []policy.Target) {
	for _, e := range c.endings {
		if e.worthWaiting && (now.IsZero() || e.asOf(now).StatedLeft(c.policy.Retry) == 0) {
			targets = append(targets, e.target)
		}
	}
	return targets
}

// wakeFromOutage ends the call's wait if that is for a target which has just answered.
func (c *call) wakeFromOutage(now time.Time, answered policy.Target) {
	isReady := func(e *ending) bool {
		return e.shown == answered && e.worthWaiting && e.asOf(now).StatedLeft(c.policy.Retry) == 0
	}
	if w := &c.outage; c.progress.State == wire.Waiting && !w.woken && !now.Before(w.wakeableAt) && slices.ContainsFunc(c.endings, isReady) {
		w.shared.round, w.woken, w.wakings = 0, true, w.wakings+1
		w.wakeableAt = now.Add(stage.RoundWait(c.policy, w.wakings, c.random(now)).Std())
		c.wake(wire.Steer{})
	}
}

// leaveOutage lets the next call ask.
func (c *call) leaveOutage() {
	o := c.outage.shared
	if o == nil {
		return
	}
	if c.outage.shared = nil; o.asking == c {
		o.asking = nil
	}
	if o.asking == nil && len(o.parked) == 0 && c.run.outages[o.key] == o {
		delete(c.run.outages, o.key)
	}
}

// wakeCalls takes the news that a target has answered or, in a worker's signal, that it has room.
func (r *run) wakeCalls(ctx workflow.Context, news wire.Steer) {
	target, hasRoom := news.Target, news.Action == wire.Wake
	if len(r.outages) == 0 && !hasRoom {
		return
	}
	for _, c := range r.openCalls() {
		switch {
		case c.outage.shared != nil && c.line == nil:
			c.wakeFromOutage(workflow.Now(ctx), target)
		case hasRoom && c.progress.State == wire.Queued && c.progress.Target == target:
			c.reopened = news.Reopened
			c.wake(wire.Steer{})
		}
	}
}
