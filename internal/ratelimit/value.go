package ratelimit

import (
	"math"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// MaxWait is the longest wait that is accepted. A longer one is a placeholder or is in the wrong unit.
const MaxWait = 30 * 24 * time.Hour

// Regular expressions, without capture groups, for finding waits in lower-case text.
const (
	// DurationPattern matches durations such as "9m38s" and "2 minutes and 5 seconds".
	DurationPattern = `(?:\d+(?:\.\d+)? ?` + unitPattern + `(?:,? and |,? )?)+`
	// TimePattern matches an ISO 8601 date and time that has a zone.
	TimePattern = `\d{4}-\d\d-\d\d(?:t| | at )\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:z| ?utc| ?[+-]\d\d:?\d\d)`

	unitPattern = `(?:milliseconds?|millis|seconds?|secs?|minutes?|mins?|hours?|hrs?|days?|ms|[smhd]|毫秒|秒钟?|分钟?|个?小时|天)`
)

var (
	wholeDuration = regexp.MustCompile(`^` + DurationPattern + `$`)
	durationPart  = regexp.MustCompile(`(\d+(?:\.\d+)?) ?(` + unitPattern + `)`)
)

// parseCount rejects negative numbers, which some providers use to mean "no limit".
func parseCount(value string) (float64, bool) {
	n, err := strconv.ParseFloat(strings.TrimSpace(value), 64)
	return n, err == nil && n >= 0 && n < 1e15
}

// lowestCount reads a count from a header that may be repeated.
func lowestCount(values []string) (lowest float64, found bool) {
	for _, value := range values {
		if n, ok := parseCount(value); ok && (!found || n < lowest) {
			lowest, found = n, true
		}
	}
	return lowest, found
}

// longestWait reads a wait from a header that may be repeated, or that a proxy has joined into one line.
func longestWait(values []string, unit time.Duration, c clock) (longest time.Duration) {
	for _, value := range values {
		wait := parseWait(strings.TrimSpace(value), unit, c)
		if wait == 0 && strings.Contains(value, ", ") {
			wait = longestWait(strings.Split(value, ", "), unit, c)
		}
		longest = max(longest, wait)
	}
	return longest
}

// parseWait reads a number of units, a Unix time, a duration or a date, to the nearest millisecond.
// It returns 0 for anything else, and for a wait that is in the past or longer than MaxWait.
func parseWait(value string, unit time.Duration, c clock) time.Duration {
	const maxLength = 128
	if value == "" || len(value) > maxLength {
		return 0
	}
	if seconds := toSeconds(value, unit, c); seconds > 0 && seconds <= MaxWait.Seconds() {
		return max(time.Duration(math.Round(seconds*1e3)), 1) * time.Millisecond
	}
	return 0
}

// toSeconds picks a parser by the last character, because a parser that fails allocates an error.
func toSeconds(value string, unit time.Duration, c clock) float64 {
	switch value[len(value)-1] {
	case 'Z':
		if t, err := time.Parse(time.RFC3339, value); err == nil {
			return t.Sub(c.now()).Seconds()
		}
	case 's', 'm', 'h':
		if d, err := time.ParseDuration(value); err == nil {
			return d.Seconds()
		}
	default:
		if n, err := strconv.ParseFloat(value, 64); err == nil {
			return numberToSeconds(n, unit, c)
		}
	}
	if lower := strings.ToLower(value); wholeDuration.MatchString(lower) {
		return durationToSeconds(lower)
	}
	if t, ok := parseTime(value); ok {
		return t.Sub(c.now()).Seconds()
	}
	return 0
}

func numberToSeconds(n float64, unit time.Duration, c clock) float64 {
	const minUnixSeconds, minUnixMillis = 1e9, 1e12 // both in 2001
	switch {
	case n >= minUnixMillis:
		return (n - float64(c.now().UnixMilli())) / 1e3
	case n >= minUnixSeconds && unit == time.Second:
		return n - float64(c.now().UnixMilli())/1e3
	}
	return n * unit.Seconds()
}

func durationToSeconds(duration string) (seconds float64) {
	for _, part := range durationPart.FindAllStringSubmatch(duration, -1) {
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

var toRFC3339 = strings.NewReplacer(" AT ", "T", " UTC", "Z", "UTC", "Z", " +", "+", " -", "-", " ", "T")

// parseTime reads HTTP and ISO 8601 dates. It rejects one without a zone, which could be hours off.
func parseTime(value string) (time.Time, bool) {
	if t, err := http.ParseTime(value); err == nil {
		return t, true
	}
	value = toRFC3339.Replace(strings.ToUpper(value))
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04Z07:00"} {
		if t, err := time.Parse(layout, value); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

// clock gives the time from which dates are measured. Few values need it, so it parses on demand.
type clock struct {
	sourceDates, responseDates []string
	local                      time.Time
}

// now prefers the source's Date, then the response's, so that neither clock skew nor the age of a
// saved response changes a wait. Of several dates it takes the earliest, which gives the longest wait.
func (c clock) now() time.Time {
	for _, dates := range [][]string{c.sourceDates, c.responseDates} {
		var earliest time.Time
		for _, value := range dates {
			if date, err := http.ParseTime(value); err == nil && (earliest.IsZero() || date.Before(earliest)) {
				earliest = date
			}
		}
		if !earliest.IsZero() {
			return earliest
		}
	}
	return c.local
}
