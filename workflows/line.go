package workflows

import (
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

const (
	// capacity is what a run's pending activities may weigh together. A usual one weighs 1, and
	// Temporal refuses a run's workflow tasks at 2,000 of them.
	capacity = 1000
	// A call weighs 1 more for each requestUnit, so that requests in flight fit in a worker's
	// cache, or for each attemptsUnit that its heartbeat may come to hold.
	requestUnit, attemptsUnit, maxWeight = 48 << 10, 12, capacity / 8
	// crowd is the number of open calls from which a run is crowded.
	crowd = 50
)

// line is the calls of one run that go to one target. Like a TCP sender, it has only a window
// of them out at a time, and follows the room that workers report. The rest are parked, which
// costs no event. The window starts wide open, so a target without a limit never meets it.
type line struct {
	key            lineKey
	window, active int
	// parked is in the order of the calls' numbers.
	parked []*call
}

// lineKey has the priority, so that an urgent call is never parked behind a batch.
type lineKey struct {
	target    policy.Target
	taskQueue string
	priority  int
}

// enterLine parks the call until it may schedule an activity. It is false if the call is
// canceled or reaches its deadline first.
func (c *call) enterLine(ctx workflow.Context) bool {
	if c.line != nil || c.format1 {
		return true
	}
	key := lineKey{c.target, c.taskQueue, workflow.GetActivityOptions(ctx).Priority.PriorityKey}
	l, weight := c.run.lines[key], c.weight()
	if l == nil {
		l = &line{key: key, window: capacity}
		c.run.lines[key] = l
	}
	place, _ := slices.BinarySearchFunc(l.parked, c, func(a, b *call) int { return a.number - b.number })
	l.parked = slices.Insert(l.parked, place, c)
	mayGo := func() bool { return l.parked[0] == c && l.active < l.window && c.run.load+weight <= capacity }
	if !mayGo() {
		c.wasParked, c.parkedCalls.count = true, c.parkedCalls.count+1
		c.park(ctx, wire.Queued, time.Time{}, func() bool { return mayGo() || c.probe })
		c.parkedCalls.count--
	}
	place = slices.Index(l.parked, c)
	l.parked = slices.Delete(l.parked, place, place+1)
	c.line, l.active, c.run.load = l, l.active+1, c.run.load+weight
	return ctx.Err() == nil
}

func (c *call) leaveLine() {
	l := c.line
	if l == nil {
		return
	}
	c.line, l.active, c.run.load = nil, l.active-1, c.run.load-c.weight()
	if l.active == 0 && len(l.parked) == 0 {
		delete(c.run.lines, l.key)
	}
}

func (c *call) weight() int {
	return min(max(1, len(c.request.Data)/requestUnit, c.policy.Retry.MaxRetries/attemptsUnit), maxWeight)
}

// adjust follows what a worker has reported to a call that is still active. While there is room,
// each answer releases two calls, and while there is none, it releases none.
func (l *line) adjust(result wire.Result) {
	switch d := result.Deferred; {
	case d != nil && d.ByGate && !d.Outage:
		l.window = max(1, min(l.window, max(l.active-1, d.Spare)))
	case result.Full:
		l.window = max(1, min(l.window, l.active)-1)
	case result.Body != nil:
		l.window = min(l.window+1, capacity)
	}
}

// park waits until ready, a cancellation, the call's deadline or, unless it is zero, until.
// Parked calls have no memo entries, and share one timer if they need any.
func (c *call) park(ctx workflow.Context, state wire.State, until time.Time, ready func() bool) {
	if ready() {
		return
	}
	c.setProgress(state, time.Time{})
	c.run.publishParked(ctx, c.progress)
	if left, hasDeadline := c.timeLeft(ctx); hasDeadline && (until.IsZero() || workflow.Now(ctx).Add(left).Before(until)) {
		until = workflow.Now(ctx).Add(left)
	}
	c.parked = true
	for !ready() && ctx.Err() == nil && (until.IsZero() || workflow.Now(ctx).Before(until)) {
		rings := c.run.alarm.rings
		if !until.IsZero() {
			c.run.alarm.setBy(ctx, until)
		}
		_ = workflow.Await(ctx, func() bool { return ready() || !until.IsZero() && c.run.alarm.rings != rings }) // the loop looks at ctx
	}
	c.parked = false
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
