package classify

import (
	"regexp"
	"strings"

	"github.com/llmretry/llmretry/internal/ratelimit"
)

const (
	qualifierPattern = `(?:about |around |approximately |at least |another |~)?`
	waitPattern      = `(` + ratelimit.TimePattern + `|` + ratelimit.DurationPattern + `)(?:$|[^a-z])`
)

var (
	waitVerbs = []string{"again", "retry", "wait", "reset", "available", "refresh", "regain", "cool", "back", "renew", "restored", "refill", "replenish", "allowed in", "try in"}
	// waitAfterVerb matches from a verb onwards: "again in 1m3s", "retry after 20 seconds", "retryDelay':
	// '9s".
	waitAfterVerb = regexp.MustCompile(`^(?:again|retry(?:ing|[ _]?delay|[-_]after)?|wait|resets?|available(?: again)?|refresh(?:e[sd])?|regain access|cool(?:ing)? ?down|back(?: ?off)?|renew(?:s|ed)?|restored|refill(?:s|ed)?|replenish(?:e[sd])?|allowed|try)` +
		`(?: (?:your|the|this) request)?(?: (?:in|after|for|at|on))?[\\"':= ]+` + qualifierPattern + waitPattern)
	bareRetryAfter = regexp.MustCompile(`^retry[-_ ](?:after|delay ?\{ ?seconds)[\\"':= ]+(\d+(?:\.\d+)?)(?:$| ?["',;)}]|\.(?:\D|$))`)
	clockDuration  = regexp.MustCompile(`^ in (\d+:\d\d:\d\d)\b`)
	chineseWait    = regexp.MustCompile(`(` + ratelimit.DurationPattern + `)[之以]?后|等待 ?(` + ratelimit.DurationPattern + `)`)
)

var spelledDurations = strings.NewReplacer(
	" a minute", " 1 minute", " one minute", " 1 minute", " an hour", " 1 hour", " one hour", " 1 hour",
	" more second", " second", " more minute", " minute",
)

// waitInMessage returns the text of a wait that the message states, or "" if there is none.
func (e *evidence) waitInMessage() string {
	text := spelledDurations.Replace(withoutConditionalAdvice(e.lower))
	if !strings.ContainsAny(text, "0123456789") {
		return ""
	}
	for _, verb := range waitVerbs {
		if value := captureAt(text, verb, waitAfterVerb); value != "" {
			return value
		}
	}
	if parts := strings.Split(captureAt(text, " in ", clockDuration), ":"); len(parts) == 3 {
		return parts[0] + "h" + parts[1] + "m" + parts[2] + "s"
	}
	if strings.Contains(text, "后") || strings.Contains(text, "等待") {
		if match := chineseWait.FindStringSubmatch(text); match != nil {
			return match[1] + match[2]
		}
	}
	return captureAt(text, "retry", bareRetryAfter)
}

// withoutConditionalAdvice removes advice such as "if you recently fixed this, try again in 15 minutes",
// because that wait applies only to someone who has already fixed the cause.
func withoutConditionalAdvice(message string) string {
	return cutAtAny(message, "if you recently", "if you just", "if you have already", "if you already")
}
