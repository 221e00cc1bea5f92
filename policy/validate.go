package policy

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/llmretry/llmretry/classify"
)

// These bounds keep a policy small, since every run records it.
const (
	maxRetries  = 50
	maxKeywords = 200
	maxTargets  = 8
	maxWordSize = 200
	maxDuration = Duration(30 * 24 * time.Hour)
)

// FieldError is a fault in one key of a policy.
type FieldError struct {
	// Field is the key's full name, such as "retry.max_delay".
	Field   string `json:"field"`
	Message string `json:"message"`
}

// FieldErrors is every fault found in a policy.
type FieldErrors []FieldError

func (e FieldErrors) Error() string {
	faults := make([]string, len(e))
	for i, fault := range e {
		faults[i] = strings.TrimPrefix(fault.Field+": "+fault.Message, ": ")
	}
	return strings.Join(faults, "; ")
}

// Validate returns nil, or [FieldErrors] naming each invalid key.
func (p Policy) Validate() error { return p.faults().orNil() }

func (p Policy) faults() FieldErrors {
	var e FieldErrors
	r, f := p.Retry, p.Fallback

	if !slices.Contains([]Mode{Any, Whitelist, Blacklist}, r.Mode) {
		e.add("retry.mode", "must be any, whitelist or blacklist, not %q", r.Mode)
	}
	e.checkCodes("retry.codes", r.Codes)
	e.checkStage("retry", r.MaxRetries, r.Jitter, r.InitialDelay, r.MaxDelay)
	e.checkRange("retry.multiplier", r.Multiplier, 1, 100)
	if r.RetryAfter != Honor && r.RetryAfter != Cap {
		e.add("retry.retry_after", "must be honor or cap, not %q", r.RetryAfter)
	}
	e.checkDuration("retry.max_retry_after", r.MaxRetryAfter)

	e.checkKeywords("fallback.keywords", f.Keywords)
	e.checkKeywords("fallback.stock_keywords", f.StockKeywords)
	e.checkStage("fallback", f.MaxRetries, f.Jitter, f.InitialDelay, f.MaxDelay)

	e.checkTargets(p.Failover)
	if timeout := p.Outage.Timeout; timeout != nil && *timeout != 0 {
		e.checkDuration("outage.timeout", *timeout)
	}
	e.checkCodes("hold.codes", p.Hold.Codes)
	e.checkDuration("hold.timeout", p.Hold.Timeout)
	e.checkDuration("timeouts.request", p.Timeouts.Request)
	e.checkDuration("timeouts.idle", p.Timeouts.Idle)
	if p.Timeouts.Call != 0 {
		e.checkDuration("timeouts.call", p.Timeouts.Call)
	}
	if silence := p.Timeouts.Heartbeat.Std(); silence != 0 && (silence < time.Second || silence > time.Hour) {
		e.add("timeouts.heartbeat", "must be from 1s to 1h")
	}
	return e
}

func (e *FieldErrors) checkStage(section string, retries int, jitter float64, initial, most Duration) {
	e.checkRange(section+".max_retries", float64(retries), 0, maxRetries)
	e.checkRange(section+".jitter", jitter, 0, 1)
	e.checkDuration(section+".initial_delay", initial)
	e.checkDuration(section+".max_delay", most)
	if most > 0 && most < initial {
		e.add(section+".max_delay", "must be at least initial_delay (%s)", initial)
	}
}

func (e *FieldErrors) checkRange(field string, value, least, most float64) {
	if inRange := value >= least && value <= most; !inRange { // NaN is in no range
		e.add(field, "must be from %g to %g", least, most)
	}
}

func (e *FieldErrors) checkDuration(field string, d Duration) {
	if d.Std() < time.Millisecond || d > maxDuration {
		e.add(field, "must be from 1ms to %s", maxDuration)
	}
}

func (e *FieldErrors) checkCodes(field string, codes Codes) {
	known := classify.Codes()
	for _, code := range codes {
		if !slices.Contains(known, code) {
			e.add(field, "unknown code %q", string(code))
		}
	}
}

func (e *FieldErrors) checkKeywords(field string, keywords []string) {
	if len(keywords) > maxKeywords {
		e.add(field, "must have at most %d keywords", maxKeywords)
	}
	if slices.ContainsFunc(keywords, func(k string) bool { return strings.TrimSpace(k) == "" || len(k) > maxWordSize }) {
		e.add(field, "each keyword must be 1 to %d bytes long", maxWordSize)
	}
}

func (e *FieldErrors) checkTargets(targets []Target) {
	if len(targets) > maxTargets {
		e.add("failover", "must have at most %d targets", maxTargets)
	}
	for i, t := range targets {
		if t == (Target{}) || len(t.String()) > maxWordSize {
			e.add(fmt.Sprintf("failover[%d]", i), "must name a provider, a model or both, in at most %d bytes", maxWordSize)
		}
	}
}

func (e *FieldErrors) add(field, format string, args ...any) {
	*e = append(*e, FieldError{Field: field, Message: fmt.Sprintf(format, args...)})
}

func (e FieldErrors) orNil() error {
	if len(e) == 0 {
		return nil
	}
	return e
}
