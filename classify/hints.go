package classify

import (
	"net/http"
	"strings"
	"time"
)

// hints holds what one party says about limits and waits, under lower-case names such as "retry-after".
// A response may speak for several: its own headers, those that a gateway relays, and each object in
// its body. They are kept apart so that one's reset time is never paired with another's count or clock.
//
// Names and values come in no fixed order, so readers must combine them with max, min, any or all.
type hints map[string][]string

// relayPrefix marks the headers that LiteLLM passes on from its upstream.
const relayPrefix = "llm_provider-"

// headerHints parts a response's own headers from relayed ones.
func headerHints(header http.Header) (own, relayed hints) {
	for name, values := range header {
		party := &own
		name, isRelayed := strings.CutPrefix(strings.ToLower(name), relayPrefix)
		if isRelayed {
			party = &relayed
		}
		if isHint(name) {
			party.add(name, values...)
		}
	}
	return own, relayed
}

func isHint(name string) bool {
	return name == "date" || strings.Contains(name, "retry") || strings.Contains(name, "reset") ||
		strings.Contains(name, "limit") || strings.HasPrefix(name, "wait") || name == "estimated_time"
}

func (h *hints) add(name string, values ...string) {
	if *h == nil {
		*h = hints{}
	}
	for _, value := range values {
		(*h)[name] = append((*h)[name], strings.TrimSpace(value))
	}
}

// date is the party's clock. Of several it is the earliest, which gives the longest wait.
func (h hints) date() (earliest time.Time, ok bool) {
	for _, value := range h["date"] {
		if date, err := http.ParseTime(value); err == nil && (!ok || date.Before(earliest)) {
			earliest, ok = date, true
		}
	}
	return earliest, ok
}
