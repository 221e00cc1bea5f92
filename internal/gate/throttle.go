package gate

import (
	"math"
	"time"
)

const (
	// memory is how long a gate keeps what it learned after the last refusal.
	memory = 3 * time.Minute
	// A pause lasts until room for pauseRoom requests should have built up.
	pauseRoom = 1.5
	// After this many failed probes the provider has stalled, as a full window does.
	stalled = 2
	// A refusal within shortRun requests of the last is unexpected.
	shortRun = 5
	// The size bias at which a limit is taken to count tokens, and half its bound.
	tokenBias = 2
	// Under a shared limit, a gate tries at least this many times while its age doubles.
	sharedGaps = 6
	// maxCost bounds the weight of one request in the rate.
	maxCost = 20
)

// throttle combines what refusals have taught a gate. A refusal does not say
// which kind of limit was hit, so the pause, the cap and the windows each get to
// send a request when they expect room, and those that are wrong drop out.
type throttle struct {
	flight     flight
	log        sendLog
	meanTokens float64
	learned
}

// learned is the part that is forgotten in time. Its zero value is an open gate.
type learned struct {
	rate           rate
	pause          pause
	cap            inFlightCap
	second, minute window
	loss           lossTest

	pushedBack time.Time // the latest refusal, or recovery from an outage
	// sharedSince is the first refusal, if it came so early that others probably use the limit too.
	sharedSince time.Time
	guessed     bool // whether the quotas have had their guess in this pause
	// The gate reacted to the refusal of request refusedSeq when those up to epoch
	// had left, so their fate is old news. Of later ones, run have been admitted.
	refusedSeq, epoch uint64
	run               int
	// A limit on tokens refuses large requests more often than small ones. sizeBias
	// is the log-likelihood ratio for that, and byTokens is the conclusion.
	sizeBias float64
	byTokens bool
}

// turn says when a request may leave, and under which quota, if any.
type turn struct {
	due    time.Time
	quota  *quota
	window *window // if the quota is a window's
	probe  bool    // whether the request goes beyond what is known to fit
}

// size is a request's size against the mean.
func (t *throttle) size(tokens int) float64 {
	if tokens <= 0 || t.meanTokens == 0 {
		return 1
	}
	return min(float64(tokens)/t.meanTokens, maxCost)
}

// cost is a request's weight in the rate.
func (t *throttle) cost(tokens int) float64 {
	if !t.byTokens {
		return 1
	}
	return t.size(tokens)
}

// next is the earliest turn for a request of this size.
func (t *throttle) next(now time.Time, tokens int) turn {
	stated := latest(t.pause.statedDue(tokens), now)
	confident := t.confirmed() && t.run > 0 || t.loss.on && t.loss.credit >= likelyRandom
	switch {
	case t.pushedBack.IsZero():
		return turn{}
	case t.rate.estimate > 0 && !t.pause.on && !t.loss.on:
		return turn{due: latest(stated, t.atLatest(t.rate.last, t.rate.due(t.cost(tokens))))}
	case !t.flight.slowStart(t.run, confident):
		return turn{due: never}
	case t.loss.on:
		return turn{due: stated}
	}
	best := turn{due: latest(stated, t.atLatest(t.rate.last, t.pause.probeAt))}
	if t.pause.on && len(t.flight.pending) > 0 {
		best.due = never
	}
	for _, w := range [...]*window{nil, &t.second, &t.minute} {
		guess, probeRun := turn{due: t.cap.due(t.flight.count), quota: &t.cap.quota}, capRounds*float64(t.cap.limit)
		if w != nil {
			// The provider counted each request a little after it left.
			due := w.due(t.log, tokens).Add(t.flight.verdictTime() / 2)
			guess, probeRun = turn{due: latest(due, t.pause.until), quota: &w.quota, window: w}, windowRounds*w.fits[inRequests]
		}
		switch guess.due = latest(guess.due, now); {
		case !guess.quota.confirmed:
			if !guess.due.After(best.due) {
				best = guess
			}
			continue
		case guess.due.After(stated) && float64(t.run) >= min(probeRun, maxProbeRun) && len(t.flight.pending) == 0:
			guess.due, guess.probe = stated, true
		}
		return guess
	}
	return best
}

