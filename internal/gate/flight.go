package gate

import (
	"slices"
	"time"
)

const (
	// Until a refusal has been timed, a request counts as admitted after defaultVerdict.
	defaultVerdict, minVerdict, maxVerdict = 100 * time.Millisecond, 4 * time.Millisecond, 5 * time.Second
	// A slow start allows one more pending request for every slowStartRun that are
	// admitted. With a head start it begins at ten, as TCP's does.
	slowStartRun = 10
	headStart    = 9 * slowStartRun
)

// flight keeps count of a gate's requests. An answer can take minutes, but a
// refusal comes quickly. So a request that has outlived the usual refusal counts
// as admitted, and learning does not depend on the model's speed.
type flight struct {
	count    int
	refusals int
	seq      uint64  // the latest request's number
	pending  []*Pass // those not yet known to be admitted or refused, in the order sent

	sent, refused           float64 // the total costs
	refusalTime, answerTime time.Duration
}

func (f *flight) add(p *Pass) {
	f.seq++
	p.seq, p.sentBefore, p.inFlight = f.seq, f.sent, f.count
	p.refusalsBefore = f.refusals
	f.count++
	f.sent += p.cost
	f.pending = append(f.pending, p)
}

// refuse counts p as refused, and returns the cost of all that was admitted before it.
func (f *flight) refuse(now time.Time, p *Pass) (total float64) {
	total = p.sentBefore - f.refused
	// Requests that have been refused since p left took no room at the provider.
	p.inFlight = max(p.inFlight-(f.refusals-p.refusalsBefore), 0)
	f.refused, f.refusals = f.refused+p.cost, f.refusals+1
	f.refusalTime = smooth(f.refusalTime, max(now.Sub(p.sent), 1), 4)
	return total
}

// verdictTime is how long a request must last to count as admitted.
func (f *flight) verdictTime() time.Duration {
	if f.refusalTime == 0 {
		return defaultVerdict
	}
	return min(f.refusalTime*3/2+minVerdict, maxVerdict)
}

// nextVerdict is when the oldest pending request will count as admitted.
func (f *flight) nextVerdict() time.Time {
	if len(f.pending) == 0 {
		return never
	}
	return f.pending[0].sent.Add(f.verdictTime())
}

func (f *flight) isPending(seq uint64) bool {
	return slices.ContainsFunc(f.pending, func(p *Pass) bool { return p.seq == seq })
}

// settle takes p off the pending list, and reports whether it was on it.
func (f *flight) settle(p *Pass) bool {
	i := slices.Index(f.pending, p)
	if i >= 0 {
		f.pending = slices.Delete(f.pending, i, i+1)
	}
	return i >= 0
}

// slowStart reports whether another request may be pending after a run of
// admitted ones. As in TCP, the number grows with each round trip.
func (f *flight) slowStart(run int, confident bool) bool {
	if confident {
		run += headStart
	}
	return len(f.pending) <= run/slowStartRun
}
