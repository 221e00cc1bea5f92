package gate

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestRateIsWhatWasAdmittedBetweenRefusals(t *testing.T) {
	var r rate
	r.refused(at(0), 500, 0)
	assert.Zero(t, r.current(), "a first burst says nothing about the rate")
	r.refused(at(2), 540, 0)
	assert.InDelta(t, 20, r.current(), 1e-9)

	r.sent(at(3), 1)
	assert.WithinDuration(t, at(3.1), r.due(2), timerSlack)
}

func TestRateStartsFromTheHeaders(t *testing.T) {
	var r rate
	r.refused(at(0), 500, 7)
	assert.InDelta(t, 7, r.current(), 1e-9)
}

func TestRateIgnoresIdleTime(t *testing.T) {
	r := rate{estimate: 20, cycle: minCycle, sampleStart: at(0)}
	r.dropSample()
	r.refused(at(100), 30, 0)
	assert.InDelta(t, 20, r.current(), 1e-9)
}

func TestRateGrowsMoreSlowlyWhileSamplesAgree(t *testing.T) {
	untilOpen := func(totals ...float64) (admitted int) {
		var r rate
		for i, total := range totals {
			r.refused(at(float64(i)), total, 0)
		}
		for ; r.current() > 0; admitted++ {
			r.admitted(0, 0)
		}
		return admitted
	}
	assert.Less(t, untilOpen(0, 20, 30, 60), 20)
	assert.Greater(t, untilOpen(0, 20, 40, 60), 60)
}

func TestWindowRepeatsWhatWasAdmitted(t *testing.T) {
	log := sendLog{{1, at(0), 100}, {2, at(10), 100}, {3, at(20), 800}}
	var w window
	assert.Equal(t, never, w.due(log, 100))

	w.guess(time.Minute, log, at(21), hints{})
	assert.Equal(t, at(60), w.due(log, 900), "either unit may have room")
	assert.True(t, w.refused(log, at(60), 900, false, 0))
	assert.Equal(t, at(80), w.due(log, 900), "the refusal showed that tokens count")
	assert.Equal(t, at(70), w.due(log, 200))
}

func TestSendLogIsBounded(t *testing.T) {
	var log sendLog
	for seq := range uint64(3 * maxLog) {
		log.add(logEntry{seq, epoch, 1})
	}
	assert.Len(t, log, maxLog+1)
	log.add(logEntry{3 * maxLog, at(120), 1})
	assert.Len(t, log, 1)
}

func TestLossTestTellsChanceFromALimit(t *testing.T) {
	onAfter := func(requests string) bool {
		var test lossTest
		test.start(0)
		for _, r := range requests {
			if r == '.' {
				test.admitted(1)
			} else if !test.refused() {
				break
			}
		}
		return test.on
	}
	assert.False(t, onAfter("x"))
	assert.False(t, onAfter(".xxx"))
	assert.True(t, onAfter("..x.xx...x..xxx.x"))
	assert.False(t, onAfter("........xxxxxxxxx"), "a limit can follow random refusals")
}

func TestPauseBacksOff(t *testing.T) {
	var p pause
	p.begin(epoch, minBackoff)
	probes := 0
	for ; p.probeAt.Before(at(300)); probes++ {
		p.backOff(p.probeAt)
	}
	assert.InDelta(t, 18, probes, 2)
}
