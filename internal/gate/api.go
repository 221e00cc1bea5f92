// Package gate paces the requests that one worker sends to one model of one
// provider. A gate stays out of the way until the provider pushes back.
//
// It has four parts. The queue says which call goes next, the rate says when,
// the cap bounds the requests in flight, and the breaker turns calls away while
// the provider is down.
package gate

import (
	"net/http"
	"time"
)

// Key names a gate.
type Key struct{ Provider, Model string }

// Limits are the limits known in advance. Zero means unknown.
type Limits struct{ RequestsPerMinute, TokensPerMinute, MaxConcurrent int }

// Ticket describes a call that wants to send a request.
type Ticket struct {
	// Limits are the target's configured limits. The latest ticket's apply.
	Limits Limits
	// Tokens estimates the request's size.
	Tokens int
	// Since is when the call began. It sets the call's place among those of the
	// same priority and fairness key, and tells a retry from another call.
	Since time.Time
	// Priority is Temporal's PriorityKey. Lower goes first, and 0 means 3.
	Priority int
	// FairnessKey names a group of calls. The groups of one priority share its
	// turns in proportion to their FairnessWeight, where 0 means 1.
	FairnessKey    string
	FairnessWeight float64
	// Patience is how long the call waits before it is deferred, unless it is
	// among the calls that the gate expects to serve within a minute.
	Patience time.Duration
	// MaxStatedWait defers the call as soon as more than this remains of a
	// stated wait. With zero, any stated wait defers it.
	MaxStatedWait time.Duration
	// Probe marks an operator's "retry now", which passes at once. If it is
	// answered, a shut gate or an open breaker lets calls through again.
	Probe bool
	// AvoidOutage defers the call while the breaker is open, unless it is due as
	// a probe. Without it, the breaker does not apply to the call.
	AvoidOutage bool
}

// Deferred is the error that sends a call away without a request. The caller
// chooses how long to stay away, and comes back with the same Since.
type Deferred struct {
	// StatedWait is what remains of the provider's stated wait, if any.
	StatedWait time.Duration
	// Outage says that the open breaker is the cause.
	Outage bool
	// Spare is what Set.Spare returned at that moment.
	Spare int
}

func (*Deferred) Error() string { return "deferred by the gate" }

// Kind is what a request's end says about the provider.
type Kind int

// The kinds of feedback.
const (
	Neutral   Kind = iota // a permanent failure or a cancellation
	Success               // an answer
	Throttled             // a rate limit
	Down                  // a server error, a timeout or a network fault
)

// Feedback is how a request ended.
type Feedback struct {
	Kind Kind
	// Wait is the provider's stated wait, already capped by policy; 0 if none.
	Wait time.Duration
	// Header holds the response's headers, if there was a response.
	Header http.Header
	// Tokens is what the request really used; 0 if unknown.
	Tokens int
	// Message is the provider's text on a throttle.
	Message string
}

// Mode sums up what a gate is doing.
type Mode string

// The modes of a gate.
const (
	Open   Mode = "open"   // every call passes at once
	Paced  Mode = "paced"  // calls pass at a limited rate or concurrency
	Shut   Mode = "shut"   // calls wait out the provider's stated pause
	Outage Mode = "outage" // a few probes pass, and the others wait or fail over
)

// State is a snapshot of one gate.
type State struct {
	Provider string `json:"provider"`
	Model    string `json:"model"`
	Mode     Mode   `json:"mode"`
	// Rate is in requests a second; 0 is unlimited.
	Rate float64 `json:"rate_per_second"`
	// MaxConcurrent caps InFlight; 0 is unlimited.
	MaxConcurrent int       `json:"max_concurrent"`
	Waiting       int       `json:"waiting"`
	InFlight      int       `json:"in_flight"`
	ShutUntil     time.Time `json:"shut_until,omitzero"`
}
