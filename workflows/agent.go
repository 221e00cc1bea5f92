package workflows

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/sashabaranov/go-openai"
	"github.com/tidwall/gjson"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/policy"
)

const defaultMaxTurns = 50

// AgentOptions configure the tool loop. The zero value is usable.
type AgentOptions struct {
	// ToolTaskQueue is where tools run. Empty is the workflow's own queue.
	ToolTaskQueue string `json:"tool_task_queue,omitempty"`
	// MaxTurns bounds the model's replies. Zero is 50.
	MaxTurns int `json:"max_turns,omitempty"`
	// MaxTotalTokens ends the loop once usage has reached it. Zero is no bound.
	MaxTotalTokens int `json:"max_total_tokens,omitempty"`
	// ToolAttempts is how often a failing tool is run. Zero is once, since tools
	// may have side effects.
	ToolAttempts int `json:"tool_attempts,omitempty"`
	// ToolTimeout bounds one attempt of a tool. Zero is 10 minutes.
	ToolTimeout policy.Duration `json:"tool_timeout,omitempty"`
	// DropOldest shrinks the transcript with [DropOldest] when it overflows.
	DropOldest bool `json:"drop_oldest,omitempty"`
}

// AgentResult is how a loop ended.
type AgentResult struct {
	// Response is the model's last, and Raw is that as the provider sent it.
	Response openai.ChatCompletionResponse `json:"-"`
	Raw      json.RawMessage               `json:"response"`
	Turns    int                           `json:"turns"`
	Usage    Usage                         `json:"usage"`
	// Stopped is the limit that ended the loop: "max_turns" or "max_total_tokens"
	// while the model still wanted tools, or "length" if the token limit cut its
	// last reply. It is empty if the model finished.
	Stopped string `json:"stopped,omitempty"`
}

// Usage is the sum of every turn's tokens.
type Usage struct {
	PromptTokens     int `json:"prompt_tokens"`
	CompletionTokens int `json:"completion_tokens"`
	TotalTokens      int `json:"total_tokens"`
}

// Text returns the text of the last response.
func (r *AgentResult) Text() string { return answer.Text(r.Raw) }

// UnmarshalJSON fills in Response too, as far as Raw fits it.
func (r *AgentResult) UnmarshalJSON(data []byte) error {
	type fields AgentResult
	if err := json.Unmarshal(data, (*fields)(r)); err != nil {
		return err
	}
	_ = decodeResponse(r.Raw, &r.Response) // an error here would lose Raw as well
	return nil
}

// Agent asks the model, runs the tools that it calls, and repeats until the
// model calls none. A tool is the activity with the function's name, and takes
// the arguments object. Only tools that the request declares can run; a failed
// tool, an unknown name or broken arguments go back to the model as a message.
//
// Agent cannot continue your workflow as new. When history grows long, it moves
// the rest of the loop to a child [AgentWorkflow], which can, and returns that
// one's result. A hook given with [OnOverflow] cannot move, so such a loop stays
// in the run, and fails if that nears Temporal's limits.
func Agent[R ChatRequest](ctx workflow.Context, request R, loop AgentOptions, opts ...Option) (*AgentResult, error) {
	a := &agent{AgentOptions: loop}
	o := newOptions(opts)
	ownHook := o.shrink != nil
	if err := a.start(ctx, request, nil, o); err != nil {
		return nil, err
	}
	result, err := a.loop(ctx, func() bool { return ShouldContinueAsNew(ctx) && !ownHook || nearLimits(workflow.GetInfo(ctx)) })
	switch {
	case err != nil:
		return nil, err
	case result != nil:
		return result, decodeResponse(result.Raw, &result.Response)
	case ownHook:
		return nil, refuse(classify.RequestTooLarge, "the run's history is nearly full after %d turns; "+
			"use AgentOptions.DropOldest, or a Conversation and continue-as-new", a.turns)
	default:
		return a.moveToChild(ctx)
	}
}

type agent struct {
	AgentOptions
	conversation *Conversation
	turns        int
	usage        Usage
	lastPolicy   policy.Policy
}

// continuation is what an agent's next run needs beside its options.
type continuation struct {
	Conversation *Carried `json:"conversation"`
	Turns        int      `json:"turns"`
	Usage        Usage    `json:"usage"`
	TaskQueue    string   `json:"task_queue,omitempty"`
}

