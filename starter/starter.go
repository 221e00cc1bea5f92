// Package starter is the client side: it starts calls and waits for them, and
// finds and steers the ones that are stuck, in any workflow on any worker.
package starter

import (
	"cmp"
	"context"
	"encoding/json"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"

	"github.com/llmretry/llmretry/workflows"
)

// DefaultTaskQueue is the task queue that the standalone worker polls.
const DefaultTaskQueue = "llmretry"

// Options configure a [Client]. A Temporal client does not tell its namespace
// or its data converter, so repeat them here if they are not the defaults.
type Options struct {
	// TaskQueue is where calls are started. Empty is [DefaultTaskQueue].
	TaskQueue     string
	Namespace     string
	DataConverter converter.DataConverter
	// EagerStart hands a call straight to a worker that shares the Temporal
	// client, which saves a round trip. It does not respect worker versioning.
	EagerStart bool
	// PingWorkers makes [Client.Status] and [Client.Steer] count a worker as present
	// only if it answers a query within a second. Without it, a worker that has
	// stopped counts for up to 75 seconds. With it, a busy worker may be missed.
	PingWorkers bool
}

// Client starts, inspects and steers calls. It is safe for concurrent use.
type Client struct {
	temporal client.Client
	options  Options
}

// New returns a Client. The Temporal client stays the caller's to close.
func New(temporal client.Client, options Options) *Client {
	options.TaskQueue = cmp.Or(options.TaskQueue, DefaultTaskQueue)
	options.Namespace = cmp.Or(options.Namespace, client.DefaultNamespace)
	if options.DataConverter == nil {
		options.DataConverter = converter.GetDefaultDataConverter()
	}
	return &Client{temporal: temporal, options: options}
}

// CallOptions configure one call. The zero value is usable.
type CallOptions struct {
	// ID is the workflow's; empty is a random one. Starting an ID again joins
	// that call, running or finished, and is refused if the request differs.
	ID string
	// Provider names one that the workers have configured.
	Provider string
	// Policy overrides keys of the workers' policy, as JSON with the file's keys.
	Policy json.RawMessage
	// Fields are set at the top level of the request, for what go-openai's types
	// cannot say, such as a temperature of 0.
	Fields map[string]any
	// Agent configures the loop of [Client.Agent].
	Agent workflows.AgentOptions
	// OnProgress, if set, is called a few times a second with the call and its whole log.
	OnProgress func(Call)
}

// Chat makes a call and waits for its answer. The request is an
// openai.ChatCompletionRequest or a json.RawMessage. A call that fails returns a
// [*workflows.Error]; ending ctx only stops the waiting.
func (c *Client) Chat(ctx context.Context, request any, options CallOptions) (*workflows.ChatResult, error) {
	return execute[workflows.ChatResult](ctx, c, workflows.ChatWorkflow, request, options)
}

// Responses is [Client.Chat] for the Responses API.
func (c *Client) Responses(ctx context.Context, request any, options CallOptions) (*workflows.ResponsesResult, error) {
	return execute[workflows.ResponsesResult](ctx, c, workflows.ResponsesWorkflow, request, options)
}

// Embeddings is [Client.Chat] for embeddings.
func (c *Client) Embeddings(ctx context.Context, request any, options CallOptions) (*workflows.EmbeddingsResult, error) {
	return execute[workflows.EmbeddingsResult](ctx, c, workflows.EmbeddingsWorkflow, request, options)
}

// Agent runs the tool loop on a chat request, and waits for its end.
func (c *Client) Agent(ctx context.Context, request any, options CallOptions) (*workflows.AgentResult, error) {
	return execute[workflows.AgentResult](ctx, c, workflows.AgentWorkflow, request, options)
}

func execute[T any](ctx context.Context, c *Client, workflowType string, request any, options CallOptions) (*T, error) {
	run, err := c.start(ctx, workflowType, request, options)
	if err != nil {
		return nil, err
	}
	var result T
	if err := c.wait(ctx, run, &result, options.OnProgress); err != nil {
		return nil, err
	}
	return &result, nil
}
