package workflows

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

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
	// Usage sums every attempt, the failed ones too, and ByTarget splits that by target.
	Usage    Usage                `json:"usage"`
	ByTarget policy.UsageByTarget `json:"usage_by_target,omitempty"`
	// Messages are those that [Conversation.Run] has added. They do not cross Temporal.
	Messages []json.RawMessage `json:"-"`
	// Stopped is the limit that ended the loop: "max_turns" or "max_total_tokens"
	// while the model still wanted tools, or "length" if the token limit cut its
	// last reply. It is empty if the model finished.
	Stopped string `json:"stopped,omitempty"`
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

// Agent runs the tool loop of [Conversation.Run] on a new conversation.
//
// Agent cannot continue your workflow as new. When history grows long, it moves
// the rest of the loop to a child [AgentWorkflow], which can, and returns that
// one's result. Functions given with [OnOverflow] or [WithTools] cannot move, so
// such a loop stays in the run, and fails if that nears Temporal's limits.
func Agent[R ChatRequest](ctx workflow.Context, request R, loop AgentOptions, opts ...Option) (*AgentResult, error) {
	a := &agent{AgentOptions: loop}
	o := newOptions(opts)
	canMove := o.shrink == nil && len(o.tools) == 0
	if err := a.start(ctx, request, nil, o); err != nil {
		return nil, err
	}
	result, err := a.loop(ctx, func() bool { return ShouldContinueAsNew(ctx) && canMove || nearLimits(workflow.GetInfo(ctx)) })
	switch {
	case result != nil || err != nil:
		return a.conclude(result, err)
	case canMove:
		return a.moveToChild(ctx)
	default:
		return a.conclude(nil, a.withUsage(refuse(classify.RequestTooLarge, "the run's history is nearly full after %d turns; "+
			"use AgentOptions.DropOldest and tools that are declared in the request, or a Conversation and continue-as-new", a.turns)))
	}
}

// Run appends messages, asks the model, runs the tools that it calls, and repeats until
// the model calls none. A tool is one given with [WithTools], or else the activity with
// the name of a function that the request declares. A failed tool, an unknown name or
// wrong arguments go back to the model as a message.
//
// Runs of one conversation take turns, so Update handlers can call Run at any time. The
// limits in loop are for this run. However it ends, the conversation can take the next.
// Beside an error, the result has the turns, the usage and the messages so far.
func (c *Conversation) Run(ctx workflow.Context, loop AgentOptions, messages ...openai.ChatCompletionMessage) (*AgentResult, error) {
	// The SDK runs the latest Update's handler first, so the order needs a queue.
	a := &agent{AgentOptions: loop, conversation: c}
	c.runs = append(c.runs, a)
	defer func() { c.runs = slices.DeleteFunc(c.runs, func(other *agent) bool { return other == a }) }()
	if err := cmp.Or(loop.validate(), c.awaitCopy(ctx), workflow.Await(ctx, func() bool { return c.runs[0] == a })); err != nil {
		return a.conclude(nil, err)
	}
	shrink := c.options.shrink
	c.running, c.added = true, nil
	defer func() { c.running, c.added, c.options.shrink = false, nil, shrink }()
	if loop.DropOldest && shrink == nil {
		c.options.shrink = DropOldest
	}
	if err := c.Append(messages...); err != nil {
		return a.conclude(nil, err)
	}
	result, err := a.conclude(a.loop(ctx, func() bool { return false }))
	result.Messages = c.added
	return result, err
}

func (o AgentOptions) validate() error {
	if min(o.MaxTurns, o.MaxTotalTokens, o.ToolAttempts, int(o.ToolTimeout.Std().Milliseconds())) < 0 {
		return invalid("an agent's limits cannot be negative")
	}
	return nil
}

type agent struct {
	AgentOptions
	conversation *Conversation
	turns        int
	usage        Usage
	byTarget     policy.UsageByTarget
	lastPolicy   policy.Policy
}

// continuation is what an agent's next run needs beside its options.
type continuation struct {
	Conversation *Carried             `json:"conversation"`
	Turns        int                  `json:"turns"`
	Usage        Usage                `json:"usage"`
	ByTarget     policy.UsageByTarget `json:"usage_by_target,omitempty"`
	TaskQueue    string               `json:"task_queue,omitempty"`
}

func (a *agent) start(ctx workflow.Context, request any, from *continuation, o options) (err error) {
	if err := a.validate(); err != nil {
		return err
	}
	if a.DropOldest && o.shrink == nil {
		o.shrink = DropOldest
	}
	if from == nil {
		a.conversation, err = newConversation(ctx, request, o)
		return err
	}
	a.turns, a.usage, a.byTarget, o.taskQueue = from.Turns, from.Usage, from.ByTarget, from.TaskQueue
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
		a.count(got.beforeShrinking, nil)
		if err != nil {
			if failure, ours := errors.AsType[*Error](err); ours {
				a.count(failure.Attempts, nil)
			}
			return nil, a.withUsage(err)
		}
		a.turns++
		a.count(got.call.log, got.body)
		a.lastPolicy = got.call.policy

		result := a.result(got.body)
		calls := gjson.GetBytes(got.body, "choices.0.message.tool_calls").Array()
		if len(calls) == 0 {
			if got.truncated && agentReportsLength.applies(ctx) {
				result.Stopped = "length"
			}
			return result, nil
		}
		// Every call gets a result, or the conversation could not go on.
		if result.Stopped = a.limitReached(); result.Stopped != "" {
			notRun := toolError("the tool was not run, because the loop reached its limit.")
			return result, a.appendResults(ctx, calls, slices.Repeat([]toolResult{notRun}, len(calls)))
		}
		results, err := tools.run(ctx, calls, got.truncated)
		if err = cmp.Or(err, a.appendResults(ctx, calls, results)); err != nil || leave() {
			return nil, a.withUsage(err)
		}
		a.conversation.spareRepeating()
	}
}

// appendResults leaves out the largest results until the rest fit in the conversation.
func (a *agent) appendResults(ctx workflow.Context, calls []gjson.Result, results []toolResult) error {
	for leftOut := 0; ; leftOut++ {
		err := withoutDeadlockDetection(ctx, func() error { return appendTo(a.conversation, messagesOf(calls, results)) })
		if !errors.Is(err, classify.RequestTooLarge) || leftOut == len(results) || !hugeResultIsLeftOut.applies(ctx) {
			return err
		}
		largest := slices.MaxFunc(results, func(a, b toolResult) int { return a.size() - b.size() }).size()
		i := slices.IndexFunc(results, func(r toolResult) bool { return r.size() == largest })
		results[i] = toolError("%s ran, but its result of %d bytes does not fit in the conversation. Ask it for less at a time.",
			calls[i].Get("function.name").Str, largest)
	}
}

func (a *agent) result(body json.RawMessage) *AgentResult {
	return &AgentResult{Raw: body, Turns: a.turns, Usage: a.usage, ByTarget: a.byTarget}
}

// conclude returns what a caller in Go gets, which is a result even beside an error.
func (a *agent) conclude(result *AgentResult, err error) (*AgentResult, error) {
	if err != nil {
		return a.result(nil), err
	}
	return result, decodeResponse(result.Raw, &result.Response)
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
		Continued:  &continuation{Conversation: a.conversation.Carry(ctx), Turns: a.turns, Usage: a.usage, ByTarget: a.byTarget, TaskQueue: o.taskQueue},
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
		return a.resultOfChild(failure), failure.forTemporal()
	}
	if err != nil {
		return a.result(nil), err
	}
	return &result, nil
}
