package main

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/sashabaranov/go-openai"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/activities"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/workflows"
)

// These are workflows like those in calls.go, for the features that build on a chat.

const (
	listLength = 20
	// brokeModel is the one for which the provider has no credit.
	brokeModel = "broke"
)

type invoice struct {
	Lines []invoiceLine `json:"lines"`
}

type invoiceLine struct {
	Text  string `json:"text"`
	Cents int    `json:"cents"`
}

func ourJSON(ctx workflow.Context, request openai.ChatCompletionRequest) (int, error) {
	got, _, err := workflows.ChatJSON[invoice](ctx, request, nil)
	return len(got.Lines), err
}

func bareJSON(ctx workflow.Context, request openai.ChatCompletionRequest) (int, error) {
	response, err := runBare[openai.ChatCompletionResponse](ctx, "chat", request)
	var got invoice
	if err == nil {
		err = json.Unmarshal([]byte(response.Choices[0].Message.Content), &got)
	}
	return len(got.Lines), err
}

func chatOnTarget(ctx context.Context, request openai.ChatCompletionRequest) (openai.ChatCompletionResponse, error) {
	to, config := activities.TargetOf(ctx), openai.DefaultConfig("")
	config.BaseURL, config.HTTPClient = to.BaseURL, to.HTTPClient
	return openai.NewClientWithConfig(config).CreateChatCompletion(ctx, request)
}

func ourWrappedClient(ctx workflow.Context, request openai.ChatCompletionRequest) (int, error) {
	result, err := workflows.Do[openai.ChatCompletionResponse](ctx, "chatOnTarget", request, workflows.WithModel(request.Model))
	if err != nil {
		return 0, err
	}
	return len(result.Response.Choices[0].Message.Content), nil
}

func ourList(ctx workflow.Context, request openai.ChatCompletionRequest) (int, error) {
	results, errs := workflows.ChatEach(ctx, slices.Repeat([]openai.ChatCompletionRequest{request}, listLength))
	if err := errors.Join(errs...); err != nil {
		return 0, err
	}
	return len(results[listLength-1].Response.Choices[0].Message.Content), nil
}

func bareList(ctx workflow.Context, request openai.ChatCompletionRequest) (int, error) {
	ctx = workflow.WithStartToCloseTimeout(ctx, 10*time.Minute)
	var response openai.ChatCompletionResponse
	futures := make([]workflow.Future, listLength)
	for i := range futures {
		futures[i] = workflow.ExecuteActivity(ctx, "chat", request)
	}
	for _, future := range futures {
		if err := future.Get(ctx, &response); err != nil {
			return 0, err
		}
	}
	return len(response.Choices[0].Message.Content), nil
}

func ourFailover(ctx workflow.Context, request openai.ChatCompletionRequest) (int, error) {
	backup := policy.Target{Model: request.Model}
	request.Model = brokeModel
	result, err := workflows.Chat(ctx, request, workflows.WithPolicy(func(p *policy.Policy) { p.Failover = []policy.Target{backup} }))
	if err != nil {
		return 0, err
	}
	return len(result.Response.Choices[0].Message.Content), nil
}

func bareFailover(ctx workflow.Context, request openai.ChatCompletionRequest) (int, error) {
	first := request
	first.Model = brokeModel
	if _, err := bareChat(workflow.WithRetryPolicy(ctx, temporal.RetryPolicy{MaximumAttempts: 1}), first); err == nil {
		return 0, errors.New("the first model has answered")
	}
	return bareChat(ctx, request)
}
