package gate

import "time"

// Pass allows one request.
type Pass struct {
	gate   *gate
	ticket Ticket
	rate   float64
	seq    uint64
	sent   time.Time
	done   bool
}

// Rate is the gate's rate when the pass was given. Zero is unlimited.
func (p *Pass) Rate() float64 { return p.rate }

// Answered reports that headers with a 2xx status have arrived.
func (p *Pass) Answered() {
	p.gate.update(func(time.Time) {
		if !p.done {
			p.gate.answered(p)
		}
	})
}

// Done reports the request's end. Every pass needs it; a second call is ignored.
func (p *Pass) Done(f Feedback) {
	g := p.gate
	g.update(func(now time.Time) {
		if p.done {
			return
		}
		p.done, g.used = true, now
		g.inFlight--
		if f.Tokens > 0 || f.Kind == Throttled || f.Kind == Neutral {
			g.limits.correct(now, p.ticket.Tokens, f.Tokens)
		}
		switch f.Kind {
		case Success:
			g.answered(p)
			g.rate *= 1.02
		case Down:
			g.breaker.failed(failure{p.seq, p.ticket.Since, p.sent, now})
		case Throttled:
			if p.seq > g.cut {
				g.cut, g.rate, g.refused = g.seq, max(tighter(g.rate*0.7, 20), 0.1), now
			}
		}
		if f.Wait > 0 {
			g.pause.until = now.Add(f.Wait)
		}
		for _, w := range g.queue.all() {
			if w.AvoidOutage && g.breaker.open || g.pause.until.Sub(now) > w.MaxStatedWait {
				g.deferCall(now, w)
			}
		}
	})
}

type gate struct {
	set           *Set
	key           Key
	used, refused time.Time
	timer         *time.Timer
	queue         queue
	limits        configured
	breaker       breaker
	pause         pause
	pacer         gcra
	rate          float64
	inFlight      int
	seq, cut      uint64
}

func (g *gate) answered(p *Pass) {
	g.breaker.answered(p.seq)
	if p.seq > g.cut {
		g.pause = pause{}
	}
}

func (g *gate) update(change func(now time.Time)) {
	g.set.mu.Lock()
	defer g.set.mu.Unlock()
	now := time.Now()
	change(now)
	g.dispatch(now)
}

func (g *gate) refresh(now time.Time) {
	if g.queue.len == 0 && now.Sub(g.refused) > 3*time.Minute {
		g.rate = 0
	}
}

func (g *gate) idle() bool { return g.queue.len == 0 && g.inFlight == 0 }

func (g *gate) arrive(now time.Time, w *waiter) {
	g.used = now
	g.limits.set(w.Limits)
	g.queue.add(w)
	g.set.waiting++
	switch {
	case w.Probe:
		g.grant(now, w)
	case g.pause.until.Sub(now) > w.MaxStatedWait, w.AvoidOutage && g.breaker.open && !g.breaker.probe(now, w.Since):
		g.deferCall(now, w)
	}
	g.dispatch(now)
}

func (g *gate) dispatch(now time.Time) {
	g.refresh(now)
	for g.queue.len > 0 {
		if due := latest(latest(g.pacer.paid, g.pause.until), g.limits.due(g.inFlight)); due.After(now) {
			if g.timer == nil {
				g.timer = time.AfterFunc(time.Hour, func() { g.update(func(time.Time) {}) })
			}
			g.timer.Reset(due.Sub(now))
			return
		}
		g.grant(now, g.queue.next())
	}
}

func (g *gate) grant(now time.Time, w *waiter) {
	g.seq++
	g.inFlight++
	g.limits.charge(now, w.Tokens)
	g.pacer.charge(now, 1, g.rate)
	g.queue.charge(w)
	g.release(w, &Pass{gate: g, ticket: w.Ticket, rate: g.rate, seq: g.seq, sent: now}, nil)
}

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
	g.release(w, nil, &Deferred{StatedWait: max(g.pause.until.Sub(now), 0), Outage: w.AvoidOutage && g.breaker.open, Spare: g.spare(now)})
}

func (g *gate) keeps() int { return max(int(60*tighter(g.rate, g.limits.rate(1))), 2) }

func (g *gate) deferUnlessKept(now time.Time, w *waiter) {
	if !w.released() && g.queue.ahead(w) >= g.keeps() {
		g.deferCall(now, w)
	}
}

func (g *gate) spare(now time.Time) int {
	switch g.state(now).Mode {
	case Outage:
		return 0
	case Open:
		return g.set.room()
	default:
		return min(max(g.keeps()-g.queue.len, 0), g.set.room())
	}
}

func (g *gate) state(now time.Time) State {
	s := State{
		Provider: g.key.Provider, Model: g.key.Model, Mode: Open,
		Rate: tighter(g.rate, g.limits.rate(1)), MaxConcurrent: g.limits.MaxConcurrent, Waiting: g.queue.len, InFlight: g.inFlight,
	}
	if s.Rate > 0 || s.MaxConcurrent > 0 {
		s.Mode = Paced
	}
	if g.pause.until.After(now) {
		s.Mode, s.ShutUntil = Shut, g.pause.until
	}
	if g.breaker.open {
		s.Mode = Outage
	}
	return s
}