// atLatest bounds the gap after the last request by the age of a shared limit.
// Otherwise a worker that lost its share would idle after the others have finished.
func (t *throttle) atLatest(last, due time.Time) time.Time {
	if t.sharedSince.IsZero() || t.rate.steady() {
		return due
	}
	return earliest(due, last.Add(max(last.Sub(t.sharedSince)/sharedGaps, minBackoff)))
}

func (t *throttle) sent(p *Pass) {
	tokens := p.ticket.Tokens
	p.cost = t.cost(tokens)
	t.flight.add(p)
	t.log.add(logEntry{p.seq, p.sent, tokens})
	t.rate.sent(p.sent, p.cost)
	if tokens > 0 {
		t.meanTokens = smooth(t.meanTokens, float64(tokens), 32)
	}
}

// admitted takes in that p was not refused, while so many calls wait.
func (t *throttle) admitted(p *Pass, waiting int) {
	if !t.flight.settle(p) || p.seq <= t.epoch || t.pushedBack.IsZero() {
		return
	}
	t.run++
	early := p.sent.Before(t.pause.until)
	switch {
	case t.loss.on:
		// A small request proves less, since it fits in what a large one left.
		if t.loss.admitted(math.Sqrt(t.size(p.ticket.Tokens))) {
			t.rate, t.pause = rate{}, pause{}
			t.dropGuesses()
		}
	case p.quota != nil:
		if p.window != nil {
			p.window.admitted(t.log.before(p.seq+1), p.sent)
		} else {
			t.cap.admitted(p.inFlight)
		}
		if t.pause.backOff(p.sent); p.quota.confirmed {
			t.pause.end(p.sent)
			t.rate = rate{}
		}
	case t.pause.on || early:
		// After a stall the room may have come all at once, as when a window turns.
		if stated := t.pause.until.Sub(t.pause.began); early || t.pause.failedProbes >= stalled ||
			stated > longWait && stated.Seconds()*t.rate.estimate > stalled*pauseRoom {
			t.rate.unpace()
		}
		t.pause.end(p.sent)
		t.dropGuesses()
	default:
		t.rate.admitted(waiting, len(t.flight.pending))
	}
}

// refused takes in that the provider pushed p back.
func (t *throttle) refused(now time.Time, p *Pass, wait time.Duration, h hints) {
	first := t.pushedBack.IsZero()
	if first && p.seq-t.epoch <= 2*shortRun {
		t.sharedSince = now
	}
	t.pushedBack = now
	total := t.flight.refuse(now, p)
	t.log.remove(p.seq)
	if p.seq <= t.epoch {
		if p.seq < t.refusedSeq && t.run == 0 && t.pause.on && t.pause.failedProbes == 0 {
			t.second.discount(p.ticket.Tokens)
			t.minute.discount(p.ticket.Tokens)
			t.cap.discount()
		}
		t.pause.state(now, p.sent, wait, p.ticket.Tokens)
		return
	}
	if !t.pause.on {
		t.sizeBias = clamp(t.sizeBias+math.Log(t.size(p.ticket.Tokens)), -2*tokenBias, 2*tokenBias)
	}
	run := int(p.seq - t.epoch - 1)
	certain := h.exhausted || h.concurrency || wait > longWait || first && wait > vagueWait
	if !certain && t.mayBeChance(p, run, first) {
		return
	}
	t.loss.on, t.byTokens = false, h.tokens || !h.exhausted && t.sizeBias > tokenBias
	t.limitHit(now, p, total, run, h)
	t.epoch, t.refusedSeq, t.run = t.flight.seq, p.seq, 0
	// Under a limit on concurrency the next request may go when one ends, whatever wait was stated.
	if t.cap.confirmed && (wait <= longWait || h.concurrency) {
		return
	}
	t.pause.state(now, p.sent, wait, p.ticket.Tokens)
	if wait > longWait && (t.pause.trusted || p.quota != nil) {
		t.cap = inFlightCap{}
	}
}

