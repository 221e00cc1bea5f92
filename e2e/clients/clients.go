// Package clients has the functions that docs/clients.md shows, to test them with the real SDKs.
package clients

import (
	"context"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	openaioption "github.com/openai/openai-go/v3/option"
	"google.golang.org/genai"

	"github.com/llmretry/llmretry/activities"
)

func askOpenAI(ctx context.Context, prompt string) (string, error) {
	t := activities.TargetOf(ctx)
	client := openai.NewClient(openaioption.WithBaseURL(t.BaseURL), openaioption.WithHTTPClient(t.HTTPClient))
	answer, err := client.Chat.Completions.New(ctx, openai.ChatCompletionNewParams{
		Model: t.Model, Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(prompt)},
	})
	if err != nil {
		return "", err
	}
	return answer.Choices[0].Message.Content, nil
}

func askClaude(ctx context.Context, prompt string) (string, error) {
	t := activities.TargetOf(ctx)
	client := anthropic.NewClient(anthropicoption.WithBaseURL(t.BaseURL), anthropicoption.WithHTTPClient(t.HTTPClient), anthropicoption.WithAPIKey("unused"))
	answer, err := client.Messages.New(ctx, anthropic.MessageNewParams{
		Model: t.Model, MaxTokens: 1024, Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock(prompt))},
	})
	if err != nil {
		return "", err
	}
	return answer.Content[0].Text, nil
}

func askGemini(ctx context.Context, prompt string) (string, error) {
	t := activities.TargetOf(ctx)
	client, err := genai.NewClient(ctx, &genai.ClientConfig{
		Backend: genai.BackendGeminiAPI, APIKey: "unused", HTTPClient: t.HTTPClient, HTTPOptions: genai.HTTPOptions{BaseURL: t.BaseURL},
	})
	if err != nil {
		return "", err
	}
	answer, err := client.Models.GenerateContent(ctx, t.Model, genai.Text(prompt), nil)
	if err != nil {
		return "", err
	}
	return answer.Text(), nil
}
