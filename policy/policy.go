// Package policy says when a failed call is tried again, as plain data.
// A Policy is what the config file has, what the console
// edits and what a workflow records in its history; it has no URL or key.
package policy

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/llmretry/llmretry/classify"
)

// Policy governs every stage of a call. Start from [Default]: the zero value
// is not valid.
type Policy struct {
	// Enabled false ignores Retry and Fallback: calls get the default retry
	// stage and no fallback stage.
	Enabled  bool     `json:"enabled"`
	Retry    Retry    `json:"retry"`
	Fallback Fallback `json:"fallback"`
	// Failover lists the targets to try, in order, after the request's own.
	Failover []Target   `json:"failover"`
	Outage   OutageWait `json:"outage"`
	Hold     Hold       `json:"hold"`
	Timeouts Timeouts   `json:"timeouts"`
	Output   Output     `json:"output"`
}

// Retry is the first stage: the activity's own Temporal retry policy.
type Retry struct {
	Mode Mode `json:"mode"`
	// Codes is the list that Mode refers to, so set the two together. Nil means
	// the transient codes in a whitelist and the permanent ones in a blacklist.
	Codes Codes `json:"codes"`
	// MaxRetries is 0 to 50; 0 is one attempt.
	MaxRetries   int      `json:"max_retries"`
	InitialDelay Duration `json:"initial_delay"`
	MaxDelay     Duration `json:"max_delay"`
	Multiplier   float64  `json:"multiplier"`
	// Jitter is 0 to 1: a delay is multiplied by a uniform factor in 1±Jitter.
	Jitter float64 `json:"jitter"`
	// RetryAfter and MaxRetryAfter govern stated waits in both stages. A wait
	// past MaxRetryAfter gives the target up.
	RetryAfter    RetryAfter `json:"retry_after"`
	MaxRetryAfter Duration   `json:"max_retry_after"`
}

// Mode selects the codes that the retry stage retries.
type Mode string

// The modes. None of them retries ABORTED.
const (
	Any       Mode = "any"
	Whitelist Mode = "whitelist"
	Blacklist Mode = "blacklist"
)

// RetryAfter says what to do with a wait that the provider states.
type RetryAfter string

const (
	// Honor waits at least as long as the provider says.
	Honor RetryAfter = "honor"
	// Cap never waits longer than the stage's MaxDelay.
	Cap RetryAfter = "cap"
)

// Fallback is the second stage: more retries, on durable timers with doubling
// delays, for as long as each failure's message contains a keyword.
type Fallback struct {
	Enabled bool `json:"enabled"`
	// Keywords fire on any failure but ABORTED, so they overrule the classifier.
	Keywords []string `json:"keywords"`
	// StockKeywords fire only on UNKNOWN and on codes that the retry stage retries.
	StockKeywords []string `json:"stock_keywords"`
	CaseSensitive bool     `json:"case_sensitive"`
	// MaxRetries is 0 to 50; 0 turns the stage off.
	MaxRetries   int      `json:"max_retries"`
	InitialDelay Duration `json:"initial_delay"`
	MaxDelay     Duration `json:"max_delay"`
	Jitter       float64  `json:"jitter"`
}

// OutageWait keeps asking, less and less often, the targets that refuse a call at no cost.
type OutageWait struct {
	// Timeout is how long that lasts, and zero turns it off. Nil is an hour, unless the
	// policy allows fewer retries than the default one, and then it is zero.
	Timeout *Duration `json:"timeout"`
}

// Hold parks a call that would fail, until a person resumes or cancels it.
type Hold struct {
	// Codes are the failures to hold on. None, the default, turns holding off.
	Codes Codes `json:"codes"`
	// Timeout is how long a hold lasts before the call fails after all.
	Timeout Duration `json:"timeout"`
}

