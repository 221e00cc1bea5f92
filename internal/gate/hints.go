package gate

import (
	"regexp"
	"time"

	"github.com/llmretry/llmretry/internal/ratelimit"
)

var (
	aboutTokens      = regexp.MustCompile(`(?i)tokens|token rate|token limit|tpm`)
	aboutConcurrency = regexp.MustCompile(`(?i)concurren|parallel|simultaneous|并发`)
)

// hints are what a refusal says about the limit that was hit.
type hints struct {
	exhausted           bool // the headers show a limit with no room for the request
	tokens, concurrency bool // what the limit counts, if that is said
	// refill is the requests a second at which the exhausted limit frees up, or 0.
	// A limit's period is never stated, so only its time to reset can tell.
	refill float64
}

func readHints(now time.Time, f Feedback, tokens int) hints {
	limit, tokenLimit := ratelimit.Tightest(f.Header, now)
	h, size := hints{exhausted: true}, 1.0
	if !limit.Below(size) {
		limit, size, h.tokens = tokenLimit, float64(max(tokens, 1)), true
	}
	if !limit.Below(size) {
		return hints{tokens: aboutTokens.MatchString(f.Message), concurrency: aboutConcurrency.MatchString(f.Message)}
	}
	if limit.Reset > 0 {
		h.refill = max(limit.Size-limit.Remaining, 0) / size / limit.Reset.Seconds()
	}
	return h
}
