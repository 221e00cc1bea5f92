package main

import (
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/sashabaranov/go-openai"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/activities"
	"github.com/llmretry/llmretry/workflows"
)

// These are a user's workflows, with llmretry and without. Each takes a typed
// request, reads a typed response, and returns the size of the answer.

func newFeatureWorker(c client.Client, queue, providerURL string) (worker.Worker, error) {
	w, err := newPluginWorker(c, queue, providerURL)
	if err != nil {
		return nil, err
	}
	activities.Register(w, "chat", newOpenAI(providerURL).CreateChatCompletion)
	activities.Register(w, "chatOnTarget", chatOnTarget)
	for _, fn := range []any{ourChat, ourResponses, ourEmbeddings, ourWrapped, ourWrappedClient, ourJSON, ourList, ourFailover} {
		w.RegisterWorkflow(fn)
	}
	return w, nil
}

func ourChat(ctx workflow.Context, request openai.ChatCompletionRequest) (int, error) {
	result, err := workflows.Chat(ctx, request)
	if err != nil {
		return 0, err
	}
	return len(result.Response.Choices[0].Message.Content), nil
}

func ourWrapped(ctx workflow.Context, request openai.ChatCompletionRequest) (int, error) {
	result, err := workflows.Do[openai.ChatCompletionResponse](ctx, "chat", request)
	if err != nil {
		return 0, err
	}
	return len(result.Response.Choices[0].Message.Content), nil
}

func ourResponses(ctx workflow.Context, request openai.CreateResponseRequest) (int, error) {
	result, err := workflows.Responses(ctx, request)
	if err != nil {
		return 0, err
	}
	return len(result.Response.GetOutputText()), nil
}

func ourEmbeddings(ctx workflow.Context, request openai.EmbeddingRequest) (int, error) {
	result, err := workflows.Embeddings(ctx, request)
	if err != nil {
		return 0, err
	}
	return len(result.Response.Data), nil
}

func newBareWorker(c client.Client, queue, providerURL string) (worker.Worker, error) {
	w, api := worker.New(c, queue, worker.Options{}), newOpenAI(providerURL)
	w.RegisterActivityWithOptions(func(ctx context.Context, request openai.ChatCompletionRequest) (openai.ChatCompletionResponse, error) {
		if request.Stream {
			return collectStream(ctx, api, request)
		}
		return api.CreateChatCompletion(ctx, request)
	}, activity.RegisterOptions{Name: "chat"})
	w.RegisterActivityWithOptions(api.CreateResponse, activity.RegisterOptions{Name: "responses"})
	w.RegisterActivityWithOptions(func(ctx context.Context, request openai.EmbeddingRequest) (openai.EmbeddingResponse, error) {
		return api.CreateEmbeddings(ctx, request)
	}, activity.RegisterOptions{Name: "embeddings"})
	for _, fn := range []any{bareChat, bareResponses, bareEmbeddings, bareJSON, bareList, bareFailover} {
		w.RegisterWorkflow(fn)
	}
	return w, nil
}

func collectStream(ctx context.Context, api *openai.Client, request openai.ChatCompletionRequest) (openai.ChatCompletionResponse, error) {
	stream, err := api.CreateChatCompletionStream(ctx, request)
	if err != nil {
		return openai.ChatCompletionResponse{}, err
	}
	defer stream.Close()
	var text strings.Builder
	for {
		chunk, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			message := openai.ChatCompletionMessage{Role: openai.ChatMessageRoleAssistant, Content: text.String()}
			return openai.ChatCompletionResponse{Choices: []openai.ChatCompletionChoice{{Message: message}}}, nil
		}
		if err != nil {
			return openai.ChatCompletionResponse{}, err
		}
		text.WriteString(chunk.Choices[0].Delta.Content)
	}
}

func runBare[Response any](ctx workflow.Context, name string, request any) (response Response, err error) {
	ctx = workflow.WithStartToCloseTimeout(ctx, 10*time.Minute)
	err = workflow.ExecuteActivity(ctx, name, request).Get(ctx, &response)
	return response, err
}

func bareChat(ctx workflow.Context, request openai.ChatCompletionRequest) (int, error) {
	response, err := runBare[openai.ChatCompletionResponse](ctx, "chat", request)
	if err != nil {
		return 0, err
	}
	return len(response.Choices[0].Message.Content), nil
}

func bareResponses(ctx workflow.Context, request openai.CreateResponseRequest) (int, error) {
	response, err := runBare[openai.CreateResponseResponse](ctx, "responses", request)
	return len(response.GetOutputText()), err
}

func bareEmbeddings(ctx workflow.Context, request openai.EmbeddingRequest) (int, error) {
	response, err := runBare[openai.EmbeddingResponse](ctx, "embeddings", request)
	return len(response.Data), err
}
