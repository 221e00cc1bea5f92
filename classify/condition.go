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

// says holds when the message has one of the phrases; see [phrase] for how they are written.
func says(patterns ...string) condition {
	phrases := parsePhrases(patterns)
	return func(e *evidence) bool { return e.wording.hasAny(phrases) }
}

// saysOnly holds when the whole message is one of these, as when a server passes on its runtime's error.
func saysOnly(messages ...string) condition {
	return func(e *evidence) bool { return slices.Contains(messages, strings.TrimSuffix(e.lower, ".")) }
}

// endsWith holds when these are the message's last words, so that it names no further cause.
func endsWith(endings ...string) condition {
	return func(e *evidence) bool {
		text := strings.TrimSpace(cutAtAny(e.wording.text, "request id "))
		return slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(text, ending) })
	}
}

// labelled holds when one of the provider's code or type fields has one of the phrases.
func labelled(patterns ...string) condition {
	phrases := parsePhrases(patterns)
	return func(e *evidence) bool { return e.labels.hasAny(phrases) }
}

// coded holds when one of the provider's code or type fields is exactly one of these, in any case.
func coded(codes ...string) condition {
	return func(e *evidence) bool {
		return slices.ContainsFunc(e.codes, func(field string) bool {
			return slices.ContainsFunc(codes, func(code string) bool { return len(code) == len(field) && strings.EqualFold(code, field) })
		})
	}
}

// matches holds when the expression matches a message that has the anchor, which spares most the search.
func matches(anchor, expression string) condition {
	re := regexp.MustCompile(expression)
	return func(e *evidence) bool { return strings.Contains(e.searched, anchor) && re.MatchString(e.searched) }
}

// linksTo holds when a URL in the message has one of the phrases.
func linksTo(patterns ...string) condition {
	phrases := parsePhrases(patterns)
	return func(e *evidence) bool {
		links := newWords(e.links)
		return links.hasAny(phrases)
	}
}

// mentions looks in both the message and the fields.
func mentions(patterns ...string) condition { return anyOf(says(patterns...), labelled(patterns...)) }

// status looks at the innermost status, which a gateway may have wrapped in another.
func status(statuses ...int) condition {
	return func(e *evidence) bool { return slices.Contains(statuses, e.cause) }
}

func statusClass(hundreds int) condition {
	return func(e *evidence) bool { return e.cause/100 == hundreds }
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

func noStatus(e *evidence) bool   { return e.cause < http.StatusMultipleChoices }
func statesWait(e *evidence) bool { return e.wait > 0 }
func isWebPage(e *evidence) bool  { return e.webPage }

func isBlank(e *evidence) bool { return e.blank }

// wrapped holds when a gateway has put a status of its own around the cause.
func wrapped(e *evidence) bool { return e.cause != e.Status }

func inStream(e *evidence) bool {
	return strings.HasPrefix(e.Header.Get("Content-Type"), "text/event-stream")
}

// limitIsZero reads the limit from the error's fields or, since they ride on every response, from
// the headers of a 429 alone.
func limitIsZero(e *evidence) bool {
	return e.zeroLimit || e.cause == http.StatusTooManyRequests && e.wait == 0 && e.hints.AllLimitsZero()
}

var (
	limitFigure     = regexp.MustCompile(`^limit(?: of|:|=)? ?(\d[\d,]*)`)
	requestedFigure = regexp.MustCompile(`^requested[:=]? ?~?(\d[\d,]*)`)
)

// asksMoreThanLimit compares the figures in "Limit 6000, Requested 9000".
func asksMoreThanLimit(e *evidence) bool {
	figure := func(word string, re *regexp.Regexp) int {
		n, _ := strconv.Atoi(strings.ReplaceAll(captureAt(e.lower, word, re), ",", ""))
		return n
	}
	requested := figure("requested", requestedFigure)
	if requested == 0 {
		return false
	}
	limit := figure("limit", limitFigure)
	return limit > 0 && requested > limit
}

var zeroFigure = regexp.MustCompile(`^limit(?: of| is|:|=)? ?(0)(?:\.0+)?(?:$|[^\d.]|\.(?:\D|$))`)

func saysLimitIsZero(e *evidence) bool { return captureAt(e.lower, "limit", zeroFigure) != "" }

// leavesNoRoom recognises servers that subtract the prompt from the window and reject the result.
func leavesNoRoom(e *evidence) bool {
	return strings.Contains(e.lower, "tokens must be at least 1, got -")
}

// captureAt tries an anchored expression wherever word occurs, and returns its first capture.
// That is far quicker than letting the expression search.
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
