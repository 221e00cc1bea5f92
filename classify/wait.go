package classify

import (
	"cmp"
	"math"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// maxWait is the longest wait believed. Longer ones are placeholders or mistaken units.
const maxWait = 30 * 24 * time.Hour

// statedWait returns the longest wait that anyone asked for outright, in a header, a field or the
// message. Each is a floor, so only the longest satisfies them all.
func (e *evidence) statedWait() time.Duration {
	wait := parseWait(e.spokenWait(), time.Second, e.clock(e.headers))
	for _, party := range e.parties {
		wait = max(wait, party.statedWait(e.clock(party)))
	}
	return wait
}

// waitUnits names the headers and fields that state a wait, and what a bare number in each counts.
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

func (h hints) statedWait(now clock) time.Duration {
	var exact, coarse time.Duration
	for name, values := range h {
		switch unit := waitUnits[name]; unit {
		case time.Millisecond:
			exact = max(exact, longestWait(values, unit, now))
		case time.Second:
			coarse = max(coarse, longestWait(values, unit, now))
		}
	}
	if exact > 0 && coarse-exact < time.Second {
		return exact // the seconds are shorter, or the same wait rounded up
	}
	return coarse
}

// longestWait reads a repeated header, whose values a proxy may have joined into one line.
func longestWait(values []string, unit time.Duration, now clock) (longest time.Duration) {
	for _, value := range values {
		wait := parseWait(value, unit, now)
		if wait == 0 && strings.Contains(value, ", ") {
			wait = longestWait(strings.Split(value, ", "), unit, now)
		}
		longest = max(longest, wait)
	}
	return longest
}

// ietfLimit reads an exhausted limit from the RateLimit header, as in `"api";r=0;t=30`.
var ietfLimit = regexp.MustCompile(`\b(?:r|remaining)=0[;,] ?(?:t|reset)=(\d+)`)

// resetWait returns the time until every exhausted limit has reset. Where nobody says which are
// exhausted, it returns the time until each party's first reset has come.
func (e *evidence) resetWait() time.Duration {
	var exhausted, unsure time.Duration
	for _, party := range e.parties {
		last, first := party.resets(e.clock(party))
		exhausted, unsure = max(exhausted, last), max(unsure, first)
	}
	return cmp.Or(exhausted, unsure)
}

// resets returns the last reset of an exhausted limit, and the first of a limit whose state is not given.
func (h hints) resets(now clock) (exhausted, unsure time.Duration) {
	for _, value := range h["ratelimit"] {
		for _, match := range ietfLimit.FindAllStringSubmatch(value, -1) {
			exhausted = max(exhausted, parseWait(match[1], time.Second, now))
		}
	}
	for name, values := range h {
		if !strings.Contains(name, "reset") {
			continue
		}
		wait := longestWait(values, time.Second, now)
		left := slices.Concat(h[strings.Replace(name, "reset", "remaining", 1)], h[strings.Replace(name, "reset", "status", 1)])
		switch {
		case slices.Contains(left, "0"), slices.Contains(left, "rejected"):
			exhausted = max(exhausted, wait)
		case wait > 0 && (len(left) == 0 || slices.Contains(values, slices.Min(left))):
			unsure = min(cmp.Or(unsure, wait), wait)
		}
	}
	return exhausted, unsure
}

const (
	unitPattern     = `(?:milliseconds?|millis|seconds?|secs?|minutes?|mins?|hours?|hrs?|days?|ms|[smhd]|毫秒|秒钟?|分钟?|个?小时|天)`
	spanPattern     = `(?:\d+(?:\.\d+)? ?` + unitPattern + `(?:,? and |,? )?)+`
	instantPattern  = `\d{4}-\d\d-\d\d(?:t| | at )\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:z| ?utc| ?[+-]\d\d:?\d\d)`
	hedgePattern    = `(?:about |around |approximately |at least |another |~)?`
	spokenWaitValue = `(` + instantPattern + `|` + spanPattern + `)(?:$|[^a-z])`
)

var (
	waitVerbs = []string{"again", "retry", "wait", "reset", "available", "refresh", "regain", "cool", "back", "renew", "restored", "refill", "replenish", "allowed in", "try in"}
	// waitAfterVerb reads on from a verb: "again in 1m3s", "retry after 20 seconds", "retryDelay': '9s".
	waitAfterVerb = regexp.MustCompile(`^(?:again|retry(?:ing|[ _]?delay|[-_]after)?|wait|resets?|available(?: again)?|refresh(?:e[sd])?|regain access|cool(?:ing)? ?down|back(?: ?off)?|renew(?:s|ed)?|restored|refill(?:s|ed)?|replenish(?:e[sd])?|allowed|try)` +
		`(?: (?:your|the|this) request)?(?: (?:in|after|for|at|on))?[\\"':= ]+` + hedgePattern + spokenWaitValue)
	bareRetryAfter = regexp.MustCompile(`^retry[-_ ](?:after|delay ?\{ ?seconds)[\\"':= ]+(\d+(?:\.\d+)?)(?:$| ?["',;)}]|\.(?:\D|$))`)
	clockSpan      = regexp.MustCompile(`^ in (\d+:\d\d:\d\d)\b`)
	chineseWait    = regexp.MustCompile(`(` + spanPattern + `)[之以]?后|等待 ?(` + spanPattern + `)`)
	spanPart       = regexp.MustCompile(`(\d+(?:\.\d+)?) ?(` + unitPattern + `)`)
	wholeSpan      = regexp.MustCompile(`^` + spanPattern + `$`)
)

var spelledSpans = strings.NewReplacer(
	" a minute", " 1 minute", " one minute", " 1 minute", " an hour", " 1 hour", " one hour", " 1 hour",
	" more second", " second", " more minute", " minute",
)

// spokenWait returns the words of a wait in the message, or "" if it has none.
func (e *evidence) spokenWait() string {
	text := spelledSpans.Replace(withoutProviso(e.lower))
	if !strings.ContainsAny(text, "0123456789") {
		return ""
	}
	for _, verb := range waitVerbs {
		if value := captureAt(text, verb, waitAfterVerb); value != "" {
			return value
		}
	}
	if parts := strings.Split(captureAt(text, " in ", clockSpan), ":"); len(parts) == 3 {
		return parts[0] + "h" + parts[1] + "m" + parts[2] + "s"
	}
	if strings.Contains(text, "后") || strings.Contains(text, "等待") {
		if match := chineseWait.FindStringSubmatch(text); match != nil {
			return match[1] + match[2]
		}
	}
	return captureAt(text, "retry", bareRetryAfter)
}

// withoutProviso drops advice such as "if you recently fixed this, try again in 15 minutes", which
// is a wait only for someone who has already acted.
func withoutProviso(message string) string {
	return cutAtAny(message, "if you recently", "if you just", "if you have already", "if you already")
}

// parseWait reads a count of units, an epoch time, a span such as "9m38s", or a date.
// It returns 0 for anything else, and for waits that are negative, past or beyond belief.
func parseWait(value string, unit time.Duration, now clock) time.Duration {
	if value == "" || len(value) > maxLabel {
		return 0
	}
	var seconds float64
	if n, err := strconv.ParseFloat(value, 64); err == nil {
		seconds = numberToSeconds(n, unit, now)
	} else if span := strings.ToLower(value); wholeSpan.MatchString(span) {
		seconds = spanToSeconds(span)
	} else if instant, ok := parseInstant(value); ok {
		seconds = instant.Sub(now()).Seconds()
	}
	if seconds > 0 && seconds <= maxWait.Seconds() {
		return max(time.Duration(math.Round(seconds*1e3)), 1) * time.Millisecond
	}
	return 0
}

func numberToSeconds(n float64, unit time.Duration, now clock) float64 {
	const epochSeconds, epochMillis = 1e9, 1e12 // both in 2001
	switch {
	case n >= epochMillis:
		return (n - float64(now().UnixMilli())) / 1e3
	case n >= epochSeconds && unit == time.Second:
		return n - float64(now().UnixMilli())/1e3
	}
	return n * unit.Seconds()
}

func spanToSeconds(span string) (seconds float64) {
	for _, part := range spanPart.FindAllStringSubmatch(span, -1) {
		n, _ := strconv.ParseFloat(part[1], 64)
		seconds += n * unitOf(part[2]).Seconds()
	}
	return seconds
}

func unitOf(name string) time.Duration {
	switch {
	case name == "ms", name == "毫秒", strings.HasPrefix(name, "milli"):
		return time.Millisecond
	case name[0] == 'm', strings.HasPrefix(name, "分"):
		return time.Minute
	case name[0] == 'h', strings.HasSuffix(name, "小时"):
		return time.Hour
	case name[0] == 'd', name == "天":
		return 24 * time.Hour
	}
	return time.Second
}

var instantSpelling = strings.NewReplacer(" AT ", "T", " UTC", "Z", "UTC", "Z", " +", "+", " -", "-", " ", "T")

// parseInstant reads HTTP and ISO 8601 dates. One without a zone could be hours out, so it is refused.
func parseInstant(value string) (time.Time, bool) {
	if instant, err := http.ParseTime(value); err == nil {
		return instant, true
	}
	value = instantSpelling.Replace(strings.ToUpper(value))
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04Z07:00"} {
		if instant, err := time.Parse(layout, value); err == nil {
			return instant, true
		}
	}
	return time.Time{}, false
}

// clock tells the time from which dates are measured. Few waits need it, so it is read on demand.
type clock func() time.Time

// clock prefers the party's own date, and then the response's, so that a skewed clock or a saved
// response gives the same wait.
func (e *evidence) clock(party hints) clock {
	return func() time.Time {
		for _, h := range []hints{party, e.headers} {
			if date, ok := h.date(); ok {
				return date
			}
		}
		return time.Now()
	}
}
