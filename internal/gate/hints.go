package gate

import (
	"strings"
	"time"

	"github.com/llmretry/llmretry/internal/ratelimit"
)

// hints are what a response says about the provider's limits.
type hints struct {
	requests, tokens ratelimit.Limit
	size             float64 // the request's tokens
	message          string  // in lower case
}

func readHints(now time.Time, f Feedback, tokens int) hints {
	h := hints{size: float64(max(tokens, 1)), message: strings.ToLower(f.Message)}
	h.requests, h.tokens = ratelimit.Tightest(f.Header, now)
	return h
}

// binding returns the limit that has no room for another such request, if there
// is one, and the request's size in its unit.
func (h hints) binding() (m ratelimit.Limit, size float64) {
	switch {
	case h.requests.Below(1):
		return h.requests, 1
	case h.tokens.Below(h.size):
		return h.tokens, h.size
	}
	return ratelimit.Limit{}, 1
}

func (h hints) exhausted() bool {
	m, _ := h.binding()
	return m.Stated
}

// aboutTokens reports whether the limit that was hit counts tokens.
func (h hints) aboutTokens() bool {
	if h.exhausted() {
		return !h.requests.Below(1)
	}
	return h.mentions("tokens", "token rate", "token limit", "tpm")
}

// aboutConcurrency reports whether the limit that was hit counts requests in flight.
func (h hints) aboutConcurrency() bool {
	return h.mentions("concurren", "parallel", "simultaneous", "并发")
}

func (h hints) mentions(words ...string) bool {
	for _, word := range words {
		if strings.Contains(h.message, word) {
			return true
		}
	}
	return false
}

// refill is the rate, in requests a second, at which the exhausted limit frees
// up; 0 if unknown. The limit's own period is never stated and may be a day, so
// only the time to reset can tell.
func (h hints) refill() float64 {
	m, size := h.binding()
	if m.Reset <= 0 {
		return 0
	}
	return max(m.Size-m.Remaining, 0) / size / m.Reset.Seconds()
}

// reset is the time until the exhausted limit is wholly free; 0 if unknown.
func (h hints) reset() time.Duration {
	m, _ := h.binding()
	return m.Reset
}

// roomy reports whether every stated limit is at least half unused.
func (h hints) roomy() bool {
	return (h.requests.Size > 0 || h.tokens.Size > 0) &&
		!h.requests.Below(h.requests.Size/2) && !h.tokens.Below(h.tokens.Size/2)
}
