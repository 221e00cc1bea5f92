package ratelimit_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/llmretry/llmretry/internal/ratelimit"
)

const date, hourLater = "Tue, 01 Jan 2030 00:00:00 GMT", "Tue, 01 Jan 2030 01:00:00 GMT"

var now = time.Unix(1893456000, 0) // the same time as date

// header takes names and values in turn.
func header(pairs ...string) http.Header {
	h := http.Header{}
	for i := 0; i < len(pairs); i += 2 {
		h.Add(pairs[i], pairs[i+1])
	}
	return h
}

// assertReset checks that both entry points find the same reset time for an exhausted request limit.
func assertReset(t *testing.T, want time.Duration, h http.Header) {
	t.Helper()
	requests, _ := ratelimit.Tightest(h, now.Add(-24*time.Hour)) // the local clock is wrong
	assert.Equal(t, want, requests.Reset, "Tightest")
	assert.Equal(t, want, ratelimit.ReadHeader(h).UntilReset(), "UntilReset")
}

func TestResetFormats(t *testing.T) {
	for value, want := range map[string]time.Duration{
		"30": 30 * time.Second, " 0.25 ": 250 * time.Millisecond, "1, 60": time.Minute,
		"6m0s": 6 * time.Minute, "83ms": 83 * time.Millisecond, "500µs": time.Millisecond, "1d2h": 26 * time.Hour,
		"2 Minutes and 5 seconds": 125 * time.Second, "30秒": 30 * time.Second,
		"1893456020": 20 * time.Second, "1893456010500": 10500 * time.Millisecond,
		"2030-01-01T00:00:30Z": 30 * time.Second, "2030-01-01T08:00:30+08:00": 30 * time.Second,
		"2030-01-01T00:01Z": time.Minute, "2030-01-01 00:00:45 UTC": 45 * time.Second, hourLater: time.Hour,
		"720h": ratelimit.MaxWait,

		"": 0, "soon": 0, "NaN": 0, "1e999": 0, "-1": 0, "-5s": 0, "721h": 0,
		"2020-01-01T00:00:00Z": 0, "2030-01-01 08:00:00": 0,
	} {
		t.Run(value, func(t *testing.T) {
			assertReset(t, want, header("Date", date, "X-Ratelimit-Remaining", "0", "X-Ratelimit-Reset", value))
		})
	}
}

func TestResetOfSeveralSources(t *testing.T) {
	const (
		remaining, reset               = "x-ratelimit-remaining", "x-ratelimit-reset"
		relayedRemaining, relayedReset = "llm_provider-" + remaining, "llm_provider-" + reset
		minuteLater                    = "2030-01-01T00:01:00Z"
	)
	for name, h := range map[string]http.Header{
		"the relayed limit is exhausted": header(remaining, "9", reset, "600", relayedRemaining, "0", relayedReset, "60"),
		"the own limit is exhausted":     header(remaining, "0", reset, "60", relayedRemaining, "9", relayedReset, "600"),
		"both are exhausted":             header(remaining, "0", reset, "1", relayedRemaining, "0", relayedReset, "60"),
		"repeated headers":               header(remaining, "9", remaining, "0", reset, "1", reset, "60"),
		"a count with a fraction":        header(remaining, "0.0", reset, "60"),

		"a relayed reset uses the relayed date": header("Date", hourLater, "llm_provider-date", date, relayedRemaining, "0", relayedReset, minuteLater),
		"or else the response's date":           header("Date", date, relayedRemaining, "0", relayedReset, minuteLater),
		"an own reset ignores the relayed date": header("Date", date, "llm_provider-date", hourLater, remaining, "0", reset, minuteLater),
		"the earliest of two dates":             header("Date", hourLater, "Date", date, remaining, "0", reset, minuteLater),
	} {
		t.Run(name, func(t *testing.T) { assertReset(t, time.Minute, h) })
	}
}

var (
	openAI = header("Date", date,
		"x-ratelimit-limit-requests", "600", "x-ratelimit-remaining-requests", "599", "x-ratelimit-reset-requests", "100ms",
		"x-ratelimit-limit-tokens", "9000", "x-ratelimit-remaining-tokens", "50", "x-ratelimit-reset-tokens", "6m0s")
	anthropic = header("Date", date,
		"anthropic-ratelimit-requests-limit", "60", "anthropic-ratelimit-requests-remaining", "7",
		"anthropic-ratelimit-requests-reset", "2030-01-01T00:00:30Z", "anthropic-ratelimit-tokens-remaining", "100")
)

