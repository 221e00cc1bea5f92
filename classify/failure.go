package classify

import (
	"errors"
	"fmt"
	"time"
)

// Failure is a classified failure. A wrapped activity may return one of its own; only Code is required.
type Failure struct {
	Code Code
	// Message is the text that fallback keywords search: the provider's message with any nested cause,
	// or the network error, or else the status line. From a [Classifier] it is one line of valid UTF-8,
	// at most 2 KiB long, without any URL's query or userinfo.
	Message string
	// Status is the HTTP status, or 0 when no response arrived.
	Status int
	// Wait is how long the provider asked the caller to wait, or 0 if it did not say.
	Wait time.Duration
	// RequestID is the provider's ID for the request, if it gave one.
	RequestID string
	// Rule is the name of the rule that matched, and Reason explains it in one sentence.
	Rule, Reason string
	// Final means that no policy may retry the call or fail over, as when an answer is too large to keep.
	Final bool
}

// Error returns the code, the status if there is one, and the message.
func (f *Failure) Error() string {
	text := string(f.Code)
	if f.Status != 0 {
		text += fmt.Sprintf(" (HTTP %d)", f.Status)
	}
	if f.Message != "" {
		text += ": " + f.Message
	}
	return text
}

// Is matches the failure's [Code], and [ErrTransient] or [ErrPermanent] by that code's class.
func (f *Failure) Is(target error) bool { return errors.Is(f.Code, target) }
