package classify

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Code names a kind of failure. It is an error, so errors.Is(err, classify.RateLimit) works.
type Code string

// Transient codes: the same request can succeed later without anyone changing anything.
const (
	RateLimit     Code = "RATE_LIMIT"
	Server        Code = "SERVER" // overload too
	Timeout       Code = "TIMEOUT"
	Transport     Code = "TRANSPORT"
	EmptyResponse Code = "EMPTY_RESPONSE"
)

// Permanent codes: someone must change the request, the key or the account first.
const (
	Auth                  Code = "AUTH"
	Quota                 Code = "QUOTA"
	ContextWindowExceeded Code = "CONTEXT_WINDOW_EXCEEDED"
	RequestTooLarge       Code = "REQUEST_TOO_LARGE"
	OutputLimit           Code = "OUTPUT_LIMIT"   // the token limit ended the answer before anything usable
	InvalidOutput         Code = "INVALID_OUTPUT" // the answer does not fit the caller's schema or check
	ContentFilter         Code = "CONTENT_FILTER"
	NotFound              Code = "NOT_FOUND"
	InvalidRequest        Code = "INVALID_REQUEST"
)

// Codes that are neither transient nor permanent.
const (
	Unknown Code = "UNKNOWN" // no rule recognised the failure
	Aborted Code = "ABORTED" // the caller cancelled; never retried
)

// ErrTransient and ErrPermanent match, through errors.Is, any [Code] or [Failure] of their class.
var (
	ErrTransient = errors.New("transient failure")
	ErrPermanent = errors.New("permanent failure")
)

var (
	transientCodes = []Code{RateLimit, Server, Timeout, Transport, EmptyResponse}
	permanentCodes = []Code{Auth, Quota, ContextWindowExceeded, RequestTooLarge, OutputLimit, InvalidOutput, ContentFilter, NotFound, InvalidRequest}
)

// Codes returns every code: the transient ones, the permanent ones, then [Unknown] and [Aborted].
func Codes() []Code {
	return slices.Concat(transientCodes, permanentCodes, []Code{Unknown, Aborted})
}

// ParseCode reads a code in any case, ignoring spaces around it.
// MISSING_CREDENTIAL and INVALID_CREDENTIAL are other spellings of AUTH.
func ParseCode(name string) (Code, error) {
	name = strings.TrimSpace(name)
	code := Code(strings.ToUpper(name))
	switch {
	case code == "MISSING_CREDENTIAL", code == "INVALID_CREDENTIAL":
		return Auth, nil
	case slices.Contains(Codes(), code):
		return code, nil
	}
	return "", fmt.Errorf("unknown code %q: want one of %v", name, Codes())
}

// Transient reports whether the same request can succeed later without anyone changing anything.
func (c Code) Transient() bool { return slices.Contains(transientCodes, c) }

// Permanent reports whether the same request will keep failing until a person acts.
func (c Code) Permanent() bool { return slices.Contains(permanentCodes, c) }

// Error returns the code's name.
func (c Code) Error() string { return string(c) }

// Is matches [ErrTransient] or [ErrPermanent], by the code's class.
func (c Code) Is(target error) bool {
	return target == ErrTransient && c.Transient() || target == ErrPermanent && c.Permanent()
}
