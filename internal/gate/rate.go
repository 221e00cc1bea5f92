package gate

import (
	"math"
	"time"
)

const (
	minRate = 1.0 / 60
	// One sample cuts the estimate to no less than maxCut times itself, since another worker may have caused it.
	maxCut = 2.0 / 3
	// A cycle is cycleGain times as long as the sample, so a well-founded estimate is seldom tested.
	cycleGain, minCycle, maxCycle = 2.75, 4, 250
	// Two samples agree if they differ by less than the tolerance, unless the later
	// has fewer than minSteady requests and may do so by chance. The cycle then doubles.
	tolerance, minSteady = 0.05, 12
	// Under a shared limit, a backlog of more than calmBacklog seconds speeds the
	// growth by up to maxUrgency times, which favours the worker that is behind.
	calmBacklog, maxUrgency = 10, 8
	// At maxGrowth times the estimate the limit counts as lifted.
	maxGrowth = 20
)

// rate paces requests at the provider's delivery rate, as BBR does. A provider
// that refuses has no room left, so what it admitted between two refusals is a
// rate that it can sustain. As in CUBIC, the pace stays near that estimate for a
// while, and then grows ever faster until the next refusal.
type rate struct {
	gcra
	burst    time.Duration // how much unused time may be made up for
	estimate float64       // in requests a second; 0 while requests are not paced
	cycle    float64       // the admitted requests over which the pace grows e-fold
	progress float64       // through that cycle

	sampleStart time.Time // the refusal that began the current sample, if any
	count       float64   // the requests sent since then, less those refused
	sample      float64   // the rate that was last measured
	steady      bool      // whether it agreed with the one before
}

// current is the pace in requests a second; 0 is unlimited.
func (r *rate) current() float64 { return r.estimate * math.Exp(r.progress*math.Sqrt(r.progress)) }

// due is when the next request may leave.
func (r *rate) due() time.Time {
	if r.estimate == 0 {
		return r.paid
	}
	return r.paid.Add(seconds(1 / r.current()))
}

func (r *rate) sent(now time.Time) {
	r.count++
	r.paid = latest(earliest(r.due(), now), now.Add(-r.burst-timerSlack))
}

// admitted speeds up after a request, and more so if a backlog competes with other workers.
func (r *rate) admitted(backlog int) {
	if r.estimate == 0 {
		return
	}
	urgency := 1.0
	if !r.steady {
		urgency = clamp(float64(backlog)/r.estimate/calmBacklog, 1, maxUrgency)
	}
	if r.progress += urgency / r.cycle; r.current() > maxGrowth*r.estimate {
		r.estimate, r.progress = 0, 0
	}
}

// limitHit takes a sample. One that spans less than a second is too noisy to end here, and goes on.
func (r *rate) limitHit(at time.Time) {
	if !r.sampleStart.IsZero() && at.After(r.sampleStart) {
		sample, cycle := max(r.count, 1)/at.Sub(r.sampleStart).Seconds(), cycleGain*r.count
		if r.steady = r.count >= minSteady && math.Abs(sample-r.sample) < tolerance*sample; r.steady {
			cycle = 2 * max(cycle, r.cycle)
		}
		r.sample, r.estimate, r.cycle = sample, max(sample, maxCut*r.estimate, minRate), clamp(cycle, minCycle, maxCycle)
	}
	if at.Sub(r.sampleStart) > time.Second {
		r.sampleStart, r.count = at, 0
	}
	r.paid, r.progress = at, 0
}
