package classify

import (
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// rule is one row of a built-in table.
type rule struct {
	name   string
	code   Code
	reason string
	when   condition
}

type condition func(*evidence) bool

// says matches if the message contains one of the phrases. See [phrase] for the notation.
func says(patterns ...string) condition {
	phrases := parsePhrases(patterns)
	return func(e *evidence) bool { return e.messageWords.hasAny(phrases) }
}

// saysOnly matches if the whole message is one of these, as when a server passes on its runtime's error.
func saysOnly(messages ...string) condition {
	return func(e *evidence) bool { return slices.Contains(messages, strings.TrimSuffix(e.lower, ".")) }
}

// endsWith matches if the message ends with one of these, and so names no further cause.
func endsWith(endings ...string) condition {
	return func(e *evidence) bool {
		text := strings.TrimSpace(cutAtAny(e.messageWords.text, "request id "))
		return slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(text, ending) })
	}
}

// codeSays matches if one of the provider's code or type fields contains one of the phrases.
func codeSays(patterns ...string) condition {
	phrases := parsePhrases(patterns)
	return func(e *evidence) bool { return e.codeWords.hasAny(phrases) }
}

// codeIs matches if one of the provider's code or type fields equals one of these, ignoring case.
func codeIs(codes ...string) condition {
	return func(e *evidence) bool {
		return slices.ContainsFunc(e.codes, func(field string) bool {
			return slices.ContainsFunc(codes, func(code string) bool { return len(code) == len(field) && strings.EqualFold(code, field) })
		})
	}
}

// matches applies a regular expression, but only to messages that contain substring, which is faster.
func matches(substring, expression string) condition {
	re := regexp.MustCompile(expression)
	return func(e *evidence) bool { return strings.Contains(e.searched, substring) && re.MatchString(e.searched) }
}

// linksTo matches if a URL in the message contains one of the phrases.
func linksTo(patterns ...string) condition {
	phrases := parsePhrases(patterns)
	return func(e *evidence) bool {
		links := newWords(e.links)
		return links.hasAny(phrases)
	}
}

// mentions matches if the message or a code field contains one of the phrases.
func mentions(patterns ...string) condition { return anyOf(says(patterns...), codeSays(patterns...)) }

// status matches the innermost status, which a gateway may have wrapped in its own.
func status(statuses ...int) condition {
	return func(e *evidence) bool { return slices.Contains(statuses, e.causeStatus) }
}

func statusClass(hundreds int) condition {
	return func(e *evidence) bool { return e.causeStatus/100 == hundreds }
}

func anyOf(conditions ...condition) condition {
	return func(e *evidence) bool {
		return slices.ContainsFunc(conditions, func(c condition) bool { return c(e) })
	}
}

func (c condition) and(other condition) condition {
	return func(e *evidence) bool { return c(e) && other(e) }
}

func (c condition) unless(exceptions ...condition) condition {
	excepted := anyOf(exceptions...)
	return func(e *evidence) bool { return c(e) && !excepted(e) }
}

func noStatus(e *evidence) bool   { return e.causeStatus < http.StatusMultipleChoices }
func statesWait(e *evidence) bool { return e.wait > 0 }
func isWebPage(e *evidence) bool  { return e.webPage }

func isBlank(e *evidence) bool { return e.blank }

// wrapped matches if a gateway has wrapped the upstream's status in a different one.
func wrapped(e *evidence) bool { return e.causeStatus != e.Status }

func inStream(e *evidence) bool {
	return strings.HasPrefix(e.Header.Get("Content-Type"), "text/event-stream")
}

// limitIsZero reads the limit from the error's fields, or from the headers of a 429. Other statuses are
// excluded because every response has those headers.
func limitIsZero(e *evidence) bool {
	return e.zeroLimit || e.causeStatus == http.StatusTooManyRequests && e.wait == 0 && e.hints.AllLimitsZero()
}

var (
	limitNumber     = regexp.MustCompile(`^limit(?: of|:|=)? ?(\d[\d,]*)`)
	requestedNumber = regexp.MustCompile(`^requested[:=]? ?~?(\d[\d,]*)`)
)

// asksMoreThanLimit compares the numbers in "Limit 6000, Requested 9000".
func asksMoreThanLimit(e *evidence) bool {
	number := func(word string, re *regexp.Regexp) int {
		n, _ := strconv.Atoi(strings.ReplaceAll(captureAt(e.lower, word, re), ",", ""))
		return n
	}
	requested := number("requested", requestedNumber)
	if requested == 0 {
		return false
	}
	limit := number("limit", limitNumber)
	return limit > 0 && requested > limit
}

var zeroLimitNumber = regexp.MustCompile(`^limit(?: of| is|:|=)? ?(0)(?:\.0+)?(?:$|[^\d.]|\.(?:\D|$))`)

func saysLimitIsZero(e *evidence) bool { return captureAt(e.lower, "limit", zeroLimitNumber) != "" }

// promptFillsContext recognises servers that subtract the prompt from the context window and then reject
// the negative result.
func promptFillsContext(e *evidence) bool {
	return strings.Contains(e.lower, "tokens must be at least 1, got -")
}

// captureAt tries an anchored expression wherever word occurs, and returns its first capture. That is much
// faster than an unanchored search.
func captureAt(text, word string, anchored *regexp.Regexp) string {
	const reach = 96
	for {
		i := strings.Index(text, word)
		if i < 0 {
			return ""
		}
		if match := anchored.FindStringSubmatch(text[i:min(i+reach, len(text))]); match != nil {
			return match[1]
		}
		text = text[i+len(word):]
	}
}
