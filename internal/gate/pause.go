package gate

import "time"

const (
	minBackoff, maxBackoff = 750 * time.Millisecond, 30 * time.Second
	// windowSlack allows for a provider that counts a request a little after it left.
	windowSlack = 20 * time.Millisecond
)

// pause holds the calls after a refusal, with exponential backoff, until a probe is admitted.
type pause struct {
	on             bool
	began, probeAt time.Time
	resumed        time.Time // when the run of requests that hit the limit began
}

func (p *pause) begin(now time.Time, length time.Duration) {
	p.on, p.began = true, now
	p.probeAfter(now, length)
}

// backOff doubles the pause after a probe was refused.
func (p *pause) backOff(now time.Time) { p.probeAfter(now, max(now.Sub(p.began), minBackoff)) }

// probeAfter sets the next probe. A window of a second or a minute has room again
// one period after the run that filled it began, so no probe skips that moment.
func (p *pause) probeAfter(now time.Time, gap time.Duration) {
	p.probeAt = now.Add(min(gap, maxBackoff))
	for _, period := range [...]time.Duration{time.Second, time.Minute} {
		if turn := p.resumed.Add(period + windowSlack); turn.After(now) {
			p.probeAt = earliest(p.probeAt, turn)
		}
	}
}

// end lifts the pause, since a request sent at the given time was admitted.
func (p *pause) end(sent time.Time) { *p = pause{resumed: sent} }