// mayBeChance reports whether to pass over a refusal that followed a run of admitted requests.
func (t *throttle) mayBeChance(p *Pass, run int, first bool) bool {
	if t.loss.on {
		// Refusals come back before admissions are known, so those of requests that
		// were already under way count only if they come in a row.
		return p.seq <= t.loss.sentBefore && t.flight.isPending(p.seq-1) || t.loss.refused()
	}
	unexpected := run < shortRun && !t.pause.on && !t.rate.steady() && !t.confirmed() && !p.probe || first && run < cleanRun
	credit := 0.0
	if first && run < shortRun {
		credit = 1 // Few limits are so low.
	}
	if unexpected && t.loss.start(credit) {
		t.epoch, t.run, t.loss.sentBefore = p.seq, 0, t.flight.seq
	}
	return t.loss.on
}

// limitHit takes in that the provider had no room for p, after it admitted total.
func (t *throttle) limitHit(now time.Time, p *Pass, total float64, run int, h hints) {
	switch {
	case p.window != nil && p.window.refused(t.log.before(p.seq), p.sent, p.ticket.Tokens, p.probe, run),
		p.window == nil && p.quota != nil && t.cap.refused(p.inFlight, p.probe):
		if !t.pause.on {
			t.pause.began = now
		}
	case t.pause.on && (p.quota == nil || t.run == 0):
		t.pause.backOff(now)
		if p.quota == nil {
			t.pause.failedProbes++
		}
		if !t.guessed && t.pause.failedProbes >= stalled {
			t.guess(p, h)
		} else if t.guessed && p.quota == nil && t.minute.fits == (usage{}) {
			t.minute.guess(time.Minute, t.log.before(p.seq), p.sent, h)
		}
	default:
		if t.guessed = t.pause.on; !t.guessed {
			t.dropGuesses()
		}
		// A limit that let a request through within a second of the last refusal is no window.
		if t.rate.estimate == 0 && p.quota == nil && p.sent.Sub(t.rate.sampleStart) > time.Second || h.concurrency {
			t.guess(p, h)
		}
		t.rate.refused(p.sent, total, h.refill)
		length := minBackoff
		if t.rate.estimate > 0 {
			length = seconds(pauseRoom / t.rate.estimate)
		}
		t.pause.begin(now, length)
	}
}

// guess takes the use at p's refusal as the limit of each quota that the hints allow.
func (t *throttle) guess(p *Pass, h hints) {
	t.guessed = true
	if h.concurrency && p.inFlight > 0 {
		t.cap = inFlightCap{quota{credit: confirmRun, confirmed: true}, p.inFlight}
		return
	}
	if !h.exhausted && !h.tokens {
		t.cap = inFlightCap{limit: p.inFlight}
	}
	if t.second.guess(time.Second, t.log.before(p.seq), p.sent, h); t.second.fits[inRequests] <= 1 {
		t.second = window{} // The rate does as well.
	}
	t.minute.guess(time.Minute, t.log.before(p.seq), p.sent, h)
}

func (t *throttle) confirmed() bool {
	return t.cap.confirmed || t.second.confirmed || t.minute.confirmed
}

func (t *throttle) dropGuesses() { t.cap, t.second, t.minute = inFlightCap{}, window{}, window{} }

// recovered begins a slow start, so that the calls that an outage held up do not all leave at once.
func (t *throttle) recovered(now time.Time) { t.pushedBack, t.run = now, headStart }

// perSecond is the learned rate in force; 0 is unlimited.
func (t *throttle) perSecond() float64 {
	switch {
	case t.loss.on:
		return 0
	case t.second.confirmed:
		return t.second.perSecond(t.meanTokens)
	case t.minute.confirmed:
		return t.minute.perSecond(t.meanTokens)
	}
	return t.rate.current()
}
