package gate

import (
	"math"
	"time"
)

const (
	// memory is how long a gate keeps what it learned after the last refusal.
	memory = 3 * time.Minute
	// A pause lasts until room for pauseRoom requests should have built up.
	pauseRoom = 1.3
	// A slow start allows one more pending request for every slowStartRun that are
	// admitted. With a head start it begins at ten, as TCP's does.
	slowStartRun = 10
	headStart    = 9 * slowStartRun
	// A refusal within shortRun requests of the last may be random, and a run of
	// cleanRun shows random refusals to be over.
	shortRun, cleanRun = 8, 60
	// A limit admits almost nothing right after a refusal, so an admitted request outweighs a refused one.
	randomCredit, randomSkip = 1.5, 0.4
	// A gate that is refused within its first sharedRun requests probably shares the limit with other workers.
	sharedRun = 20
)

// throttle learns a limit from refusals. A refusal begins a pause and gives the
// rate a sample. A probe that is admitted ends the pause, and requests go on at
// the rate. Slowing down does not help against a limit on concurrency or against
// random refusals, so each of those has a trial that may send requests sooner.
type throttle struct {
	flight     flight
	meanTokens float64
	learned
}

// learned is the part that is forgotten in time. Its zero value is an open gate.
type learned struct {
	rate   rate
	pause  pause
	stated statedWait
	cap    inFlightCap
	random trial

	pushedBack time.Time // the latest refusal, or recovery from an outage
	shared     bool      // whether other workers seem to use the limit too
	// The gate last reacted when the requests up to epoch had left, so their fate is old news.
	epoch uint64
	run   int // the requests admitted since the last refusal
}

// due is the earliest turn for a request of this size.
func (t *throttle) due(tokens int) time.Time {
	pending, hasRoom := len(t.flight.pending), t.cap.hasRoom(t.flight.count)
	switch stated := t.stated.due(tokens); {
	case t.pushedBack.IsZero(), hasRoom && t.cap.confirmed():
		return time.Time{}
	case pending >= t.maxPending():
		return never
	case t.random.on, hasRoom:
		return stated
	case !t.pause.on:
		return latest(stated, t.rate.due())
	case pending > 0: // Probes go one at a time.
		return never
	default:
		return latest(stated, t.pause.probeAt)
	}
}

// maxPending bounds the requests that can be refused before the gate hears of
// the first. It is what the rate needs, plus a slow start.
func (t *throttle) maxPending() int {
	run := t.run
	if t.random.confirmed() {
		run += headStart
	}
	return 1 + run/slowStartRun + int(t.rate.current()*t.flight.verdictTime().Seconds())
}

func (t *throttle) sent(p *Pass) {
	if t.pushedBack.IsZero() && t.flight.count == 0 {
		t.pause.resumed = p.sent
	}
	p.underCap = t.cap.hasRoom(t.flight.count)
	t.flight.add(p)
	t.rate.sent(p.sent)
	t.meanTokens = smooth(t.meanTokens, float64(max(p.ticket.Tokens, 1)), 32)
}

// arrived takes in a call that found the queue empty. Time with nothing to send
// says nothing about the limit, so it spoils the rate's sample.
func (t *throttle) arrived(now time.Time) {
	if now.Sub(latest(t.rate.due().Add(t.rate.burst), latest(t.pause.probeAt, t.stated.until))) > time.Second {
		t.rate.sampleStart = time.Time{}
	}
}

// admitted takes in that p was not refused, while so many calls wait.
func (t *throttle) admitted(p *Pass, waiting int) {
	if !t.flight.settle(p) || p.seq <= t.epoch || t.pushedBack.IsZero() {
		return
	}
	t.run++
	early := t.stated.admitted(p.sent)
	switch {
	case t.random.on:
		// A small request proves less, since it fits in what a large one left.
		if t.random.admitted(randomCredit * math.Sqrt(float64(max(p.ticket.Tokens, 1))/t.meanTokens)) {
			t.rate, t.pause, t.cap.on = rate{}, pause{}, false
		}
		t.random.on = t.run < cleanRun
	case t.cap.admitted(p.inFlight, p.underCap):
		// The pause goes on, and spaces the probes above the cap.
	case t.pause.on:
		// The room that built up in the pause is used at once, which also suits a window.
		t.rate.burst = p.sent.Sub(t.pause.began)
		t.pause.end(p.sent)
		if early || t.cap.on { // The pause was not about a rate.
			t.rate = rate{}
		}
	case t.shared:
		t.rate.admitted(waiting)
	default:
		t.rate.admitted(0)
	}
}

