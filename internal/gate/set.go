package gate

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// maxGates bounds the gates kept, since model names come from users. Only
	// gates with calls in this process can exceed it, and slots bound those.
	maxGates = 1024
	// maxIdle is how long an unused gate is kept.
	maxIdle = 10 * time.Minute
)

// Set holds a worker's gates. It is safe for concurrent use, and runs no
// goroutine of its own.
type Set struct {
	maxWaiting int

	mu      sync.Mutex // guards everything in every gate
	gates   map[Key]*gate
	waiting int
	swept   time.Time
}

// NewSet returns a set in which at most maxWaiting calls wait at a time.
func NewSet(maxWaiting int) *Set {
	return &Set{maxWaiting: max(maxWaiting, 0), gates: map[Key]*gate{}}
}

// Enter waits for the call's turn. The error is ctx's, or a *Deferred.
func (s *Set) Enter(ctx context.Context, key Key, t Ticket) (*Pass, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	w := &waiter{Ticket: t}
	g, waits := s.join(key, w)
	if !waits {
		return w.pass, w.err
	}
	patience := time.NewTimer(t.Patience)
	defer patience.Stop()
	for {
		select {
		case <-w.ready:
			return w.pass, w.err
		case <-ctx.Done():
			g.update(func(time.Time) { g.release(w, nil, ctx.Err()) })
			return w.pass, w.err
		case <-patience.C:
			g.update(func(now time.Time) { g.deferUnlessKept(now, w) })
			// A call that is kept now may yet be overtaken, so it asks again.
			patience.Reset(max(t.Patience, time.Second))
		}
	}
}

// Spare is how many more calls the gate would keep now. It is the set's free
// room if the gate is open or unknown, and 0 while its breaker is open.
func (s *Set) Spare(key Key) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	g, ok := s.gates[key]
	if !ok {
		return s.room()
	}
	now := time.Now()
	g.refresh(now)
	return g.spare(now)
}

func (s *Set) room() int { return max(s.maxWaiting-s.waiting, 0) }

// States describes every gate, ordered by provider and model.
func (s *Set) States() []State {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	s.sweep(now)
	states := make([]State, 0, len(s.gates))
	for _, g := range s.gates {
		g.refresh(now)
		states = append(states, g.state(now))
	}
	slices.SortFunc(states, func(a, b State) int {
		return cmp.Or(cmp.Compare(a.Provider, b.Provider), cmp.Compare(a.Model, b.Model))
	})
	return states
}

// join brings w to its gate, and reports whether it has to wait there.
func (s *Set) join(key Key, w *waiter) (g *gate, waits bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	s.sweep(now)
	g = s.gate(key)
	g.arrive(now, w)
	if s.waiting > s.maxWaiting {
		s.makeRoom(now, g)
	}
	if w.released() {
		return g, false
	}
	w.ready = make(chan struct{})
	return g, true
}

// makeRoom defers the least urgent call that is last in its line. Among equals
// it picks the longest line, so that one gate cannot crowd out another.
func (s *Set) makeRoom(now time.Time, from *gate) {
	last := from.queue.last()
	for _, g := range s.gates {
		w := g.queue.last()
		if w != nil && (last == nil || cmp.Or(w.priority()-last.priority(), g.queue.len-from.queue.len) > 0) {
			from, last = g, w
		}
	}
	from.deferCall(now, last)
	from.dispatch(now)
}

func (s *Set) gate(key Key) *gate {
	g, ok := s.gates[key]
	if !ok {
		if len(s.gates) >= maxGates {
			s.dropOldest()
		}
		g = &gate{set: s, key: key}
		s.gates[key] = g
	}
	return g
}

func (s *Set) dropOldest() {
	var oldest *gate
	for _, g := range s.gates {
		if g.idle() && (oldest == nil || g.used.Before(oldest.used)) {
			oldest = g
		}
	}
	if oldest != nil {
		delete(s.gates, oldest.key)
	}
}

// sweep drops idle gates, at most once a minute.
func (s *Set) sweep(now time.Time) {
	if now.Sub(s.swept) < time.Minute {
		return
	}
	s.swept = now
	for key, g := range s.gates {
		if g.idle() && now.Sub(latest(g.used, g.stated.until)) > maxIdle {
			delete(s.gates, key)
		}
	}
}
