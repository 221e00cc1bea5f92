package gate

import (
	"regexp"
	"time"

	"github.com/llmretry/llmretry/internal/ratelimit"
)

var aboutConcurrency = regexp.MustCompile(`(?i)concurren|parallel|simultaneous|并发`)

// limitKind is the kind of limit that a refusal says was hit.
type limitKind int

const (
	unnamed limitKind = iota
	onRequests
	onTokens
	onConcurrency
)

// limitNamed reads the headers and the message of the refusal of a request of this size.
func limitNamed(now time.Time, f Feedback, size int) limitKind {
	switch requests, tokens := ratelimit.Tightest(f.Header, now); {
	case requests.Below(1):
		return onRequests
	case tokens.Below(float64(max(size, 1))):
		return onTokens
	case aboutConcurrency.MatchString(f.Message):
		return onConcurrency
	}
	return unnamed
}
