package clients

import (
	"context"
	"net/http"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	openaioption "github.com/openai/openai-go/v3/option"
	"google.golang.org/genai"

	"github.com/llmretry/llmretry/activities"
)

// A streamer reads a stream from a target, with the SDK's own retries off if the client is not the target's.
type streamer func(ctx context.Context, t activities.Target, client *http.Client) (text string, err error)

func streamOpenAI(ctx context.Context, t activities.Target, with *http.Client) (text string, err error) {
	client := openai.NewClient(openaioption.WithBaseURL(t.BaseURL), openaioption.WithHTTPClient(with), openaioption.WithMaxRetries(0))
	stream := client.Chat.Completions.NewStreaming(ctx, openai.ChatCompletionNewParams{
		Model: t.Model, Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("hi")},
	})
	defer stream.Close()
	for stream.Next() {
		for _, choice := range stream.Current().Choices {
			text += choice.Delta.Content
		}
	}
	return text, stream.Err()
}

func streamClaude(ctx context.Context, t activities.Target, with *http.Client) (text string, err error) {
	client := anthropic.NewClient(anthropicoption.WithBaseURL(t.BaseURL), anthropicoption.WithHTTPClient(with),
		anthropicoption.WithAPIKey("unused"), anthropicoption.WithMaxRetries(0))
	stream := client.Messages.NewStreaming(ctx, anthropic.MessageNewParams{
		Model: t.Model, MaxTokens: 1024, Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock("hi"))},
	})
	defer stream.Close()
	for stream.Next() {
		text += stream.Current().Delta.Text
	}
	return text, stream.Err()
}

func streamGemini(ctx context.Context, t activities.Target, with *http.Client) (text string, err error) {
	client, err := genai.NewClient(ctx, &genai.ClientConfig{
		Backend: genai.BackendGeminiAPI, APIKey: "unused", HTTPClient: with, HTTPOptions: genai.HTTPOptions{BaseURL: t.BaseURL},
	})
	if err != nil {
		return "", err
	}
	for chunk, err := range client.Models.GenerateContentStream(ctx, t.Model, genai.Text("hi"), nil) {
		if err != nil {
			return "", err
		}
		text += chunk.Text()
	}
	return text, nil
}
