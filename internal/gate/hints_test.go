package gate

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// meterHeaders names the headers of one limit, for TestHeaders.
type meterHeaders struct{ limit, remaining, reset string }

var (
	requestHeaders = []meterHeaders{
		{"X-Ratelimit-Limit-Requests", "X-Ratelimit-Remaining-Requests", "X-Ratelimit-Reset-Requests"},
		{"Anthropic-Ratelimit-Requests-Limit", "Anthropic-Ratelimit-Requests-Remaining", "Anthropic-Ratelimit-Requests-Reset"},
		{"X-Ratelimit-Limit", "X-Ratelimit-Remaining", "X-Ratelimit-Reset"},
	}
	tokenHeaders = []meterHeaders{{"X-Ratelimit-Limit-Tokens", "X-Ratelimit-Remaining-Tokens", "X-Ratelimit-Reset-Tokens"}}
)

func TestTheTightestLimitCounts(t *testing.T) {
	for name, tt := range map[string]struct {
		provider, gateway string // requests left
		refill            float64
	}{
		"the provider's is exhausted": {"0", "7", 60},
		"the gateway's is exhausted":  {"7", "0", 1},
		"both are":                    {"0", "0", 1},
		"neither is":                  {"7", "7", 0},
	} {
		t.Run(name, func(t *testing.T) {
			header := http.Header{
				"X-Ratelimit-Limit-Requests": {"60"}, "X-Ratelimit-Remaining-Requests": {tt.provider}, "X-Ratelimit-Reset-Requests": {"1s"},
				"X-Ratelimit-Limit": {"60"}, "X-Ratelimit-Remaining": {tt.gateway}, "X-Ratelimit-Reset": {"60"},
			}
			assert.InDelta(t, tt.refill, readHints(time.Now(), Feedback{Header: header}, 1).refill, 1e-9)
		})
	}
}

func TestAMessageCanNameTheLimit(t *testing.T) {
	assert.Equal(t, hints{tokens: true}, readHints(epoch, Feedback{Message: "Limit reached on Tokens per min"}, 1))
	assert.Equal(t, hints{concurrency: true}, readHints(epoch, Feedback{Message: "Too many concurrent requests"}, 1))
}

func TestHeaders(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	cases := []struct {
		name             string
		spelling         meterHeaders
		limit, remaining string
		reset            string
		refill           float64
		tokens           bool
	}{
		{"a duration", requestHeaders[0], "600", "0", "1m0s", 10, false},
		{"seconds", requestHeaders[0], "600", "0", "30", 20, false},
		{"tokens", tokenHeaders[0], "6050", "50", "6s", 10, true},
		{"a date", requestHeaders[1], "60", "0", "2030-01-01T00:00:30Z", 2, false},
		{"Unix seconds", requestHeaders[2], "60", "0", fmt.Sprint(now.Unix() + 20), 3, false},
		{"Unix milliseconds", requestHeaders[2], "60", "0", fmt.Sprint(now.UnixMilli() + 10_000), 6, false},
		{"room left", requestHeaders[0], "600", "1", "1m", 0, false},
		{"no limit", requestHeaders[0], "-1", "-1", "0", 0, false},
		{"a reset in the past", requestHeaders[1], "60", "0", "2020-01-01T00:00:00Z", 0, false},
		{"nonsense", requestHeaders[0], "Inf", "NaN", "soon", 0, false},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			header := http.Header{}
			header.Set(c.spelling.limit, c.limit)
			header.Set(c.spelling.remaining, c.remaining)
			header.Set(c.spelling.reset, c.reset)
			h := readHints(now, Feedback{Header: header}, 100)
			assert.InDelta(t, c.refill, h.refill, 1e-9)
			assert.Equal(t, c.tokens, h.tokens)
		})
	}
}
