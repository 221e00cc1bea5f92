package workflows_test

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/sashabaranov/go-openai"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/workflows"
)

// storedWorkflows are the users' workflows behind the histories in testdata, so
// the commands that they issue must not change.
var storedWorkflows = []any{StoredDo, StoredFanOut, StoredCarry, StoredAgent, StoredIgnoredOptions, StoredFailover, Batch, GoesOn}

func storedRequest(text string) openai.ChatCompletionRequest {
	return openai.ChatCompletionRequest{
		Model:    "m",
		Messages: []openai.ChatCompletionMessage{{Role: "user", Content: text}},
		Tools:    []openai.Tool{{Type: "function", Function: &openai.FunctionDefinition{Name: "read"}}},
	}
}

func StoredDo(ctx workflow.Context) error {
	_, err := workflows.Do[int](ctx, "Double", 21)
	return err
}

func StoredFanOut(ctx workflow.Context, calls int) (err error) {
	running := workflow.NewWaitGroup(ctx)
	for range calls {
		running.Go(ctx, func(ctx workflow.Context) {
			_, failure := workflows.Chat(ctx, storedRequest("hello"))
			err = errors.Join(err, failure)
		})
	}
	running.Wait(ctx)
	return err
}

// StoredCarry continues as new once, with a transcript too large for the input.
func StoredCarry(ctx workflow.Context, carried *workflows.Carried) (err error) {
	var chat *workflows.Conversation
	if carried == nil {
		chat, err = workflows.NewConversation(ctx, storedRequest(strings.Repeat("x", 260<<10)))
	} else {
		chat, err = workflows.ResumeConversation(ctx, carried, workflows.WithField("seed", 1))
	}
	if err == nil {
		err = workflow.Sleep(ctx, time.Millisecond)
	}
	if err == nil {
		_, err = chat.Reply(ctx)
	}
	if err != nil || carried != nil {
		return err
	}
	return workflow.NewContinueAsNewError(ctx, StoredCarry, chat.Carry(ctx))
}

func StoredAgent(ctx workflow.Context) error {
	result, err := workflows.Agent(ctx, storedRequest("go"), workflows.AgentOptions{},
		workflows.WithPolicy(func(p *policy.Policy) { p.Failover = nil }))
	if err != nil || result.Stopped != "" {
		return err
	}
	return workflow.Sleep(ctx, time.Millisecond)
}

// StoredIgnoredOptions gives options that format 1 ignored.
func StoredIgnoredOptions(ctx workflow.Context) error {
	_, err := workflows.Do[int](ctx, "Double", 21, workflows.WithField("seed", 1), workflows.OnOverflow(workflows.DropOldest))
	request := storedRequest("a long time ago")
	request.Messages = append(request.Messages, openai.ChatCompletionMessage{Role: "user", Content: "now"})
	_, overflow := workflows.Chat(ctx, request, workflows.OnOverflow(workflows.DropOldest))
	return errors.Join(err, overflow)
}

// StoredFailover acts on the code that its agent fails with.
func StoredFailover(ctx workflow.Context) error {
	if _, err := workflows.Agent(ctx, storedRequest("go"), workflows.AgentOptions{}); !errors.Is(err, classify.InvalidRequest) {
		return err
	}
	return workflow.Sleep(ctx, time.Millisecond)
}

func Batch(ctx workflow.Context, calls int) error {
	_, errs := workflows.ChatEach(ctx, slices.Repeat([]json.RawMessage{hello}, calls))
	return errors.Join(errs...)
}

func GoesOn(ctx workflow.Context) error {
	for range 3 {
		_, _ = workflows.Chat(ctx, hello)
	}
	return workflow.Sleep(ctx, time.Hour)
}
