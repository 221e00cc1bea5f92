package gate

import (
	"net/http"
	"strconv"
	"strings"
	"time"
)

// meter is what a response's headers say of one limit.
type meter struct {
	present          bool
	limit, remaining float64
	reset            time.Duration // until the whole limit is free again
}

// hints are what a response says about the provider's limits.
type hints struct {
	requests, tokens meter
	size             float64 // the request's tokens
	message          string  // in lower case
}

func readHints(now time.Time, o Outcome, tokens int) hints {
	h := hints{size: float64(max(tokens, 1)), message: strings.ToLower(o.Message)}
	if len(o.Header) > 0 {
		h.requests = readMeter(now, o.Header, requestHeaders)
		h.tokens = readMeter(now, o.Header, tokenHeaders)
	}
	return h
}

// binding returns the limit that has no room for another such request, if there
// is one, and the request's size in its unit.
func (h hints) binding() (m meter, size float64) {
	switch {
	case h.requests.below(1):
		return h.requests, 1
	case h.tokens.below(h.size):
		return h.tokens, h.size
	}
	return meter{}, 1
}

func (h hints) exhausted() bool {
	m, _ := h.binding()
	return m.present
}

// aboutTokens reports whether the limit that was hit counts tokens.
func (h hints) aboutTokens() bool {
	if h.exhausted() {
		return !h.requests.below(1)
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
	if m.reset <= 0 {
		return 0
	}
	return max(m.limit-m.remaining, 0) / size / m.reset.Seconds()
}

// reset is the time until the exhausted limit is wholly free; 0 if unknown.
func (h hints) reset() time.Duration {
	m, _ := h.binding()
	return m.reset
}

// roomy reports whether every stated limit is at least half unused.
func (h hints) roomy() bool {
	return (h.requests.limit > 0 || h.tokens.limit > 0) &&
		!h.requests.below(h.requests.limit/2) && !h.tokens.below(h.tokens.limit/2)
}

func (m meter) below(n float64) bool { return m.present && m.remaining < n }

type meterHeaders struct{ limit, remaining, reset string }

// The names are in canonical form, so that looking one up allocates nothing.
var (
	requestHeaders = []meterHeaders{
		{"X-Ratelimit-Limit-Requests", "X-Ratelimit-Remaining-Requests", "X-Ratelimit-Reset-Requests"},
		{"Anthropic-Ratelimit-Requests-Limit", "Anthropic-Ratelimit-Requests-Remaining", "Anthropic-Ratelimit-Requests-Reset"},
		{"X-Ratelimit-Limit", "X-Ratelimit-Remaining", "X-Ratelimit-Reset"},
	}
	tokenHeaders = []meterHeaders{
		{"X-Ratelimit-Limit-Tokens", "X-Ratelimit-Remaining-Tokens", "X-Ratelimit-Reset-Tokens"},
		{"Anthropic-Ratelimit-Tokens-Limit", "Anthropic-Ratelimit-Tokens-Remaining", "Anthropic-Ratelimit-Tokens-Reset"},
	}
)

// readMeter returns the tightest limit that any spelling states, since a gateway
// may add its own beside the provider's and a request must pass both.
func readMeter(now time.Time, header http.Header, spellings []meterHeaders) (tightest meter) {
	for _, names := range spellings {
		remaining, ok := readNumber(header.Get(names.remaining))
		if !ok {
			continue
		}
		limit, _ := readNumber(header.Get(names.limit))
		m := meter{present: true, limit: limit, remaining: remaining, reset: readReset(now, header.Get(names.reset))}
		if !tightest.present || m.tighterThan(tightest) {
			tightest = m
		}
	}
	return tightest
}

func (m meter) tighterThan(other meter) bool {
	return m.remaining < other.remaining || m.remaining == other.remaining && m.reset > other.reset
}

// readNumber rejects the negative numbers with which some providers say "no limit".
func readNumber(s string) (float64, bool) {
	if s == "" {
		return 0, false
	}
	if n, err := strconv.ParseFloat(strings.TrimSpace(s), 64); err == nil && n >= 0 && n < 1e15 {
		return n, true
	}
	return 0, false
}

// readReset reads "6m0s", seconds, a Unix time in seconds or milliseconds, or
// an RFC 3339 time. Anything else gives 0.
func readReset(now time.Time, s string) time.Duration {
	if d, err := time.ParseDuration(s); err == nil {
		return d
	}
	if t, err := time.Parse(time.RFC3339, s); err == nil {
		return t.Sub(now)
	}
	n, _ := readNumber(s)
	switch {
	case n > 1e11:
		return time.UnixMilli(int64(n)).Sub(now)
	case n > 1e8:
		return time.UnixMilli(int64(n * 1000)).Sub(now)
	}
	return seconds(n)
}
