package soak

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/sashabaranov/go-openai"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/activities"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/workflows"
)

// These stand for a user's own workflows, and have a task queue of their own.
const ownQueue, wrappedWorkflow, fanOutWorkflow = "own", "wrapped", "fanOut"

type ownInput struct {
	User, Model        string
	Stream             bool
	Calls, PromptBytes int
	Policy             json.RawMessage `json:",omitempty"`
}

// request has the call's index as its seed.
func (in ownInput) request(index int) openai.ChatCompletionRequest {
	return openai.ChatCompletionRequest{
		User: in.User, Model: in.Model, Stream: in.Stream, Seed: &index,
		Messages: []openai.ChatCompletionMessage{{Role: openai.ChatMessageRoleUser, Content: prompt(in.PromptBytes)}},
	}
}

func (in ownInput) withPolicy() workflows.Option {
	return workflows.WithPolicy(func(p *policy.Policy) {
		if in.Policy != nil {
			*p, _ = p.Patch(in.Policy) // reading the history reports an invalid one
		}
	})
}

func wrapped(ctx workflow.Context, in ownInput) (string, error) {
	result, err := workflows.Do[string](ctx, "ask", in.request(0), workflows.WithModel(in.Model), in.withPolicy())
	if err != nil {
		return "", err
	}
	return result.Response, nil
}

// ask is a wrapped activity that uses go-openai's own client.
func ask(ctx context.Context, request openai.ChatCompletionRequest) (string, error) {
	target, config := activities.TargetOf(ctx), openai.DefaultConfig("")
	config.BaseURL, config.HTTPClient, request.Model = target.BaseURL, target.HTTPClient, target.Model
	answer, err := openai.NewClientWithConfig(config).CreateChatCompletion(ctx, request)
	if err != nil {
		return "", err
	}
	return answer.Choices[0].Message.Content, nil
}

func fanOut(ctx workflow.Context, in ownInput) (texts []string, err error) {
	var requests []openai.ChatCompletionRequest
	for i := range in.Calls {
		requests = append(requests, in.request(i))
	}
	results, errs := workflows.ChatEach(ctx, requests, in.withPolicy())
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	for _, result := range results {
		texts = append(texts, result.Text())
	}
	return texts, nil
}