func TestTightest(t *testing.T) {
	limit := func(size, remaining float64, reset time.Duration) ratelimit.Limit {
		return ratelimit.Limit{Stated: true, Size: size, Remaining: remaining, Reset: reset}
	}
	for name, tt := range map[string]struct {
		header           http.Header
		requests, tokens ratelimit.Limit
	}{
		"OpenAI":    {openAI, limit(600, 599, 100*time.Millisecond), limit(9000, 50, 6*time.Minute)},
		"Anthropic": {anthropic, limit(60, 7, 30*time.Second), limit(0, 100, 0)},
		"no Date":   {header: header("x-ratelimit-remaining", "1", "x-ratelimit-reset", "1893456020"), requests: limit(0, 1, 20*time.Second)},
		"a gateway's lower limit": {
			header:   header("x-ratelimit-remaining-requests", "9", "x-ratelimit-limit", "5", "x-ratelimit-remaining", "2"),
			requests: limit(5, 2, 0),
		},
		"no headers":   {},
		"no limit":     {header: header("x-ratelimit-limit", "-1", "x-ratelimit-remaining", "-1")},
		"no count":     {header: header("x-ratelimit-limit", "60", "x-ratelimit-reset", "60")},
		"not a number": {header: header("x-ratelimit-remaining", "NaN", "x-ratelimit-remaining-tokens", "Inf")},
	} {
		t.Run(name, func(t *testing.T) {
			requests, tokens := ratelimit.Tightest(tt.header, now)
			assert.Equal(t, tt.requests, requests)
			assert.Equal(t, tt.tokens, tokens)
		})
	}
}

func TestTightestDoesNotAllocate(t *testing.T) {
	for _, h := range []http.Header{openAI, anthropic} {
		assert.Zero(t, testing.AllocsPerRun(10, func() { ratelimit.Tightest(h, now) }))
	}
}

func TestUntilResetWithoutCounts(t *testing.T) {
	for name, tt := range map[string]struct {
		header http.Header
		want   time.Duration
	}{
		"the earliest of one source": {header("x-ratelimit-reset-requests", "1s", "x-ratelimit-reset-tokens", "1m"), time.Second},
		"the latest of two sources":  {header("x-ratelimit-reset", "1", "llm_provider-x-ratelimit-reset", "60"), time.Minute},
		"a rejected status":          {header("ratelimit-unified-status", "rejected", "ratelimit-unified-reset", "60"), time.Minute},
		"an allowed status":          {header("ratelimit-unified-status", "allowed", "ratelimit-unified-reset", "60"), 0},
		"the IETF header":            {header("RateLimit", `"burst";r=0;t=1, "steady";r=0;t=60, "daily";r=5;t=900`), time.Minute},
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, tt.want, ratelimit.ReadHeader(tt.header).UntilReset()) })
	}
}

func TestRetryAfter(t *testing.T) {
	for name, tt := range map[string]struct {
		header http.Header
		want   time.Duration
	}{
		"none":                 {openAI, 0},
		"a date":               {header("Date", date, "Retry-After", hourLater), time.Hour},
		"a lower-case name":    {http.Header{"retry-after": {"7"}}, 7 * time.Second},
		"seconds rounded up":   {header("Retry-After", "2", "Retry-After-Ms", "1200"), 1200 * time.Millisecond},
		"fewer milliseconds":   {header("Retry-After", "60", "Retry-After-Ms", "500"), time.Minute},
		"a longer relayed one": {header("Retry-After", "1", "llm_provider-retry-after", "60"), time.Minute},
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, tt.want, ratelimit.ReadHeader(tt.header).RetryAfter()) })
	}
}

func TestBodyIsMeasuredFromTheResponsesDate(t *testing.T) {
	key, relevant := ratelimit.FieldName("Resets_At")
	assert.True(t, relevant)
	var object ratelimit.Source
	object.Add(key, "1893456060")
	hints := ratelimit.ReadHeader(header("Date", date))
	hints.Add(object)

	assert.Equal(t, time.Minute, hints.RetryAfter())
	assert.Equal(t, time.Hour, hints.ParseWait(hourLater))
}

func TestAllLimitsZero(t *testing.T) {
	allZero := func(pairs ...string) bool { return ratelimit.ReadHeader(header(pairs...)).AllLimitsZero() }
	assert.True(t, allZero("x-ratelimit-limit-requests", "0", "x-ratelimit-limit-tokens", "0"))
	assert.False(t, allZero("x-ratelimit-limit", "0", "llm_provider-x-ratelimit-limit", "50"))
	assert.False(t, allZero("x-ratelimit-limit", "unlimited"))
	assert.False(t, allZero())
}
