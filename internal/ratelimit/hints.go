// Package ratelimit parses what a provider's response says about rate limits: how long to wait, how
// much of each limit remains, and when it resets.
//
// [Hints] searches every header and body field of a failure for a wait. [Tightest] looks up only the
// well-known headers, which is cheap enough to do for every answer. Both read values the same way.
package ratelimit

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"
)

// relayPrefix marks the headers that LiteLLM passes on from its upstream.
const relayPrefix = "llm_provider-"

// Source is what one sender says about limits, keyed by [FieldName]. A response can have several: its
// own headers, the headers that a gateway relays, and each object in its body. They are kept apart so
// that the reset time of one is never paired with the count or the date of another.
type Source map[string][]string

// FieldName returns the name of a header or body field as a key of [Source], and reports whether the
// field can say anything about limits.
func FieldName(name string) (key string, relevant bool) {
	key = strings.TrimPrefix(strings.ToLower(name), relayPrefix)
	return key, key == "date" || key == "estimated_time" || strings.HasPrefix(key, "wait") ||
		strings.Contains(key, "retry") || strings.Contains(key, "reset") || strings.Contains(key, "limit")
}

// Add appends values to a field. It works on a nil Source.
func (s *Source) Add(key string, values ...string) {
	if *s == nil {
		*s = Source{}
	}
	for _, value := range values {
		(*s)[key] = append((*s)[key], strings.TrimSpace(value))
	}
}

// Hints collects the sources of one response. The zero value has none. No result depends on the order
// of sources, fields or values.
type Hints struct {
	sources []Source
	dates   []string // the response's own Date header
}

// ReadHeader returns the hints in a response's headers, whatever the case of their names.
func ReadHeader(header http.Header) Hints {
	var own, relayed Source
	for name, values := range header {
		switch key, relevant := FieldName(name); {
		case !relevant:
		case len(key) < len(name): // it had the relay prefix
			relayed.Add(key, values...)
		default:
			own.Add(key, values...)
		}
	}
	return Hints{sources: []Source{own, relayed}, dates: own["date"]}
}

// Add includes another source, such as an object in the body.
func (h *Hints) Add(s Source) {
	if len(s) > 0 {
		h.sources = append(h.sources, s)
	}
}

func (h Hints) clock(s Source) clock {
	return clock{sourceDates: s["date"], responseDates: h.dates, local: time.Now()}
}

// ParseWait reads a wait that was found elsewhere in the response, such as in its message. The value
// is a number of seconds, a Unix time, a duration or a date. Anything else gives 0.
func (h Hints) ParseWait(value string) time.Duration {
	return parseWait(value, time.Second, h.clock(nil))
}

// waitUnits lists the fields that state a wait, with the unit of a bare number in each.
var waitUnits = map[string]time.Duration{
	"retry-after-ms": time.Millisecond, "x-ms-retry-after-ms": time.Millisecond, "retry_after_ms": time.Millisecond,
	"retryafterms": time.Millisecond, "retry_in_ms": time.Millisecond, "wait_ms": time.Millisecond,

	"retry-after": time.Second, "x-retry-after": time.Second, "x-ratelimit-retry-after": time.Second,
	"retry_after": time.Second, "retryafter": time.Second, "retry_after_seconds": time.Second,
	"retryafterseconds": time.Second, "retry_after_sec": time.Second, "retry_in": time.Second,
	"retry_in_seconds": time.Second, "wait_seconds": time.Second, "wait_time": time.Second,
	"retrydelay": time.Second, "retry_delay": time.Second, "quotaresetdelay": time.Second,
	"resets_in_seconds": time.Second, "reset_seconds": time.Second, "resets_at": time.Second,
	"estimated_time": time.Second,
}

// RetryAfter returns the wait that Retry-After and similar fields ask for, or 0. Each source states a
// minimum, so the longest wins.
func (h Hints) RetryAfter() (wait time.Duration) {
	for _, s := range h.sources {
		wait = max(wait, s.retryAfter(h.clock(s)))
	}
	return wait
}

func (s Source) retryAfter(c clock) time.Duration {
	var precise, coarse time.Duration
	for name, values := range s {
		switch unit := waitUnits[name]; unit {
		case time.Millisecond:
			precise = max(precise, longestWait(values, unit, c))
		case time.Second:
			coarse = max(coarse, longestWait(values, unit, c))
		}
	}
	if precise > 0 && coarse-precise < time.Second {
		return precise // the wait in seconds is shorter, or is the same wait rounded up
	}
	return coarse
}

// UntilReset returns the time until every exhausted limit has reset. If no source says which limits
// are exhausted, it returns the time until each source's earliest reset has passed.
func (h Hints) UntilReset() time.Duration {
	var exhausted, unknown time.Duration
	for _, s := range h.sources {
		latest, earliest := s.resets(h.clock(s))
		exhausted, unknown = max(exhausted, latest), max(unknown, earliest)
	}
	return cmp.Or(exhausted, unknown)
}

// ietfExhausted matches an exhausted limit in the IETF's RateLimit header, as in `"api";r=0;t=30`.
var ietfExhausted = regexp.MustCompile(`\b(?:r|remaining)=0[;,] ?(?:t|reset)=(\d+)`)

// resets returns the latest reset of an exhausted limit, and the earliest of a limit whose state is unknown.
func (s Source) resets(c clock) (exhausted, unknown time.Duration) {
	for _, value := range s["ratelimit"] {
		for _, match := range ietfExhausted.FindAllStringSubmatch(value, -1) {
			exhausted = max(exhausted, parseWait(match[1], time.Second, c))
		}
	}
	for name, values := range s {
		if !strings.Contains(name, "reset") {
			continue
		}
		wait := longestWait(values, time.Second, c)
		state := slices.Concat(s[strings.Replace(name, "reset", "remaining", 1)], s[strings.Replace(name, "reset", "status", 1)])
		switch remaining, ok := lowestCount(state); {
		case ok && remaining == 0, slices.Contains(state, "rejected"):
			exhausted = max(exhausted, wait)
		// A count that only repeats the reset value does not tell the limit's state.
		case wait > 0 && (len(state) == 0 || slices.Contains(values, slices.Min(state))):
			unknown = min(cmp.Or(unknown, wait), wait)
		}
	}
	return exhausted, unknown
}

// AllLimitsZero reports whether limits are stated and every one is zero. A single zero is not enough,
// because some gateways write 0 for what they do not limit.
func (h Hints) AllLimitsZero() (stated bool) {
	for _, s := range h.sources {
		for name, values := range s {
			if !strings.Contains(name, "ratelimit-limit") {
				continue
			}
			for _, value := range values {
				if n, ok := parseCount(value); !ok || n != 0 {
					return false
				}
				stated = true
			}
		}
	}
	return stated
}
