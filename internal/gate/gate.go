package gate

import "time"

const (
	// A gate keeps the calls that it expects to serve within horizon, and at least minKept.
	horizon = time.Minute
	minKept = 2
	// spareShare is the part of those places that Spare offers. The rest is a
	// margin, so that a caller who follows Spare is not deferred.
	spareShare = 0.75
)

// Pass allows one request.
type Pass struct {
	gate   *gate
	ticket Ticket
	rate   float64
	done   bool

	seq      uint64 // its number among the gate's requests
	sent     time.Time
	inFlight int  // the requests in flight once it had left
	underCap bool // whether the learned cap had room for it
}

// Rate is the gate's rate, in requests a second, when the pass was given.
// Zero is unlimited.
func (p *Pass) Rate() float64 { return p.rate }

// Answered reports that headers with a 2xx status have arrived. It is optional,
// and lets a long stream end an outage before its own end.
func (p *Pass) Answered() {
	p.gate.update(func(now time.Time) {
		if !p.done {
			p.gate.answered(now, p)
		}
	})
}

// Done reports the request's end. Every pass needs it; a second call is ignored.
func (p *Pass) Done(f Feedback) {
	p.gate.update(func(now time.Time) {
		if !p.done {
			p.done = true
			p.gate.finish(now, p, f)
		}
	})
}

// gate joins the parts for one target. The set's lock guards all of it.
type gate struct {
	set   *Set
	key   Key
	used  time.Time
	timer *time.Timer // wakes dispatch while calls wait

	queue      queue
	configured configured
	breaker    breaker
	throttle
	refusedCall time.Time // the Since of the call that was refused last
	crowded     time.Time // when the gate last had more than one call
}

// update runs change under the lock, and then lets go the calls that are due.
func (g *gate) update(change func(now time.Time)) {
	g.set.mu.Lock()
	defer g.set.mu.Unlock()
	now := time.Now()
	change(now)
	g.dispatch(now)
}

// refresh takes in what the passing of time alone has shown.
func (g *gate) refresh(now time.Time) {
	for !g.flight.nextVerdict().After(now) {
		g.admitted(g.flight.pending[0], g.queue.len)
	}
	if g.idle() && now.Sub(g.used) > memory {
		g.breaker = breaker{}
	}
	if !g.pushedBack.IsZero() && g.queue.len == 0 && now.Sub(latest(g.pushedBack, g.stated.until)) > memory {
		g.learned = learned{epoch: g.flight.seq}
	}
}

func (g *gate) idle() bool { return g.queue.len == 0 && g.flight.count == 0 }

// arrive queues w, and releases it at once if it need not or must not wait.
func (g *gate) arrive(now time.Time, w *waiter) {
	g.refresh(now)
	g.used = now
	g.configured.set(w.Limits)
	if g.queue.len == 0 {
		g.arrived(now)
	}
	// A call that was just refused counts as present, since it will be back.
	if !g.idle() || g.run == 0 && now.Sub(g.pushedBack) < time.Second && !w.Since.Equal(g.refusedCall) {
		g.crowded = now
	}
	g.queue.add(w)
	g.set.waiting++
	switch {
	case w.Probe:
		g.grant(now, w)
	case g.outwaited(now, w):
		g.deferCall(now, w)
	case g.avoids(w) && !g.breaker.probe(now, w.Since):
		g.deferCall(now, w)
	case g.avoids(w):
		w.AvoidOutage = false // It goes on to its turn.
	}
	g.dispatch(now)
}

func (g *gate) avoids(w *waiter) bool { return w.AvoidOutage && g.breaker.open }

func (g *gate) outwaited(now time.Time, w *waiter) bool {
	return g.stated.binding(now, w.Tokens) > w.MaxStatedWait
}

// turnOf is w's earliest turn. One call at a time makes no storm, so only a
// stated wait or a configured limit holds a call that has been alone since it began.
func (g *gate) turnOf(w *waiter) time.Time {
	due := g.due(w.Tokens)
	if w.Since.After(g.crowded) {
		due = earliest(due, g.stated.due(w.Tokens))
	}
	return latest(due, g.configured.due(g.flight.count))
}

// dispatch lets go every call that is due, and sets the timer for the next.
func (g *gate) dispatch(now time.Time) {
	g.refresh(now)
	for g.queue.len > 0 {
		w := g.queue.next()
		if due := g.turnOf(w); due.After(now) {
			g.wakeAfter(earliest(due, g.flight.nextVerdict()).Sub(now))
			return
		}
		g.grant(now, w)
	}
	if g.timer != nil {
		g.timer.Stop()
	}
}

