package ratelimit

import (
	"net/http"
	"time"
)

// Limit is the state of one rate limit. The zero value means that the response does not state it.
type Limit struct {
	Stated bool
	// Size is how many requests or tokens the limit allows, or 0 if only Remaining is given.
	Size, Remaining float64
	// Reset is the time until the whole limit is available again, or 0 if unknown.
	Reset time.Duration
}

// Below reports whether the limit is stated and less than n of it remains.
func (l Limit) Below(n float64) bool { return l.Stated && l.Remaining < n }

// Tightest returns the request limit and the token limit that have the least remaining. A gateway may
// state its own limits beside the provider's, and a request must pass both.
//
// The header's names must be canonical, as net/http makes them. Reset times are measured from now
// only if the response has no Date.
func Tightest(header http.Header, now time.Time) (requests, tokens Limit) {
	return tightest(header, requestHeaders, now), tightest(header, tokenHeaders, now)
}

// limitHeaders names the headers that describe one limit.
type limitHeaders struct{ size, remaining, reset, date string }

var (
	requestHeaders = ownAndRelayed(
		limitHeaders{"X-Ratelimit-Limit-Requests", "X-Ratelimit-Remaining-Requests", "X-Ratelimit-Reset-Requests", "Date"},
		limitHeaders{"Anthropic-Ratelimit-Requests-Limit", "Anthropic-Ratelimit-Requests-Remaining", "Anthropic-Ratelimit-Requests-Reset", "Date"},
		limitHeaders{"X-Ratelimit-Limit", "X-Ratelimit-Remaining", "X-Ratelimit-Reset", "Date"},
	)
	tokenHeaders = ownAndRelayed(
		limitHeaders{"X-Ratelimit-Limit-Tokens", "X-Ratelimit-Remaining-Tokens", "X-Ratelimit-Reset-Tokens", "Date"},
		limitHeaders{"Anthropic-Ratelimit-Tokens-Limit", "Anthropic-Ratelimit-Tokens-Remaining", "Anthropic-Ratelimit-Tokens-Reset", "Date"},
	)
)

// ownAndRelayed adds the relayed form of each name ahead of time, so that a lookup allocates nothing.
func ownAndRelayed(own ...limitHeaders) (all []limitHeaders) {
	relayed := func(name string) string { return http.CanonicalHeaderKey(relayPrefix + name) }
	for _, h := range own {
		all = append(all, h, limitHeaders{relayed(h.size), relayed(h.remaining), relayed(h.reset), relayed(h.date)})
	}
	return all
}

func tightest(header http.Header, candidates []limitHeaders, now time.Time) (found Limit) {
	for _, names := range candidates {
		remaining, ok := lowestCount(header[names.remaining])
		if !ok {
			continue
		}
		size, _ := lowestCount(header[names.size])
		reset := longestWait(header[names.reset], time.Second, clock{sourceDates: header[names.date], responseDates: header["Date"], local: now})
		if !found.Stated || remaining < found.Remaining || remaining == found.Remaining && reset > found.Reset {
			found = Limit{Stated: true, Size: size, Remaining: remaining, Reset: reset}
		}
	}
	return found
}
