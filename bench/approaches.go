package main

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"time"

	official "github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/sashabaranov/go-openai"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry"
	"github.com/llmretry/llmretry/activities"
	"github.com/llmretry/llmretry/workflows"
)

// approach is one way to make a chat call from a workflow. Each workflow takes a
// workflows.Input, and returns the provider's answer.
type approach struct {
	name, workflow string
	newWorker      workerFunc
}

type workerFunc = func(c client.Client, queue, providerURL string) (worker.Worker, error)

var (
	ours          = approach{"llmretry", workflows.ChatWorkflow, newPluginWorker}
	defaultPolicy = baseline("Temporal's default policy", bareActivity)
	statusRule    = baseline("status rule plus Retry-After", statusRuleActivity)
	officialSDK   = baseline("official openai-go, 100 retries", officialActivity)

	wrappedSDK = approach{"official openai-go, wrapped", "Wrapped", newWrappingWorker}

	approaches = []approach{ours, defaultPolicy, statusRule, officialSDK}
)

const apiKey = "not-a-real-key"

func (c approach) startWorker(temporalClient client.Client, queue, providerURL string) (worker.Worker, error) {
	w, err := c.newWorker(temporalClient, queue, providerURL)
	if err != nil {
		return nil, err
	}
	return w, w.Start()
}

// newPluginWorker uses the default policy, with no rate limit configured.
func newPluginWorker(c client.Client, queue, providerURL string) (worker.Worker, error) {
	plugin, err := llmretry.New(llmretry.Options{Providers: []activities.Provider{{BaseURL: providerURL, APIKey: apiKey}}})
	if err != nil {
		return nil, err
	}
	return worker.New(c, queue, worker.Options{Plugins: []worker.Plugin{plugin}}), nil
}

// newWrappingWorker calls OpenAI's own client from a wrapped activity.
func newWrappingWorker(c client.Client, queue, providerURL string) (worker.Worker, error) {
	w, err := newPluginWorker(c, queue, providerURL)
	if err != nil {
		return nil, err
	}
	activities.Register(w, "Chat", func(ctx context.Context, request official.ChatCompletionNewParams) (json.RawMessage, error) {
		target := activities.TargetOf(ctx)
		api := official.NewClient(option.WithBaseURL(target.BaseURL), option.WithHTTPClient(target.HTTPClient))
		response, err := api.Chat.Completions.New(ctx, request)
		if err != nil {
			return nil, err
		}
		return json.RawMessage(response.RawJSON()), nil
	})
	w.RegisterWorkflowWithOptions(func(ctx workflow.Context, in workflows.Input) (*workflows.Result[json.RawMessage], error) {
		return workflows.Do[json.RawMessage](ctx, "Chat", in.Request, workflows.WithModel("bench"))
	}, workflow.RegisterOptions{Name: "Wrapped"})
	return w, nil
}

// chatActivity makes a request, and returns an answer that JSON can carry.
type chatActivity func(context.Context, json.RawMessage) (any, error)

// baseline is a workflow of one activity under Temporal's default retry policy:
// unlimited executions, with waits that double from 1 s to 100 s.
func baseline(name string, newActivity func(providerURL string) chatActivity) approach {
	return baselineWith(name, workflow.ActivityOptions{StartToCloseTimeout: 10 * time.Minute}, newActivity)
}

func baselineWith(name string, options workflow.ActivityOptions, newActivity func(providerURL string) chatActivity) approach {
	const chat = "Chat"
	return approach{name, chat, func(c client.Client, queue, providerURL string) (worker.Worker, error) {
		w := worker.New(c, queue, worker.Options{})
		w.RegisterActivityWithOptions(newActivity(providerURL), activity.RegisterOptions{Name: chat})
		w.RegisterWorkflowWithOptions(func(ctx workflow.Context, in workflows.Input) (answer json.RawMessage, err error) {
			ctx = workflow.WithActivityOptions(ctx, options)
			err = workflow.ExecuteActivity(ctx, chat, in.Request).Get(ctx, &answer)
			return answer, err
		}, workflow.RegisterOptions{Name: chat})
		return w, nil
	}}
}

// pooledClient reuses its connections, so that no baseline is slowed by reconnecting.
func pooledClient() *http.Client {
	return &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1000}}
}

func goOpenAI(providerURL string) func(context.Context, json.RawMessage) (openai.ChatCompletionResponse, error) {
	api := newOpenAI(providerURL)
	return func(ctx context.Context, body json.RawMessage) (openai.ChatCompletionResponse, error) {
		var request openai.ChatCompletionRequest
		if err := json.Unmarshal(body, &request); err != nil {
			return openai.ChatCompletionResponse{}, err
		}
		return api.CreateChatCompletion(ctx, request)
	}
}

// bareActivity returns every error as it is.
func bareActivity(providerURL string) chatActivity {
	chat := goOpenAI(providerURL)
	return func(ctx context.Context, body json.RawMessage) (any, error) { return chat(ctx, body) }
}

func statusRuleActivity(providerURL string) chatActivity {
	chat := goOpenAI(providerURL)
	return func(ctx context.Context, body json.RawMessage) (any, error) {
		response, err := chat(ctx, body)
		return response, byStatus(err, response.Header())
	}
}

// byStatus has Temporal retry 408, 409, 429 and 5xx, after the stated wait if
// there is one, and no other status. It leaves an error without a status as it is.
func byStatus(err error, header http.Header) error {
	failure, ok := errors.AsType[*openai.APIError](err)
	if !ok {
		return err
	}
	status := failure.HTTPStatusCode
	retry := status >= http.StatusInternalServerError || status == http.StatusTooManyRequests ||
		status == http.StatusRequestTimeout || status == http.StatusConflict
	return temporal.NewApplicationErrorWithOptions(failure.Message, strconv.Itoa(status),
		temporal.ApplicationErrorOptions{NonRetryable: !retry, NextRetryDelay: statedWait(header)})
}

func statedWait(h http.Header) time.Duration {
	if wait, err := time.ParseDuration(h.Get("Retry-After-Ms") + "ms"); err == nil {
		return wait
	}
	wait, _ := time.ParseDuration(h.Get("Retry-After") + "s") // zero leaves it to the policy
	return wait
}

// officialActivity leaves retrying to OpenAI's own client, inside the activity.
func officialActivity(providerURL string) chatActivity {
	api := official.NewClient(option.WithBaseURL(providerURL), option.WithAPIKey(apiKey),
		option.WithMaxRetries(100), option.WithHTTPClient(pooledClient()))
	return func(ctx context.Context, body json.RawMessage) (any, error) {
		var request official.ChatCompletionNewParams
		if err := json.Unmarshal(body, &request); err != nil {
			return nil, err
		}
		response, err := api.Chat.Completions.New(ctx, request)
		if err != nil {
			return nil, err
		}
		return json.RawMessage(response.RawJSON()), nil
	}
}
