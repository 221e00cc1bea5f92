// Package fault gives every error of a command the one shape that --json prints.
package fault

import (
	"encoding/json"
	"errors"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/workflows"
)

// Report is a failed command's JSON.
type Report struct {
	Error struct {
		Code    classify.Code `json:"code"`
		Message string        `json:"message"`
	} `json:"error"`
	Attempts []policy.Attempt `json:"attempts"`
	// Response is what came of an answer that a limit or a filter ended.
	Response json.RawMessage `json:"response,omitempty"`
}

type coded struct {
	error
	code classify.Code
}

func (c coded) Unwrap() error { return c.error }

// WithCode gives err a code and leaves its message alone. It returns nil for nil.
func WithCode(code classify.Code, err error) error {
	if err == nil {
		return nil
	}
	return coded{err, code}
}

// Describe returns the report of err. An error with no code is bad input.
func Describe(err error) Report {
	report := Report{Attempts: []policy.Attempt{}}
	report.Error.Code, report.Error.Message = classify.InvalidRequest, err.Error()
	if failure, ok := errors.AsType[*workflows.Error](err); ok {
		report.Error.Code, report.Error.Message = failure.Code, failure.Message
		report.Attempts, report.Response = append(report.Attempts, failure.Attempts...), failure.Raw
	} else if c, ok := errors.AsType[coded](err); ok {
		report.Error.Code = c.code
	}
	return report
}
