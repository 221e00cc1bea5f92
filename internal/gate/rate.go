package gate

import (
	"math"
	"time"
)

const (
	minRate = 1.0 / 60
	// After a refusal the pace restarts at headroom times the sample, but at no less
	// than maxCut times the last estimate, since another worker may have caused it.
	headroom = 0.98
	maxCut   = 0.8
	// A sample of fewer than minSample requests goes on past the next refusal.
	minSample = 4
	// Two samples agree if they differ by less than this share, plus half a request.
	tolerance = 0.06
	// The cycle is multiplied by cycleStep when samples agree, and divided by it when they do not.
	minCycle  = 6
	maxCycle  = 400
	cycleStep = 2.5
	// A backlog longer than calmBacklog seconds speeds the growth by up to maxUrgency
	// times. Among workers that share a limit, that favours the one that is behind.
	calmBacklog = 10
	maxUrgency  = 3
	// At maxGrowth times the estimate the limit counts as lifted.
	maxGrowth = 20
)

// rate paces requests at the provider's delivery rate, as BBR does. A provider
// that refuses has no room left, so what it admitted between two refusals is a
// rate that it can sustain. As in CUBIC, the pace stays near that estimate for a
// while, and then grows ever faster until the next refusal.
type rate struct {
	estimate float64   // in requests a second; 0 while requests are not paced
	cycle    float64   // the admitted requests over which the pace grows e-fold
	progress float64   // through that cycle
	last     time.Time // the latest send

	sample      float64   // the rate that was last measured
	sampleStart time.Time // the refusal that began the current sample, if any
	sampleBase  float64   // what had been admitted by then
}

// current is the pace in requests a second; 0 is unlimited.
func (r *rate) current() float64 { return r.estimate * math.Exp(r.progress*math.Sqrt(r.progress)) }

// steady reports whether recent samples have agreed.
func (r *rate) steady() bool { return r.estimate > 0 && r.cycle > minCycle }

// due is when a request of the given cost may leave.
func (r *rate) due(cost float64) time.Time {
	if r.estimate == 0 {
		return time.Time{}
	}
	return r.last.Add(seconds(cost / r.current()))
}

func (r *rate) sent(now time.Time, cost float64) {
	r.last = latest(earliest(r.due(cost), now), now.Add(-timerSlack))
}

// admitted speeds up after a request, with so many calls still waiting. It goes
// slower with requests pending, since news of a refusal then comes late.
func (r *rate) admitted(waiting, pending int) {
	if r.estimate == 0 {
		return
	}
	r.progress += clamp(float64(waiting)/r.estimate/calmBacklog, 1, maxUrgency) / r.cycle / float64(max(pending, 1))
	if r.current() > maxGrowth*r.estimate {
		r.unpace()
	}
}

func (r *rate) unpace() { r.estimate, r.progress = 0, 0 }

// dropSample is for time in which the gate held back or had nothing to send,
// which says nothing about the limit.
func (r *rate) dropSample() { r.sampleStart = time.Time{} }

// refused ends a sample. The total is what the provider has admitted so far, and
// stated is the rate that its headers give, or 0.
func (r *rate) refused(at time.Time, total, stated float64) {
	count, elapsed := max(total-r.sampleBase, 1), at.Sub(r.sampleStart).Seconds()
	if r.sampleStart.IsZero() || elapsed <= 0 {
		if r.estimate == 0 {
			r.estimate, r.sample, r.cycle = stated, stated, minCycle
		}
		r.progress, r.sampleStart, r.sampleBase = 0, at, total
		return
	}
	// Samples that agree show a steady limit, which need not be tested often. Those
	// that differ show a share of one, which other workers may soon give up.
	step, sample := 1/cycleStep, count/elapsed
	if count >= minSample && math.Abs(sample-r.sample) < (tolerance+0.5/count)*sample {
		step = cycleStep
	}
	r.cycle, r.sample = clamp(r.cycle*step, minCycle, maxCycle), sample
	if r.estimate > 0 {
		sample = clamp(headroom*sample, maxCut*r.estimate, r.current())
	}
	r.estimate, r.progress = max(sample, minRate), 0
	if count >= minSample {
		r.sampleStart, r.sampleBase = at, total
	}
}
