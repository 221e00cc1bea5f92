package workflows

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"go.temporal.io/sdk/temporal"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

// Error is a call that was given up: its failure, why nothing followed, and its
// log. After failover, the failure is the one that a person should act on.
//
// A call returns it inside a Temporal application error whose type is the code,
// so a workflow can return that as it is. [errors.As] finds the Error, and
// [errors.Is] matches its code, [classify.ErrTransient] or
// [classify.ErrPermanent]. Once it has crossed Temporal, use [AsError].
type Error struct {
	classify.Failure
	Stop     policy.Stop
	Attempts []policy.Attempt
	// Targets has each target's last failure, in order, if the call tried more than one.
	Targets []policy.TargetFailure
	// Usage is set if the call was an agent's. It is what the whole agent used.
	Usage policy.UsageByTarget
	// Raw is the last answer after INVALID_OUTPUT, and what came of one that ended in
	// OUTPUT_LIMIT or CONTENT_FILTER, as the provider sent it. Other failures have none.
	Raw json.RawMessage

	// cause is Temporal's own error, if this one came of it.
	cause error
	// stillPending is true if the call's background response may be running yet.
	stillPending bool
}

func (e *Error) Error() string { return fmt.Sprintf("%s (%s)", e.headline(), epilogue{e}) }

// Text returns the text in Raw, which stops where the answer was ended.
func (e *Error) Text() string { return answer.Text(e.Raw) }

// Unwrap returns the failure, and Temporal's error if there is one.
func (e *Error) Unwrap() []error {
	if e.cause == nil {
		return []error{&e.Failure}
	}
	return []error{&e.Failure, e.cause}
}

// AsError finds a call's failure in err, also in the error of a child workflow
// or of a client's Get, where only its serialised form is left.
func AsError(err error) (*Error, bool) {
	if e, ok := errors.AsType[*Error](err); ok {
		return e, true
	}
	for link := err; link != nil; link = errors.Unwrap(link) {
		switch link := link.(type) { //nolint:errorlint // this loop is the walk down the chain
		case *temporal.ApplicationError:
			if code, unknown := classify.ParseCode(link.Type()); unknown == nil {
				if report, ours := reportIn(link.Details); ours {
					return rebuild(report, code, strings.TrimPrefix(link.Message(), link.Type()+": "), err), true
				}
			}
		case *temporal.TerminatedError:
			return rebuild(wire.Report{Stop: policy.Canceled}, classify.Aborted, "the call's workflow was terminated", err), true
		case *temporal.CanceledError:
			report, _ := reportIn(link.Details) // a workflow cancelled outside a call has none
			report.Stop = policy.Canceled
			return rebuild(report, classify.Aborted, canceledMessage, err), true
		}
	}
	return nil, false
}

// reportIn reads an error's details, which may be a user's own. Until an error has
// crossed Temporal, the SDK panics if they are not of the type that is asked for.
func reportIn(details func(...any) error) (report wire.Report, ours bool) {
	defer func() { _ = recover() }()
	if details(&report) != nil || report.Stop == "" && report.Rule == "" && len(report.Attempts) == 0 {
		return wire.Report{}, false
	}
	return report, true
}

const canceledMessage = "the call was canceled"

func rebuild(report wire.Report, code classify.Code, message string, cause error) *Error {
	return &Error{
		Failure: *report.Failure(code, message), Stop: report.Stop, Attempts: report.Attempts, Targets: report.Targets, Usage: report.Usage, Raw: report.Response,
		cause: cause, stillPending: report.StillPending,
	}
}

func (e *Error) headline() string { return string(e.Code) + ": " + e.Message }

func (e *Error) report() wire.Report {
	report := wire.NewReport(&e.Failure, e.Stop, append([]policy.Attempt{}, e.Attempts...))
	report.Response, report.Targets, report.Usage = e.Raw, e.Targets, e.Usage
	return report
}

// forTemporal wraps e, since Temporal reads a type and details only from an
// outermost application error.
func (e *Error) forTemporal() error {
	return temporal.NewApplicationErrorWithOptions(e.headline(), string(e.Code), temporal.ApplicationErrorOptions{
		NonRetryable:   e.Final || !e.Code.Transient(),
		NextRetryDelay: e.Wait,
		Details:        []any{e.report()},
		// Temporal would print a named type as one more error, and call it retryable.
		Cause: struct{ epilogue }{epilogue{e}},
	})
}

// epilogue leads errors.As to the Error without repeating its message. Temporal
// does not follow an Unwrap that returns a list, so it stores only this text.
type epilogue struct{ of *Error }

func (e epilogue) Error() string {
	parts := []string{fmt.Sprintf("%s, after %d attempts", e.of.Stop, len(e.of.Attempts))}
	if len(e.of.Attempts) == 1 {
		parts[0] = strings.TrimSuffix(parts[0], "s")
	}
	for _, t := range e.of.Targets {
		parts = append(parts, fmt.Sprintf("on %s, %s: %s", t.Target, string(t.Code), wire.Clip(t.Message, 120)))
	}
	return strings.Join(parts, "; ")
}

func (e epilogue) Unwrap() []error { return []error{e.of} }

func refuse(code classify.Code, format string, args ...any) error {
	refusal := Error{Failure: *wire.Refused(code, format, args...), Stop: policy.NotRetried}
	refusal.Message = wire.Clip(refusal.Message, 2<<10)
	return refusal.forTemporal()
}

func invalid(format string, args ...any) error {
	return refuse(classify.InvalidRequest, format, args...)
}
