package main

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"runtime"
	"time"

	"github.com/sashabaranov/go-openai"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/workflows"
)

// The agent loops. Each workflow takes a workflows.AgentInput.
var (
	ourLoop   = approach{"llmretry.Agent", workflows.AgentWorkflow, withTools(newPluginWorker)}
	plainLoop = approach{"plain loop", "plainAgent", withTools(newPlainLoopWorker)}

	loops = []approach{ourLoop, plainLoop}
)

const (
	toolName = "read"
	// toolTimeout is the plain loop's only way to notice that a tool's worker has died.
	toolTimeout = 30 * time.Second
)

func withTools(newWorker workerFunc) workerFunc {
	return func(c client.Client, queue, providerURL string) (worker.Worker, error) {
		w, err := newWorker(c, queue, providerURL)
		if err != nil {
			return nil, err
		}
		w.RegisterActivityWithOptions(func(_ context.Context, p page) (string, error) { return p.text(), nil },
			activity.RegisterOptions{Name: toolName})
		w.RegisterWorkflow(measureMemory)
		return w, nil
	}
}

// page is the tool's argument.
type page struct{ Number, Bytes int }

// text returns pseudo-random characters that depend only on the page.
func (p page) text() string {
	var seed [32]byte
	copy(seed[:], fmt.Sprint(p.Number))
	noise := make([]byte, p.Bytes*3/4)
	_, _ = rand.NewChaCha8(seed).Read(noise) // it never fails
	return base64.StdEncoding.EncodeToString(noise)
}

func newPlainLoopWorker(c client.Client, queue, providerURL string) (worker.Worker, error) {
	w := worker.New(c, queue, worker.Options{})
	w.RegisterActivityWithOptions(newOpenAI(providerURL).CreateChatCompletion, activity.RegisterOptions{Name: "complete"})
	w.RegisterWorkflow(plainAgent)
	return w, nil
}

func newOpenAI(providerURL string) *openai.Client {
	config := openai.DefaultConfig(apiKey)
	config.BaseURL, config.HTTPClient = providerURL, pooledClient()
	return openai.NewClientWithConfig(config)
}

// plainAgent is the simplest agent loop: each turn's activity gets the whole request.
func plainAgent(ctx workflow.Context, in workflows.AgentInput) (response openai.ChatCompletionResponse, err error) {
	var request openai.ChatCompletionRequest
	if err := json.Unmarshal(in.Request, &request); err != nil {
		return response, err
	}
	ctx = workflow.WithStartToCloseTimeout(ctx, 10*time.Minute)
	for {
		response = openai.ChatCompletionResponse{}
		if err := workflow.ExecuteActivity(ctx, "complete", request).Get(ctx, &response); err != nil {
			return response, err
		}
		reply := response.Choices[0].Message
		if len(reply.ToolCalls) == 0 {
			return response, nil
		}
		request.Messages = append(request.Messages, reply)
		for _, call := range reply.ToolCalls {
			result := openai.ChatCompletionMessage{Role: openai.ChatMessageRoleTool, ToolCallID: call.ID}
			if err := workflow.ExecuteActivity(ctx, call.Function.Name, json.RawMessage(call.Function.Arguments)).Get(ctx, &result.Content); err != nil {
				return response, err
			}
			request.Messages = append(request.Messages, result)
		}
	}
}

// runConversation runs a loop to its end, and returns its workflow's ID.
func (env *testEnv) runConversation(ctx context.Context, loop approach, queue string) (string, error) {
	id := env.unique("conversation")
	request := fmt.Sprintf(`{"model":"bench","messages":[{"role":"user","content":%q}],
		"tools":[{"type":"function","function":{"name":%q,"parameters":{"type":"object"}}}]}`, id, toolName)
	run, err := env.client.ExecuteWorkflow(ctx, client.StartWorkflowOptions{ID: id, TaskQueue: queue}, loop.workflow, workflows.AgentInput{
		Input:        workflows.Input{Request: json.RawMessage(request)},
		AgentOptions: workflows.AgentOptions{MaxTurns: 1 << 20, ToolAttempts: 3, ToolTimeout: policy.Duration(toolTimeout)},
	})
	if err != nil {
		return "", err
	}
	return id, run.Get(ctx, nil)
}

// memory is a worker process's heap, in bytes: what is reachable, and the most that it has mapped.
type memory struct{ Live, Mapped uint64 }

func measureMemory(ctx workflow.Context) (m memory, err error) {
	ctx = workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{StartToCloseTimeout: time.Minute})
	err = workflow.ExecuteLocalActivity(ctx, func() (memory, error) {
		runtime.GC()
		runtime.GC() // it takes two collections to empty a sync.Pool
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return memory{stats.HeapAlloc, stats.HeapSys}, nil
	}).Get(ctx, &m)
	return m, err
}

func (env *testEnv) memoryOf(ctx context.Context, queue string) (m memory, err error) {
	run, err := env.client.ExecuteWorkflow(ctx, client.StartWorkflowOptions{TaskQueue: queue}, measureMemory)
	if err == nil {
		err = run.Get(ctx, &m)
	}
	return m, err
}
