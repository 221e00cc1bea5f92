package workflows

import (
	"bytes"
	"encoding/json"

	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/internal/host"
)

// The workflows that the plugin registers, for clients and workflows in any language.
const (
	// ChatWorkflow takes an [Input] and returns a [ChatResult].
	ChatWorkflow = "llmretry.Chat"
	// ResponsesWorkflow takes an [Input] and returns a [ResponsesResult].
	ResponsesWorkflow = "llmretry.Responses"
	// EmbeddingsWorkflow takes an [Input] and returns an [EmbeddingsResult].
	EmbeddingsWorkflow = "llmretry.Embeddings"
	// AgentWorkflow takes an [AgentInput] and returns an [AgentResult].
	AgentWorkflow = "llmretry.Agent"
)

// Input is the input of a workflow that makes one call.
type Input struct {
	// Request is spelled as the OpenAI API spells it.
	Request json.RawMessage `json:"request,omitempty"`
	// Provider names one that the worker has configured. Empty is its default.
	Provider string `json:"provider,omitempty"`
	// Policy overrides keys of the worker's policy, spelled as in the config file.
	Policy json.RawMessage `json:"policy,omitempty"`
}

// AgentInput is the input of [AgentWorkflow].
type AgentInput struct {
	Input
	AgentOptions
}

// agentInput is AgentInput as the workflow's later runs get it.
type agentInput struct {
	AgentInput
	Continued *continuation `json:"continued,omitempty"`
}

func register(registry host.WorkflowRegistry, versioning workflow.VersioningBehavior) {
	add := func(name string, fn any) {
		// A replayer runs its plugins again for each history.
		registry.RegisterWorkflowWithOptions(fn, workflow.RegisterOptions{Name: name, DisableAlreadyRegisteredCheck: true, VersioningBehavior: versioning})
	}
	add(ChatWorkflow, llmretryChat)
	add(ResponsesWorkflow, llmretryResponses)
	add(EmbeddingsWorkflow, llmretryEmbeddings)
	add(AgentWorkflow, llmretryAgent)
}

// rawResult spares a workflow the decoding of an answer that it only passes on.
type rawResult = Result[struct{}]

// The SDK makes each function's own name an alias, without its package, so
// these have names that no user's workflow has.

func llmretryChat(ctx workflow.Context, input json.RawMessage) (any, error) {
	return callWorkflow(ctx, answer.Chat, input)
}

func llmretryResponses(ctx workflow.Context, input json.RawMessage) (any, error) {
	return callWorkflow(ctx, answer.Responses, input)
}

func callWorkflow(ctx workflow.Context, api answer.API, input json.RawMessage) (any, error) {
	var in Input
	if err := withoutDeadlockDetection(ctx, func() error { return decodeInput(input, &in) }); err != nil {
		return nil, err
	}
	got, err := callOnce(ctx, api, in.Request, in.options())
	if err != nil {
		return nil, err
	}
	return encodedIfLarge(ctx, undecoded[struct{}](got))
}

func llmretryAgent(ctx workflow.Context, input json.RawMessage) (*AgentResult, error) {
	var in agentInput
	if err := withoutDeadlockDetection(ctx, func() error { return decodeInput(input, &in) }); err != nil {
		return nil, err
	}
	a := &agent{AgentOptions: in.AgentOptions}
	if err := a.start(ctx, in.Request, in.Continued, in.options()); err != nil {
		return nil, err
	}
	result, err := a.loop(ctx, func() bool { return ShouldContinueAsNew(ctx) })
	if result != nil || err != nil {
		return result, err
	}
	return nil, workflow.NewContinueAsNewError(ctx, AgentWorkflow, a.nextInput(ctx))
}

// decodeInput refuses unknown keys: a "base_url" or a misspelt limit must not
// be silently ignored.
func decodeInput(input json.RawMessage, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(input))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return invalid(`the input must be an object such as {"request": {"model": …, "messages": […]}}: %v`, err)
	}
	return nil
}

func (in Input) options() options {
	return options{provider: in.Provider, patch: in.Policy, stored: true}
}
