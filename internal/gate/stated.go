package gate

import "time"

const (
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

// statedWait is the latest wait that the provider asked for.
type statedWait struct {
	began, at, until time.Time
	recheckAt        time.Time // when a request may test it
	smallest         int       // the tokens of the smallest request that was told to wait
	// trusted says that a request sent during a long wait was told to wait too.
	// It lasts until such a request is admitted.
	trusted bool
}

// set records the wait that the provider stated for p. A limit on requests applies
// to all of them, whatever their size, so its wait needs no test.
func (s *statedWait) set(now time.Time, p *Pass, wait time.Duration, forAll bool) {
	tokens := p.ticket.Tokens
	if wait <= 0 || wait == vagueWait {
		return
	}
	if !now.Before(s.until) {
		s.began, s.smallest = now, tokens
	}
	s.trusted = s.trusted || wait > longWait && (forAll || p.sent.After(s.at) && p.sent.Before(s.until))
	gap := wait
	if s.trusted {
		gap = min(max(recheckBackoff*now.Sub(s.began), time.Minute), wait)
	} else if wait > longWait {
		gap = recheckGap
	}
	s.at, s.until, s.recheckAt, s.smallest = now, now.Add(wait), now.Add(gap), min(s.smallest, tokens)
}

// admitted lifts the wait, since a request sent at the given time had room. It
// reports whether that was before the wait's end.
func (s *statedWait) admitted(sent time.Time) bool {
	early := sent.Before(s.until)
	*s = statedWait{trusted: s.trusted && !early}
	return early
}

// due is when the wait lets a request of this size go.
func (s *statedWait) due(tokens int) time.Time {
	if tokens < s.smallest/muchSmaller {
		return earliest(s.recheckAt, s.at.Add(recheckGap))
	}
	return s.recheckAt
}

// binding is what remains of the wait for a request of this size. A wait that
// such a request is about to test does not bind it yet.
func (s *statedWait) binding(now time.Time, tokens int) time.Duration {
	if due := s.due(tokens); due.Before(s.until) && due.Sub(now) <= recheckGap {
		return 0
	}
	return max(s.until.Sub(now), 0)
}
