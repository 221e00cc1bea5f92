package gate

import (
	"slices"
	"time"
)

// Until a refusal has been timed, a request counts as admitted after defaultVerdict.
const defaultVerdict, minVerdict, maxVerdict = 100 * time.Millisecond, 4 * time.Millisecond, 5 * time.Second

// flight keeps count of a gate's requests. An answer can take minutes, but a
// refusal comes quickly. So a request that has outlived the usual refusal counts
// as admitted, and learning does not depend on the model's speed.
type flight struct {
	count   int
	seq     uint64  // the latest request's number
	pending []*Pass // those not yet known to be admitted or refused, in the order sent

	refusalTime, answerTime time.Duration
}

func (f *flight) add(p *Pass) {
	f.seq++
	f.count++
	p.seq, p.inFlight, f.pending = f.seq, f.count, append(f.pending, p)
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

// settle takes p off the pending list, and reports whether it was on it.
func (f *flight) settle(p *Pass) bool {
	i := slices.Index(f.pending, p)
	if i >= 0 {
		f.pending = slices.Delete(f.pending, i, i+1)
	}
	return i >= 0
}
