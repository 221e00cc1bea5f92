package gate

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// sampled is a rate that was refused every two seconds, with so many requests admitted in between.
func sampled(counts ...float64) (r rate) {
	r.limitHit(at(0))
	for i, count := range counts {
		r.count = count
		r.limitHit(at(float64(2*i + 2)))
	}
	return r
}

func TestRateIsWhatWasAdmittedBetweenRefusals(t *testing.T) {
	assert.Zero(t, sampled().estimate, "a first burst says nothing about the rate")
	r := sampled(40)
	assert.InDelta(t, 20, r.current(), 1e-9)
	assert.WithinDuration(t, at(2.05), r.due(), ms)
	assert.InDelta(t, 20*maxCut, sampled(40, 2).estimate, 1e-9)
}

func TestRateIgnoresIdleTime(t *testing.T) {
	var th throttle
	th.rate = sampled(40)
	th.arrived(at(100))
	th.rate.limitHit(at(101))
	assert.InDelta(t, 20, th.rate.current(), 1e-9)
}

func TestRateGrowsMoreSlowlyWhileSamplesAgree(t *testing.T) {
	untilOpen := func(r rate) (admitted int) {
		for ; r.current() > 0; admitted++ {
			r.admitted(0)
		}
		return admitted
	}
	assert.Greater(t, untilOpen(sampled(20, 20)), 3*untilOpen(sampled(10, 20))/2)
}

func TestFailedTrialsGrowRarer(t *testing.T) {
	var tr trial
	var started []int
	for chance := range 20 {
		if tr.start(0) {
			started = append(started, chance)
			assert.False(t, tr.refused(1))
		}
	}
	assert.Equal(t, []int{0, 2, 6, 14}, started)
}

func TestPauseBacksOffButProbesWhenAWindowTurns(t *testing.T) {
	p := pause{resumed: epoch}
	p.begin(epoch, minBackoff)
	var probes []float64
	for ; p.probeAt.Before(at(100)); p.backOff(p.probeAt) {
		probes = append(probes, p.probeAt.Sub(epoch).Seconds())
	}
	assert.InDeltaSlice(t, []float64{0.75, 1, 2, 4, 8, 16, 33, 60, 90}, probes, 0.5)
}