// Timeouts bound the parts of a call.
type Timeouts struct {
	// Request bounds one request, to the end of its answer.
	Request Duration `json:"request"`
	// Idle bounds the silence within a stream.
	Idle Duration `json:"idle"`
	// Call bounds a whole call, across every stage. Zero is no bound.
	Call Duration `json:"call"`
	// Heartbeat is how long a silent worker is trusted. Zero is the default.
	Heartbeat Duration `json:"heartbeat"`
}

// Output is about the answers to requests that ask for JSON.
type Output struct {
	// Check asks again for an answer that does not parse, or breaks the request's schema.
	Check bool `json:"check"`
}

// Default returns the policy that applies when nothing is configured.
func Default() Policy {
	return Policy{
		Enabled: true,
		Retry: Retry{
			Mode:          Whitelist,
			Codes:         Whitelist.defaultCodes(),
			MaxRetries:    5,
			InitialDelay:  Duration(500 * time.Millisecond),
			MaxDelay:      Duration(10 * time.Second),
			Multiplier:    2,
			Jitter:        0.1,
			RetryAfter:    Honor,
			MaxRetryAfter: Duration(time.Hour),
		},
		Fallback: Fallback{
			Enabled:  true,
			Keywords: []string{},
			StockKeywords: []string{
				"rate limit", "too many requests", "overloaded", "capacity", "busy", "try again",
				"temporarily", "unavailable", "bad gateway", "server error", "server had an error", "internal error",
				"upstream", "timeout", "timed out", "connection", "network", "unexpected eof",
				"empty response", "稍后", "繁忙",
			},
			MaxRetries:   3,
			InitialDelay: Duration(2 * time.Second),
			MaxDelay:     Duration(30 * time.Second),
			Jitter:       0.1,
		},
		Failover: []Target{},
		Hold:     Hold{Codes: Codes{}, Timeout: Duration(24 * time.Hour)},
		Timeouts: Timeouts{Request: Duration(10 * time.Minute), Idle: Duration(5 * time.Minute), Heartbeat: Duration(time.Minute)},
		Output:   Output{Check: true},
	}
}

// Clone returns a copy that shares no memory with p.
func (p Policy) Clone() Policy {
	p.Retry.Codes = slices.Clone(p.Retry.Codes)
	p.Fallback.Keywords = slices.Clone(p.Fallback.Keywords)
	p.Fallback.StockKeywords = slices.Clone(p.Fallback.StockKeywords)
	p.Failover = slices.Clone(p.Failover)
	p.Hold.Codes = slices.Clone(p.Hold.Codes)
	if p.Outage.Timeout != nil {
		p.Outage.Timeout = new(*p.Outage.Timeout)
	}
	return p
}

// MarshalJSON spells every list out, so that the JSON is a complete patch.
func (p Policy) MarshalJSON() ([]byte, error) {
	if p.Retry.Codes == nil {
		p.Retry.Codes = p.Retry.Mode.defaultCodes()
	}
	p.Fallback.Keywords, p.Fallback.StockKeywords = orEmpty(p.Fallback.Keywords), orEmpty(p.Fallback.StockKeywords)
	p.Failover, p.Hold.Codes = orEmpty(p.Failover), orEmpty(p.Hold.Codes)
	type fields Policy
	return json.Marshal(fields(p))
}

func orEmpty[List ~[]Item, Item any](list List) List { return append(List{}, list...) }

// With returns a copy of p as edit leaves it, validated. An edit that changes
// the mode and not the codes gets the new mode's default codes.
func (p Policy) With(edit func(*Policy)) (Policy, error) {
	edited := p.Clone()
	edit(&edited)
	if edited.Retry.Mode != p.Retry.Mode && slices.Equal(edited.Retry.Codes, p.Retry.Codes) {
		edited.Retry.Codes = edited.Retry.Mode.defaultCodes()
	}
	return edited, edited.Validate()
}

func (m Mode) defaultCodes() Codes {
	listed := classify.Code.Transient
	if m == Blacklist {
		listed = classify.Code.Permanent
	}
	codes := slices.DeleteFunc(classify.Codes(), func(c classify.Code) bool { return !listed(c) })
	slices.Sort(codes)
	return codes
}
