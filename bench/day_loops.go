package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/sashabaranov/go-openai"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry"
	"github.com/llmretry/llmretry/activities"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/workflows"
)

var peerAttempts = flag.Int("attempts", 3, "day: the attempts that a peer makes on a provider before it fails over")

// The peers' other settings. The last three are llmretry's defaults, so that neither side gains by them.
const (
	requestTimeout   = 2 * time.Minute
	heartbeatTimeout = time.Minute
	timeOnBackup     = 5 * time.Minute
	maxReplies       = 50
)

// failoverLoops are the agent loops that have a backup provider, llmretry's first.
// Each workflow takes a workflows.AgentInput.
func failoverLoops(backupURL string) []approach {
	asItIs := func(err error, _ http.Header) error { return err }
	return []approach{
		{"llmretry.Agent with failover", workflows.AgentWorkflow, withTools(newFailoverWorker(backupURL))},
		{"plain loop with failover", "carefulAgent", withTools(newCarefulWorker(backupURL, asItIs))},
		{"status rule with failover", "carefulAgent", withTools(newCarefulWorker(backupURL, byStatus))},
	}
}

// newFailoverWorker has the default policy and one backup.
func newFailoverWorker(backupURL string) workerFunc {
	return func(c client.Client, queue, providerURL string) (worker.Worker, error) {
		withBackup := policy.Default()
		withBackup.Failover = []policy.Target{{Provider: "backup"}}
		plugin, err := llmretry.New(llmretry.Options{Policy: &withBackup, Providers: []activities.Provider{
			{BaseURL: providerURL, APIKey: apiKey},
			{Name: "backup", BaseURL: backupURL, APIKey: apiKey},
		}})
		if err != nil {
			return nil, err
		}
		return worker.New(c, queue, worker.Options{Plugins: []worker.Plugin{plugin}}), nil
	}
}

// newCarefulWorker is a peer's worker. translate turns a request's error into the one that Temporal sees.
func newCarefulWorker(backupURL string, translate func(error, http.Header) error) workerFunc {
	return func(c client.Client, queue, providerURL string) (worker.Worker, error) {
		urls, pool := [...]string{primary: providerURL, backup: backupURL}, pooledClient()
		w := worker.New(c, queue, worker.Options{WorkerStopTimeout: gracePeriod})
		w.RegisterWorkflow(carefulAgent)
		w.RegisterActivityWithOptions(func(ctx context.Context, at role, request openai.ChatCompletionRequest) (openai.ChatCompletionMessage, error) {
			defer keepAlive(ctx)()
			config, recorder := openai.DefaultConfig(apiKey), &headerRecorder{client: pool}
			config.BaseURL, config.HTTPClient = urls[at], recorder
			reply, err := streamReply(ctx, openai.NewClientWithConfig(config), request)
			return reply, translate(err, recorder.header)
		}, activity.RegisterOptions{Name: "reply"})
		return w, nil
	}
}

// carefulAgent is an agent loop as an engineer would write it for production, without llmretry.
func carefulAgent(ctx workflow.Context, in workflows.AgentInput) (openai.ChatCompletionMessage, error) {
	var request openai.ChatCompletionRequest
	if err := json.Unmarshal(in.Request, &request); err != nil {
		return openai.ChatCompletionMessage{}, err
	}
	var providers failover
	for range maxReplies {
		reply, err := providers.reply(ctx, request)
		if err != nil || len(reply.ToolCalls) == 0 {
			return reply, err
		}
		var results []openai.ChatCompletionMessage
		for i, call := range reply.ToolCalls {
			result := openai.ChatCompletionMessage{Role: openai.ChatMessageRoleTool, ToolCallID: call.ID}
			if arguments := json.RawMessage(call.Function.Arguments); !json.Valid(arguments) {
				reply.ToolCalls[i].Function.Arguments = "{}" // the backup refuses a transcript with broken ones
				result.Content = "Error: the arguments are not valid JSON. Call the tool again."
			} else if err := workflow.ExecuteActivity(workflow.WithStartToCloseTimeout(ctx, toolTimeout), call.Function.Name, arguments).Get(ctx, &result.Content); err != nil {
				result.Content = fmt.Sprint("Error: ", err)
			}
			results = append(results, result)
		}
		request.Messages = append(append(request.Messages, reply), results...)
	}
	return openai.ChatCompletionMessage{}, errors.New("too many replies")
}

// failover keeps an agent on the provider that last answered it, and tries the primary again after timeOnBackup.
type failover struct {
	current role
	movedAt time.Time
}

// reply goes round the providers, with Temporal's default backoff on each. It gives up only
// when neither failure may be retried.
func (f *failover) reply(ctx workflow.Context, request openai.ChatCompletionRequest) (reply openai.ChatCompletionMessage, err error) {
	if workflow.Now(ctx).Sub(f.movedAt) > timeOnBackup {
		f.current = primary
	}
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		StartToCloseTimeout: requestTimeout,
		HeartbeatTimeout:    heartbeatTimeout,
		RetryPolicy:         &temporal.RetryPolicy{MaximumAttempts: int32(*peerAttempts)},
	})
	for pause := 4 * time.Second; ; pause = min(2*pause, 100*time.Second) {
		retryable := false
		for range vendors {
			if err = workflow.ExecuteActivity(ctx, "reply", f.current, request).Get(ctx, &reply); err == nil {
				return reply, nil
			}
			failure, ok := errors.AsType[*temporal.ApplicationError](err)
			retryable = retryable || !ok || !failure.NonRetryable()
			f.current, f.movedAt = backup-f.current, workflow.Now(ctx)
		}
		if !retryable {
			return reply, err
		}
		if err := workflow.Sleep(ctx, pause); err != nil {
			return reply, err
		}
	}
}

// keepAlive heartbeats on a timer, so that a slow model is not taken for a dead worker.
func keepAlive(ctx context.Context) (stop func()) {
	ctx, stop = context.WithCancel(ctx)
	go func() {
		for {
			select {
			case <-time.After(heartbeatTimeout / 6):
				activity.RecordHeartbeat(ctx)
			case <-ctx.Done():
				return
			}
		}
	}()
	return stop
}

// headerRecorder keeps the response's headers, which go-openai drops when a stream is refused.
type headerRecorder struct {
	client *http.Client
	header http.Header
}

func (r *headerRecorder) Do(request *http.Request) (*http.Response, error) {
	response, err := r.client.Do(request)
	if err == nil {
		r.header = response.Header
	}
	return response, err
}

// streamReply joins a stream's chunks. A stream that ends without a finish reason was cut.
func streamReply(ctx context.Context, api *openai.Client, request openai.ChatCompletionRequest) (openai.ChatCompletionMessage, error) {
	reply := openai.ChatCompletionMessage{Role: openai.ChatMessageRoleAssistant}
	stream, err := api.CreateChatCompletionStream(ctx, request)
	if err != nil {
		return reply, err
	}
	defer stream.Close()
	for {
		chunk, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			return reply, err
		}
		choice := chunk.Choices[0]
		reply.Content += choice.Delta.Content
		for _, piece := range choice.Delta.ToolCalls {
			if piece.ID == "" {
				reply.ToolCalls[*piece.Index].Function.Arguments += piece.Function.Arguments
				continue
			}
			reply.ToolCalls = append(reply.ToolCalls, openai.ToolCall{ID: piece.ID, Type: piece.Type, Function: piece.Function})
		}
		if choice.FinishReason != "" {
			return reply, nil
		}
	}
}