func (a *agent) start(ctx workflow.Context, request any, from *continuation, o options) (err error) {
	if min(a.MaxTurns, a.MaxTotalTokens, a.ToolAttempts, int(a.ToolTimeout.Std().Milliseconds())) < 0 {
		return invalid("an agent's limits cannot be negative")
	}
	if a.DropOldest && o.shrink == nil {
		o.shrink = DropOldest
	}
	if from == nil {
		a.conversation, err = newConversation(ctx, request, o)
		return err
	}
	a.turns, a.usage, o.taskQueue = from.Turns, from.Usage, from.TaskQueue
	if a.conversation, err = resumeConversation(ctx, from.Conversation, o); err == nil && a.conversation.copying() {
		err = a.conversation.copyIn(ctx)
	}
	return err
}

// loop takes turns until the end, or returns no result once it is time to leave the run.
func (a *agent) loop(ctx workflow.Context, leave func() bool) (*AgentResult, error) {
	tools := newToolbox(a)
	for {
		got, err := a.conversation.reply(ctx)
		if err != nil {
			return nil, err
		}
		a.turns++
		a.usage.add(gjson.GetBytes(got.body, "usage"))
		a.lastPolicy = got.call.policy

		result := &AgentResult{Raw: got.body, Turns: a.turns, Usage: a.usage}
		calls := gjson.GetBytes(got.body, "choices.0.message.tool_calls").Array()
		if len(calls) == 0 {
			if got.truncated && agentReportsLength.applies(ctx) {
				result.Stopped = "length"
			}
			return result, nil
		}
		if result.Stopped = a.limitReached(); result.Stopped != "" {
			return result, nil
		}
		messages, err := tools.run(ctx, calls, got.truncated)
		if err == nil {
			err = withoutDeadlockDetection(ctx, func() error { return appendTo(a.conversation, messages) })
		}
		if err != nil || leave() {
			return nil, err
		}
	}
}

func (a *agent) limitReached() string {
	switch {
	case a.turns >= cmp.Or(a.MaxTurns, defaultMaxTurns):
		return "max_turns"
	case a.MaxTotalTokens > 0 && a.usage.TotalTokens >= a.MaxTotalTokens:
		return "max_total_tokens"
	default:
		return ""
	}
}

// nextInput returns the input with which an [AgentWorkflow] goes on from here.
func (a *agent) nextInput(ctx workflow.Context) agentInput {
	o := a.conversation.options
	if len(o.edits) > 0 {
		o.patch, _ = json.Marshal(a.lastPolicy) // functions cannot travel, but their result can
	}
	return agentInput{
		AgentInput: AgentInput{Input: Input{Provider: o.provider, Policy: o.patch}, AgentOptions: a.AgentOptions},
		Continued:  &continuation{Conversation: a.conversation.Carry(ctx), Turns: a.turns, Usage: a.usage, TaskQueue: o.taskQueue},
	}
}

func (a *agent) moveToChild(ctx workflow.Context) (*AgentResult, error) {
	info := workflow.GetInfo(ctx)
	child := workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		TaskQueue:         info.TaskQueueName,
		ParentClosePolicy: enums.PARENT_CLOSE_POLICY_REQUEST_CANCEL,
		StaticSummary:     fmt.Sprintf("the agent loop, from turn %d", a.turns+1),
	})
	var result AgentResult
	running := workflow.ExecuteChildWorkflow(child, AgentWorkflow, a.nextInput(ctx))
	var started workflow.Execution
	if running.GetChildWorkflowExecution().Get(ctx, &started) == nil {
		a.conversation.movedToChild = started.ID
	}
	err := running.Get(ctx, &result)
	if failure, ok := AsError(err); ok {
		return nil, failure.forTemporal()
	}
	if err != nil {
		return nil, err
	}
	return &result, nil
}

func (u *Usage) add(turn gjson.Result) {
	prompt, completion := int(turn.Get("prompt_tokens").Int()), int(turn.Get("completion_tokens").Int())
	u.PromptTokens += prompt
	u.CompletionTokens += completion
	u.TotalTokens += cmp.Or(int(turn.Get("total_tokens").Int()), prompt+completion)
}
