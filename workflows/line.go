package workflows

import (
	"cmp"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/classify"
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
	// limit is what workers have last named as the reason for having no room.
	limit *policy.Attempt
}

// lineKey has the priority, so that an urgent call is never parked behind a batch.
// Polls for background responses pass no gate, so they have a line of their own.
type lineKey struct {
	target    policy.Target
	taskQueue string
	priority  int
	polling   bool
}

// enterLine parks the call until it may schedule an activity, is canceled or reaches
// its deadline. It is false if the call is suspended meanwhile.
func (c *call) enterLine(ctx workflow.Context) bool {
	polling := c.pending != nil
	if c.format1 || c.line != nil && c.line.key.polling == polling {
		return true
	}
	c.leaveLine()
	if c.joined == nil {
		c.joinLine(lineKey{c.target, c.taskQueue, workflow.GetActivityOptions(ctx).Priority.PriorityKey, polling})
	}
	l, weight := c.joined, c.weight()
	mayGo := func() bool { return l.parked[0] == c && l.active < l.window && c.run.load+weight <= capacity }
	c.wasParked = c.wasParked || !mayGo()
	if !c.park(ctx, wire.Queued, time.Time{}, func() bool { return mayGo() || c.probe }) {
		return false
	}
	place := slices.Index(l.parked, c)
	l.parked = slices.Delete(l.parked, place, place+1)
	c.line, c.joined, l.active, c.run.load = l, nil, l.active+1, c.run.load+weight
	return true
}

func (c *call) joinLine(key lineKey) {
	l := cmp.Or(c.run.lines[key], &line{key: key, window: capacity})
	place, _ := slices.BinarySearchFunc(l.parked, c, func(a, b *call) int { return a.number - b.number })
	c.run.lines[key], c.joined, l.parked = l, l, slices.Insert(l.parked, place, c)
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
func (l *line) adjust(target policy.Target, result wire.Result) {
	switch d := result.Deferred; {
	case d != nil && d.ByGate && !d.Outage:
		l.window, l.limit = max(1, min(l.window, max(l.active-1, d.Spare))), cmp.Or(d.Cause, l.limit)
	case result.Full:
		l.window = max(1, min(l.window, l.active)-1)
		l.limit = cmp.Or(l.limit, &policy.Attempt{Target: target, Code: classify.RateLimit})
	case result.Body != nil:
		l.window = min(l.window+1, capacity)
	}
}
