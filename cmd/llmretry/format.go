package main

import (
	"fmt"
	"time"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/starter"
)

// attemptName names an attempt as a waiting call is named, such as "retry 2".
func attemptName(a policy.Attempt) string {
	switch {
	case a.Stage == policy.FallbackStage:
		return fmt.Sprintf("fallback retry %d", a.Number)
	case a.Stage == policy.OutageStage:
		return fmt.Sprintf("outage retry %d", a.Number)
	case a.Number == 1:
		return "first attempt"
	default:
		return fmt.Sprintf("retry %d", a.Number-1)
	}
}

// attemptResult returns an attempt's code, status and message, or "OK".
func attemptResult(a policy.Attempt) string {
	if a.Code == "" {
		return "OK"
	}
	return (&classify.Failure{Code: a.Code, Status: a.Status, Message: a.Message}).Error()
}

// nextStep says what was decided after an attempt, if anything.
func nextStep(a policy.Attempt) string {
	if a.Wait > 0 {
		return fmt.Sprintf("wait %s (%s)", rounded(a.Wait.Std()), a.Why)
	}
	return a.Why
}

// rounded formats a duration with no more digits than a person wants.
func rounded(d time.Duration) string {
	unit := time.Second
	switch {
	case d < time.Second:
		unit = time.Millisecond
	case d < 10*time.Second:
		unit = 100 * time.Millisecond
	}
	return policy.Duration(d.Round(unit)).String()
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
		text += " queued at the gate for " + left
	case call.State == starter.Queued:
		text += " queued at the gate"
	case left != "":
		text += " in " + left
	default:
		text += " is due"
	}
	if call.Cause != nil {
		text += ", after " + string(call.Cause.Code)
	}
	if call.Keyword != "" {
		text += fmt.Sprintf(" (keyword %q)", call.Keyword)
	}
	return text
}
