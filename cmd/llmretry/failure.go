package main

import (
	"encoding/json"
	"errors"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/cmd/llmretry/internal/backend"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/workflows"
)

// failureJSON is what --json prints for a failed command.
type failureJSON struct {
	Error struct {
		Code    classify.Code `json:"code"`
		Message string        `json:"message"`
	} `json:"error"`
	Attempts []policy.Attempt `json:"attempts"`
	// Targets has each target's last failure, after failover.
	Targets []policy.TargetFailure `json:"targets,omitempty"`
	// Response is what came of an answer that a limit or a filter ended, or one that the disk had no room for.
	Response json.RawMessage `json:"response,omitempty"`
}

// describeFailure takes an error that has no code for bad input.
func describeFailure(err error) failureJSON {
	report := failureJSON{Attempts: []policy.Attempt{}}
	report.Error.Code, report.Error.Message = classify.InvalidRequest, err.Error()
	if failure, ok := errors.AsType[*workflows.Error](err); ok {
		report.Error.Code, report.Error.Message = failure.Code, failure.Message
		report.Targets = failure.Targets
		report.Attempts, report.Response = append(report.Attempts, failure.Attempts...), failure.Raw
	} else if c, ok := errors.AsType[backend.CodedError](err); ok {
		report.Error.Code = c.Code
	}
	if unstored, ok := errors.AsType[unstoredError](err); ok {
		report.Response = unstored.answer
	}
	return report
}
