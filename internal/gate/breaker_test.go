package gate

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// play sends one request a second. A letter is a failure of the call of that name, and a dot is an answer.
func (b *breaker) play(requests string) {
	for i, call := range requests {
		if seq := uint64(i + 1); call == '.' {
			b.answered(seq)
		} else {
			b.failed(failure{seq: seq, since: at(-float64(call)), sent: at(float64(i)), ended: at(float64(i) + 0.1)})
		}
	}
}

func TestBreakerOpens(t *testing.T) {
	for name, tt := range map[string]struct {
		requests string
		open     bool
	}{
		"on a run from several calls":           {"..abcab", true},
		"not on one call":                       {"aaaaaaaaaaaaaaaaaaaa", false},
		"not on two":                            {"abababababababababab", false},
		"not on scattered errors":               {"ab.cde.f.ghij.k", false},
		"not on a short run among them":         {"a.b.cdefghi", false},
		"on a long run among them":              {"a.b.cdefghijklmn", true},
		"not on calls that failed among others": {"abc.abcabcabcabcabcabc", false},
	} {
		t.Run(name, func(t *testing.T) {
			var b breaker
			b.play(tt.requests)
			assert.Equal(t, tt.open, b.open)
		})
	}
}

func TestBreakerGoesByTheOrderOfSending(t *testing.T) {
	var b breaker
	fail := func(seqs ...uint64) {
		for _, seq := range seqs {
			// The calls began at one instant, as those of one workflow task do.
			b.failed(failure{seq: seq, since: epoch, sent: epoch, ended: at(1)})
		}
	}
	fail(10, 8, 6, 4, 2)
	assert.False(t, b.open, "the requests between them are still in flight")
	fail(3, 5)
	assert.True(t, b.open)
	assert.False(t, b.answered(1), "that request is from before the outage")
	assert.True(t, b.answered(11))
}

func TestBreakerProbesLessAndLess(t *testing.T) {
	probes := func(age time.Duration) (n int, gap time.Duration) {
		b := breaker{open: true, opened: epoch, probed: epoch}
		for now := epoch; now.Before(at(600)); now = now.Add(50 * ms) {
			if last := b.probed; b.probe(now, now.Add(-age)) {
				n, gap = n+1, now.Sub(last)
			}
		}
		return n, gap
	}
	n, gap := probes(time.Minute)
	assert.InDelta(t, 40, n, 3)
	assert.Equal(t, maxProbeGap, gap)
	_, gap = probes(0)
	assert.Equal(t, newCallGap, gap)
}
