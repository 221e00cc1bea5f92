package workflows

import (
	"cmp"
	"encoding/json"
	"errors"

	"github.com/tidwall/gjson"
	"go.temporal.io/sdk/temporal"

	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

// Usage is the sum of every turn's tokens.
type Usage struct {
	PromptTokens     int `json:"prompt_tokens"`
	CompletionTokens int `json:"completion_tokens"`
	TotalTokens      int `json:"total_tokens"`
	CachedTokens     int `json:"cached_tokens,omitempty"`
	ReasoningTokens  int `json:"reasoning_tokens,omitempty"`
}

func (u *Usage) add(more policy.Usage) {
	u.PromptTokens += more.InputTokens
	u.CompletionTokens += more.OutputTokens
	u.TotalTokens += more.TotalTokens
	u.CachedTokens += more.CachedTokens
	u.ReasoningTokens += more.ReasoningTokens
}

// count adds a call's attempts to the agent's usage. In older histories only the answer has any.
func (a *agent) count(log []policy.Attempt, answer json.RawMessage) {
	if last := len(log) - 1; answer != nil && log[last].Usage == (policy.Usage{}) {
		reported := gjson.GetBytes(answer, "usage")
		input, output := int(reported.Get("prompt_tokens").Int()), int(reported.Get("completion_tokens").Int())
		log[last].Usage = policy.Usage{InputTokens: input, OutputTokens: output, TotalTokens: cmp.Or(int(reported.Get("total_tokens").Int()), input+output)}
	}
	a.byTarget = a.byTarget.Plus(log)
	for _, attempt := range log {
		a.usage.add(attempt.Usage)
	}
}

// withUsage returns the error with which an agent ends, so that what it has paid for is not lost.
func (a *agent) withUsage(err error) error {
	failure, ours := errors.AsType[*Error](err)
	switch {
	case ours:
		if failure.Usage = a.byTarget; temporal.IsCanceledError(failure.cause) {
			failure.cause = temporal.NewCanceledError(failure.report())
		}
		return failure.forTemporal()
	case temporal.IsCanceledError(err):
		return temporal.NewCanceledError(wire.Report{Stop: policy.Canceled, Usage: a.byTarget})
	default:
		return err
	}
}

// resultOfChild has the usage that a child agent reported as it failed, which includes the parent's.
func (a *agent) resultOfChild(failure *Error) *AgentResult {
	if failure.Usage != nil {
		a.byTarget, a.usage = failure.Usage, Usage{}
		for _, target := range failure.Usage {
			a.usage.add(target.Usage)
		}
	}
	return a.result(nil)
}
