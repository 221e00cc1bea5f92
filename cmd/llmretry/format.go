package main

import (
	"fmt"
	"time"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/starter"
)

// attemptResult returns an attempt's code, status and message, or "OK".
func attemptResult(a policy.Attempt) string {
	if a.Code == "" {
		return "OK"
	}
	return (&classify.Failure{Code: a.Code, Status: a.Status, Message: a.Message}).Error()
}

func roundUp(d, unit time.Duration) time.Duration { return (d + unit - 1).Truncate(unit) }

// timeLeft counts down a call's wait in whole seconds, and is "" if it has none.
func timeLeft(call starter.Call) string {
	left := time.Until(call.Until)
	if call.State == starter.Running || left <= 0 {
		return ""
	}
	return policy.Duration(roundUp(left, time.Second)).String()
}

// resumesElsewhere is true if a call is held on the failure of a target other than its own.
func resumesElsewhere(call starter.Call) bool {
	return call.ResumesOn != call.Target && call.ResumesOn != policy.Target{}
}

// describeCall says what a call is doing. The countdown comes early, since a narrow
// terminal cuts the line short.
func describeCall(call starter.Call) string {
	left, text := timeLeft(call), call.Position()
	switch {
	case call.State == starter.Held && left != "":
		text = "held for up to " + left
	case call.State == starter.Running:
		text += " under way"
	case call.State == starter.Queued && left != "":
		text += " queued at the gate, which it asks again in " + left
	case call.State == starter.Queued:
		text += " queued at the gate"
	case call.Stage == policy.OutageStage && call.Until.IsZero():
		text += " once the target is back"
	case left != "":
		text += " in " + left
	default:
		text += " is due"
	}
	if call.Cause != nil {
		text += ", after " + string(call.Cause.Code)
	}
	if resumesElsewhere(call) {
		text += fmt.Sprintf(" on %s; it resumes on %s", call.Target, call.ResumesOn)
	}
	if call.Keyword != "" {
		text += fmt.Sprintf(" (keyword %q)", call.Keyword)
	}
	return text
}
