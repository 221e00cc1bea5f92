package wire

import (
	"fmt"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/policy"
)

// Lost is the failure of an attempt whose worker never reported back.
func Lost() *classify.Failure {
	return &classify.Failure{
		Code:    classify.Timeout,
		Message: "the attempt timed out: its worker died or lost its connection to Temporal",
		Rule:    "worker-lost",
		Reason:  "The worker stopped sending heartbeats.",
	}
}

// TooLate is the failure of a call that ran into its deadline.
func TooLate() *classify.Failure {
	return &classify.Failure{
		Code:    classify.Timeout,
		Message: "the call timed out: it reached its deadline, timeouts.call",
		Rule:    "call-deadline",
		Reason:  "The policy bounds the whole call.",
	}
}

// TimedOut is the failure of a request that outlasted timeouts.request.
func TimedOut(after policy.Duration) *classify.Failure {
	return slow("request-timeout", "the request timed out after "+after.String())
}

// Stalled is the failure of a stream that was silent for timeouts.idle.
func Stalled(after policy.Duration) *classify.Failure {
	return slow("stream-stalled", "the stream timed out: it was silent for "+after.String())
}

// Unfinished is the failure of a background response that was polled for this long.
func Unfinished(after policy.Duration) *classify.Failure {
	f := slow("background-timeout", "the background response timed out: it was not finished after "+after.String())
	f.Final = true
	return f
}

func slow(rule, message string) *classify.Failure {
	return &classify.Failure{Code: classify.Timeout, Message: message, Rule: rule, Reason: "The provider was slower than the timeouts allow."}
}

// Unfit is the failure of an answer that has this fault.
func Unfit(fault string) *classify.Failure {
	return &classify.Failure{
		Code: classify.InvalidOutput, Message: "the answer does not fit: " + fault,
		Rule: "unfit-answer", Reason: "The answer is not the JSON that the request asked for.",
	}
}

// Interrupted is the failure of an attempt whose connection llmretry closed.
func Interrupted(because string) *classify.Failure {
	return &classify.Failure{
		Code: classify.Transport, Message: "the attempt's connection was closed because " + because,
		Rule: "interrupted", Reason: "The attempt was interrupted; nobody cancelled the call.",
	}
}

// Canceled is the failure of a request that was in flight when its call was canceled.
func Canceled() *classify.Failure {
	return &classify.Failure{
		Code: classify.Aborted, Message: "the request was closed because its call was canceled",
		Rule: "canceled", Reason: "The call was canceled.",
	}
}

// Refused is the failure of a call that nothing can make work as it is written.
func Refused(code classify.Code, format string, args ...any) *classify.Failure {
	return &classify.Failure{
		Code: code, Message: fmt.Sprintf(format, args...), Final: true,
		Rule: "refused", Reason: "llmretry itself refused it.",
	}
}
