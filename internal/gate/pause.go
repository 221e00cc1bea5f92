package gate

import "time"

const (
	// Each probe of a pause waits for backoff times the pause's age, within these bounds.
	backoff                = 0.6
	minBackoff, maxBackoff = 300 * time.Millisecond, 30 * time.Second

	// vagueWait is the least that Retry-After can say. It often stands for a few
	// milliseconds, so it holds only the call that was refused.
	vagueWait = time.Second
	// A stated wait above longWait may be meant for one oversized request, so it is
	// tested after recheckGap. Once that fails, tests are at least a minute apart.
	longWait, recheckGap = 5 * time.Second, time.Second
	recheckBackoff       = 3
	// A request this many times smaller than all that were told to wait gets a test of its own.
	muchSmaller = 4
)

// pause holds the calls after a refusal, with exponential backoff, until a probe is admitted.
type pause struct {
	on             bool
	began, probeAt time.Time
	failedProbes   int

	statedAt, until time.Time // the latest stated wait
	recheckAt       time.Time // when a request may test it
	smallest        int       // the tokens of the smallest request that was told to wait
	// trusted says that a request sent during a long stated wait was told to wait
	// too. It lasts until such a request is admitted.
	trusted bool
}

func (p *pause) begin(now time.Time, length time.Duration) {
	p.on, p.began, p.probeAt, p.failedProbes = true, now, now.Add(min(length, maxBackoff)), 0
}

func (p *pause) backOff(now time.Time) {
	p.probeAt = latest(p.probeAt, now.Add(clamp(seconds(backoff*now.Sub(p.began).Seconds()), minBackoff, maxBackoff)))
}

// state records the wait that the provider stated for a request.
func (p *pause) state(now, sent time.Time, wait time.Duration, tokens int) {
	if wait <= 0 || wait == vagueWait {
		return
	}
	if !now.Before(p.until) {
		p.smallest = tokens
	}
	p.trusted = p.trusted || wait > longWait && sent.After(p.statedAt) && sent.Before(p.until)
	p.statedAt, p.until, p.recheckAt, p.smallest = now, now.Add(wait), now.Add(wait), min(p.smallest, tokens)
	if wait > longWait {
		gap := recheckGap
		if p.trusted {
			gap = min(max(recheckBackoff*now.Sub(p.began), time.Minute), wait)
		}
		p.recheckAt = now.Add(gap)
		p.probeAt = earliest(p.probeAt, p.recheckAt)
	}
}

// statedDue is when the stated wait lets a request of this size go.
func (p *pause) statedDue(tokens int) time.Time {
	if tokens < p.smallest/muchSmaller {
		return earliest(p.recheckAt, p.statedAt.Add(recheckGap))
	}
	return p.recheckAt
}

func (p *pause) remaining(now time.Time) time.Duration { return max(p.until.Sub(now), 0) }

// binding is what remains of the stated wait for a request of this size. A wait
// that such a request is about to test does not bind it yet.
func (p *pause) binding(now time.Time, tokens int) time.Duration {
	if due := p.statedDue(tokens); due.Before(p.until) && due.Sub(now) <= recheckGap {
		return 0
	}
	return p.remaining(now)
}

// end lifts the pause, since a request sent at the given time was admitted.
func (p *pause) end(sent time.Time) { *p = pause{trusted: p.trusted && !sent.Before(p.until)} }
