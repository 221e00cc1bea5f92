package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/attempts"
	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/policy"
)

const statedWait = 2 * time.Second

// scenario is one call of the demo.
type scenario struct {
	name, title string
	provider    *llmtest.Provider
	// check returns a sentence about what was measured, or an error if that is not what the title says.
	check func(observed) (string, error)
}

// observed is how a call ended, and what its provider received.
type observed struct {
	err      error
	attempts []policy.Attempt
	requests []llmtest.Request
}

func newScenarios() []scenario {
	overloaded := llmtest.Fail(http.StatusServiceUnavailable, "Engine overloaded")
	return []scenario{{
		name: "throttled", title: "A rate limit, and the provider says how long to wait", check: waitObeyed,
		provider: llmtest.NewProvider(
			llmtest.Fail(http.StatusTooManyRequests, "Rate limit reached").RetryAfter(statedWait),
			llmtest.Answer("Thanks for waiting."),
		),
	}, {
		name: "locked", title: "A bad key, which no retry can fix", check: stoppedAtOnce,
		provider: llmtest.NewProvider(llmtest.Fail(http.StatusUnauthorized, "Incorrect API key provided")),
	}, {
		name: "down", title: "An outage that outlasts the retry stage", check: rescued,
		provider: llmtest.NewProvider(overloaded, overloaded, overloaded, overloaded, llmtest.Answer("Back again.")),
	}}
}

func waitObeyed(o observed) (string, error) {
	if o.err != nil || len(o.requests) != 2 {
		return "", o.unexpected("an answer to the second request")
	}
	if o.span() < statedWait {
		return "", fmt.Errorf("the retry came after %s, before the stated %s", o.span(), statedWait)
	}
	return fmt.Sprintf("Stated wait obeyed: told %s, the provider saw the retry after %s.", statedWait, o.span().Round(10*time.Millisecond)), nil
}

func stoppedAtOnce(o observed) (string, error) {
	if !errors.Is(o.err, classify.Auth) || len(o.requests) != 1 {
		return "", o.unexpected("AUTH after one request")
	}
	return fmt.Sprintf("Stopped with %s: the provider saw %d request.", classify.Auth, len(o.requests)), nil
}

func rescued(o observed) (string, error) {
	if o.err != nil || len(o.requests) != len(o.attempts) || o.attempts[len(o.attempts)-1].Stage != policy.FallbackStage {
		return "", o.unexpected("an answer in the fallback stage")
	}
	return fmt.Sprintf("Rescued by the fallback stage: the provider saw %d requests in %s.", len(o.requests), attempts.Rounded(o.span())), nil
}

// span is the time from the first request that the provider saw to the last.
func (o observed) span() time.Duration {
	return o.requests[len(o.requests)-1].Time.Sub(o.requests[0].Time)
}

func (o observed) unexpected(want string) error {
	return fmt.Errorf("expected %s, and got %w after %d requests", want, cmp.Or(o.err, errors.New("an answer")), len(o.requests))
}
