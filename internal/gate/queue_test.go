package gate

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func at(s float64) time.Time { return epoch.Add(seconds(s)) }

// fill adds n calls, each younger than all before it.
func (q *queue) fill(n int, t Ticket) (last *waiter) {
	for range n {
		t.Since = at(float64(q.len))
		last = &waiter{Ticket: t}
		q.add(last)
	}
	return last
}

// serve takes n turns, and returns the fairness keys that got them.
func (q *queue) serve(n int) string {
	var keys strings.Builder
	for range n {
		w := q.next()
		q.charge(w)
		q.remove(w)
		keys.WriteString(w.FairnessKey)
	}
	return keys.String()
}

func TestQueueGoesByPriority(t *testing.T) {
	var q queue
	low := q.fill(2, Ticket{FairnessKey: "l", Priority: 5})
	q.fill(2, Ticket{FairnessKey: "d"})
	high := q.fill(2, Ticket{FairnessKey: "h", Priority: 1})
	assert.Same(t, low, q.last())
	assert.Equal(t, []int{1, 5}, []int{q.ahead(high), q.ahead(low)})
	assert.Equal(t, "hhddll", q.serve(6))
	assert.Empty(t, q.flows)
}

func TestQueueKeepsAnOlderCallsPlace(t *testing.T) {
	var q queue
	q.fill(3, Ticket{})
	returned := &waiter{Ticket: Ticket{Since: at(-1)}}
	q.add(returned)
	assert.Same(t, returned, q.next())
}

func TestQueueSharesByWeight(t *testing.T) {
	var q queue
	q.fill(100, Ticket{FairnessKey: "a"})
	q.serve(50)
	q.fill(100, Ticket{FairnessKey: "b", FairnessWeight: 3})
	turns := q.serve(40)
	assert.InDelta(t, 30, strings.Count(turns, "b"), 1)
	assert.NotContains(t, turns, "bbbbb", "a key that comes late is owed nothing")
}

func TestQueueSharesWithAKeyThatHasOneCallAtATime(t *testing.T) {
	var q queue
	q.fill(100, Ticket{FairnessKey: "a"})
	for range 10 {
		q.add(&waiter{Ticket: Ticket{FairnessKey: "b", Since: at(1000)}})
		assert.Equal(t, "ab", q.serve(2))
	}
}

func TestQueueReservesTurnsForABatch(t *testing.T) {
	var q queue
	q.fill(5, Ticket{FairnessKey: "b", Priority: 5})
	q.fill(50, Ticket{FairnessKey: "u", Priority: 1})
	assert.Equal(t, strings.Repeat("uuuuuuuuub", 3), q.serve(30))
}
