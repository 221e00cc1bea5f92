package gate

import (
	"cmp"
	"slices"
	"sort"
)

const (
	// defaultPriority and the bounds on a weight are Temporal's.
	defaultPriority      = 3
	minWeight, maxWeight = 0.001, 1000
	// maxOvertakes is how many turns in a row may go to urgent calls while less
	// urgent ones wait. The next turn is reserved, so that a batch never starves.
	maxOvertakes = 9
)

// waiter is a call at a gate. It is released once, with a pass or an error.
type waiter struct {
	Ticket
	flow  *flow
	ready chan struct{} // closed on release; nil until the call blocks
	pass  *Pass
	err   error
}

func (w *waiter) released() bool { return w.pass != nil || w.err != nil }

func (w *waiter) priority() int { return cmp.Or(max(w.Priority, 0), defaultPriority) }

// flow holds the waiting calls of one priority and fairness key, oldest first.
type flow struct {
	priority int
	key      string
	calls    []*waiter
	step     float64 // the virtual time that one call takes, which is 1/weight
	finish   float64 // the virtual time from now until its first call is served
}

// finishOf is the virtual time from now until the flow's call i is served.
func (f *flow) finishOf(i int) float64 { return f.finish + float64(i)*f.step }

// compare orders call i of this flow and call j of another.
func (f *flow) compare(i int, other *flow, j int) int {
	return cmp.Or(cmp.Compare(f.priority, other.priority), cmp.Compare(f.finishOf(i), other.finishOf(j)),
		f.calls[i].Since.Compare(other.calls[j].Since))
}

// queue orders calls by priority, and within a priority by self-clocked fair
// queuing (Golestani, 1994), which needs no memory of a flow that has emptied.
type queue struct {
	flows     []*flow
	len       int
	overtakes int
}

func (q *queue) add(w *waiter) {
	step := 1.0
	if w.FairnessWeight > 0 {
		step = 1 / clamp(w.FairnessWeight, minWeight, maxWeight)
	}
	i := slices.IndexFunc(q.flows, func(f *flow) bool { return f.priority == w.priority() && f.key == w.FairnessKey })
	if i < 0 {
		i, q.flows = len(q.flows), append(q.flows, &flow{priority: w.priority(), key: w.FairnessKey, finish: step})
	}
	f := q.flows[i]
	place := sort.Search(len(f.calls), func(i int) bool { return f.calls[i].Since.After(w.Since) })
	w.flow, f.step, f.calls = f, step, slices.Insert(f.calls, place, w)
	q.len++
}

func (q *queue) remove(w *waiter) {
	f := w.flow
	if f.calls = slices.DeleteFunc(f.calls, func(c *waiter) bool { return c == w }); len(f.calls) == 0 {
		q.flows = slices.DeleteFunc(q.flows, func(other *flow) bool { return other == f })
	}
	q.len--
}

// next is the call whose turn comes next. The queue must not be empty.
func (q *queue) next() *waiter {
	first := slices.MinFunc(q.flows, func(a, b *flow) int { return a.compare(0, b, 0) })
	next := first.calls[0]
	if q.overtakes >= maxOvertakes {
		for _, f := range q.flows {
			if f.priority > first.priority && (next.flow == first || f.calls[0].Since.Before(next.Since)) {
				next = f.calls[0]
			}
		}
	}
	return next
}

// charge counts a turn against w's flow, and advances the virtual time of its priority.
func (q *queue) charge(w *waiter) {
	elapsed, overtook := w.flow.finish, false
	for _, f := range q.flows {
		if f.priority == w.flow.priority {
			f.finish = max(f.finish-elapsed, 0)
		}
		overtook = overtook || f.priority > w.flow.priority
	}
	w.flow.finish = w.flow.step
	if q.overtakes++; !overtook || q.overtakes > maxOvertakes {
		q.overtakes = 0
	}
}

// last is the call whose turn comes last, or nil.
func (q *queue) last() *waiter {
	if q.len == 0 {
		return nil
	}
	f := slices.MaxFunc(q.flows, func(a, b *flow) int { return a.compare(len(a.calls)-1, b, len(b.calls)-1) })
	return f.calls[len(f.calls)-1]
}

// ahead counts the calls whose turns come before w's.
func (q *queue) ahead(w *waiter) (n int) {
	place := slices.Index(w.flow.calls, w)
	for _, f := range q.flows {
		if f != w.flow {
			n += sort.Search(len(f.calls), func(i int) bool { return f.compare(i, w.flow, place) > 0 })
		}
	}
	return n + place
}

// all returns the waiting calls in a new slice, so that the caller can remove them.
func (q *queue) all() (calls []*waiter) {
	for _, f := range q.flows {
		calls = append(calls, f.calls...)
	}
	return calls
}