func (g *gate) wakeAfter(d time.Duration) {
	if g.timer == nil {
		g.timer = time.AfterFunc(d, func() { g.update(func(time.Time) {}) })
		return
	}
	g.timer.Reset(d)
}

func (g *gate) grant(now time.Time, w *waiter) {
	p := &Pass{gate: g, ticket: w.Ticket, rate: g.limitPerSecond(), sent: now}
	g.sent(p)
	g.configured.charge(now, w.Tokens)
	g.queue.charge(w)
	g.release(w, p, nil)
}

// release ends w's wait, unless it has ended already.
func (g *gate) release(w *waiter, p *Pass, err error) {
	if w.released() {
		return
	}
	g.queue.remove(w)
	g.set.waiting--
	if w.pass, w.err = p, err; w.ready != nil {
		close(w.ready)
	}
}

func (g *gate) deferCall(now time.Time, w *waiter) {
	d := &Deferred{StatedWait: g.stated.binding(now, w.Tokens), Outage: g.avoids(w)}
	g.release(w, nil, d)
	d.Spare = g.spare(now)
}

func (g *gate) deferUnlessKept(now time.Time, w *waiter) {
	if !w.released() && g.queue.ahead(w) >= g.kept(now) {
		g.deferCall(now, w)
	}
}

func (g *gate) answered(now time.Time, p *Pass) {
	g.admitted(p, g.queue.len)
	if g.breaker.answered(p.seq) {
		g.recovered(now)
	}
}

func (g *gate) finish(now time.Time, p *Pass, f Feedback) {
	g.used = now
	if f.Kind == Success {
		g.answered(now, p)
		g.flight.answerTime = smooth(g.flight.answerTime, now.Sub(p.sent), 8)
	}
	g.flight.settle(p)
	g.flight.count--
	if f.Tokens > 0 || f.Kind == Throttled || f.Kind == Neutral {
		g.configured.correct(now, p.ticket.Tokens, f.Tokens)
	}
	wasOpen := g.breaker.open
	if f.Kind == Down {
		g.breaker.failed(failure{seq: p.seq, since: p.ticket.Since, sent: p.sent, ended: now})
	}
	if f.Kind == Throttled || f.Kind == Down && f.Wait > 0 {
		g.refusedCall = p.ticket.Since
		g.refused(now, p, f)
	}
	if f.Wait > 0 || g.breaker.open != wasOpen {
		for _, w := range g.queue.all() {
			if g.avoids(w) || g.outwaited(now, w) {
				g.deferCall(now, w)
			}
		}
	}
}

// limitPerSecond is the rate in force, configured or learned; 0 is unlimited.
func (g *gate) limitPerSecond() float64 {
	return tighter(g.configured.rate(g.meanTokens), g.perSecond())
}

func (g *gate) maxConcurrent() int { return tighter(g.configured.MaxConcurrent, g.cap.max()) }

// kept is how many calls the gate expects to serve within the horizon.
func (g *gate) kept(now time.Time) int {
	perSecond := g.limitPerSecond()
	if g.flight.answerTime > 0 {
		perSecond = tighter(perSecond, float64(g.maxConcurrent())/g.flight.answerTime.Seconds())
	}
	if g.pause.on && now.Sub(g.pause.began) > horizon {
		perSecond = 0 // The provider has stopped admitting at that rate.
	}
	return max(int(perSecond*horizon.Seconds()), g.configured.MaxConcurrent, minKept)
}

func (g *gate) spare(now time.Time) int {
	switch g.mode(now) {
	case Outage:
		return 0
	case Open:
		return g.set.room()
	default:
		return min(max(max(int(spareShare*float64(g.kept(now))), minKept)-g.queue.len, 0), g.set.room())
	}
}

func (g *gate) mode(now time.Time) Mode {
	switch {
	case g.breaker.open:
		return Outage
	case now.Before(g.stated.until):
		return Shut
	case g.pause.on || g.limitPerSecond() > 0 || g.maxConcurrent() > 0:
		return Paced
	}
	return Open
}

func (g *gate) state(now time.Time) State {
	s := State{
		Provider: g.key.Provider, Model: g.key.Model, Mode: g.mode(now),
		Rate: g.limitPerSecond(), MaxConcurrent: g.maxConcurrent(), Waiting: g.queue.len, InFlight: g.flight.count,
	}
	if now.Before(g.stated.until) {
		s.ShutUntil = g.stated.until
	}
	return s
}
