package gate

import (
	"cmp"
	"slices"
	"time"
)

const (
	// The breaker opens on minRun failures in a row from minCalls calls. Where
	// scattered errors are common such a run can be chance, so it takes longRun.
	minRun, longRun = 5, 12
	minCalls        = 3
	maxFailures     = 64

	minProbeGap, maxProbeGap = 250 * time.Millisecond, 30 * time.Second
	// A call younger than newCallAge may probe newCallGap after the last probe,
	// so that a few requests that always fail cannot keep healthy ones out.
	newCallAge, newCallGap = 10 * time.Second, 3 * time.Second
)

// breaker is a circuit breaker. It goes by the order in which requests were
// sent: errors come back sooner than answers, so in the order of arrival a few
// scattered ones would look like a run.
type breaker struct {
	open           bool
	opened, probed time.Time
	runStart       uint64    // the first request of the run that opened it
	lastAnswered   uint64    // the latest request that was answered
	failures       []failure // the latest ones, in the order sent
}

type failure struct {
	seq                uint64
	since, sent, ended time.Time
}

// retries reports whether f can be a later request of the same call. Parallel
// calls of one workflow may begin at the same instant, but their requests overlap.
func (f failure) retries(earlier failure) bool {
	return f.since.Equal(earlier.since) && !f.sent.Before(earlier.ended)
}

// failed records a failure, and opens the breaker if it completes a run.
func (b *breaker) failed(f failure) {
	if b.open {
		return
	}
	i, _ := slices.BinarySearchFunc(b.failures, f, func(a, b failure) int { return cmp.Compare(a.seq, b.seq) })
	all := slices.Insert(b.failures, i, f)
	b.failures = all[max(len(all)-maxFailures, 0):]
	from, to := i, i+1
	for from > 0 && all[from-1].seq+1 == all[from].seq {
		from--
	}
	for to < len(all) && all[to-1].seq+1 == all[to].seq {
		to++
	}
	needed := minRun
	if from > 0 && f.ended.Sub(all[from-1].ended) < time.Minute {
		needed = longRun
	}
	if f.seq > b.lastAnswered && to-from >= needed && countCalls(all[:to], from) >= minCalls {
		b.open, b.opened, b.probed, b.runStart = true, f.ended, f.ended, all[from].seq
	}
}

// countCalls counts the calls whose first failure is at index from or later. A
// call that was already failing while others were answered proves nothing.
func countCalls(failures []failure, from int) (n int) {
	for i := from; i < len(failures); i++ {
		if !slices.ContainsFunc(failures[:i], failures[i].retries) {
			n++
		}
	}
	return n
}

// answered records an answer, and reports whether it closes the breaker. The
// answer to a request from before the outage does not.
func (b *breaker) answered(seq uint64) bool {
	b.lastAnswered = max(b.lastAnswered, seq)
	if !b.open || seq < b.runStart {
		return false
	}
	b.open = false
	return true
}

// probe reports whether a call that began at since may test the provider now.
// It does not wait for the previous probe to end, since that one may hang.
func (b *breaker) probe(now, since time.Time) bool {
	gap := clamp(b.probed.Sub(b.opened)/4, minProbeGap, maxProbeGap)
	if now.Sub(since) < newCallAge {
		gap = min(gap, newCallGap)
	}
	if now.Sub(b.probed) < gap {
		return false
	}
	b.probed = now
	return true
}