// refused takes in that the provider pushed p back.
func (t *throttle) refused(now time.Time, p *Pass, f Feedback) {
	t.flight.refusalTime = smooth(t.flight.refusalTime, max(now.Sub(p.sent), 1), 4)
	if p.sent.After(t.rate.sampleStart) {
		t.rate.count--
	}
	kind := limitNamed(now, f, p.ticket.Tokens)
	if p.seq > t.epoch {
		t.shared = t.shared || t.pushedBack.IsZero() && p.seq-t.epoch <= sharedRun
		random := t.mayBeRandom(p, f.Wait, kind)
		if t.pushedBack, t.run = now, 0; random {
			return
		}
		t.limitHit(now, p, f.Wait, kind)
	} else {
		t.cap.lower(t.flight.count)
	}
	// Under a limit on concurrency the next request may go when one ends, whatever wait was stated.
	if kind != onConcurrency || !t.cap.on {
		t.stated.set(now, p, f.Wait, kind == onRequests)
	}
}

// mayBeRandom reports whether to pass over p's refusal and keep sending. At a
// limit the requests that follow are refused too, which soon ends the trial.
func (t *throttle) mayBeRandom(p *Pass, wait time.Duration, kind limitKind) bool {
	first, credit := t.pushedBack.IsZero(), 0.0
	switch {
	case kind != unnamed, wait > longWait, first && wait > vagueWait:
		t.random.on = false
		return false
	case t.random.on:
		return t.random.refused(randomSkip)
	case first && p.seq-t.epoch <= shortRun:
		credit = confirmCredit // Few limits are so low.
	case first && p.seq-t.epoch >= cleanRun, t.run >= shortRun, t.pause.on, t.cap.confirmed():
		return false
	}
	if t.random.start(credit) {
		t.epoch = p.seq
	}
	return t.random.on
}

// limitHit takes in that the provider had no room for p.
func (t *throttle) limitHit(now time.Time, p *Pass, wait time.Duration, kind limitKind) {
	t.epoch = t.flight.seq
	switch inFlight := t.flight.count; {
	case kind == onConcurrency:
		t.cap = inFlightCap{trial{on: inFlight > 0, credit: maxCredit}, inFlight}
	case kind != unnamed, wait > longWait:
		t.cap.on = false
	case t.cap.on && p.underCap:
		t.cap.refused(capSkip)
		t.cap.lower(inFlight)
	case !t.cap.on && inFlight > 0 && (t.pause.on || t.rate.estimate == 0) && t.cap.start(0):
		t.cap.limit = inFlight
	}
	switch {
	case !t.pause.on:
		length := minBackoff
		if t.rate.limitHit(p.sent); t.rate.estimate > 0 {
			length = seconds(pauseRoom / t.rate.estimate)
		}
		t.pause.begin(now, length)
	case !p.underCap:
		t.pause.backOff(now)
	}
	if kind == onConcurrency {
		t.pause.probeAt = latest(t.pause.probeAt, now.Add(wait)) // It holds only requests above the cap.
	} else if wait > longWait {
		t.pause.probeAt = now // The stated wait spaces the probes.
	}
}

// recovered begins a slow start, so that the calls that an outage held up do not all leave at once.
func (t *throttle) recovered(now time.Time) { t.pushedBack, t.run = now, headStart }

// perSecond is the learned rate in force; 0 is unlimited.
func (t *throttle) perSecond() float64 {
	if t.random.on || t.cap.confirmed() {
		return 0
	}
	return t.rate.current()
}
