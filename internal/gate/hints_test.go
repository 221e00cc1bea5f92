package gate

import (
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

func TestTightestLimitWins(t *testing.T) {
	for name, tt := range map[string]struct {
		provider, gateway string // requests left
		want              time.Duration
	}{
		"the provider's is exhausted": {"0", "7", time.Second},
		"the gateway's is exhausted":  {"7", "0", time.Minute},
		"both are":                    {"0", "0", time.Minute},
		"neither is":                  {"7", "7", 0},
	} {
		t.Run(name, func(t *testing.T) {
			header := http.Header{
				"X-Ratelimit-Remaining-Requests": {tt.provider}, "X-Ratelimit-Reset-Requests": {"1s"},
				"X-Ratelimit-Remaining": {tt.gateway}, "X-Ratelimit-Reset": {"60"},
			}
			assert.Equal(t, tt.want, readHints(time.Now(), Outcome{Header: header}, 1).reset())
		})
	}
}
