package workflows_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/sashabaranov/go-openai"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/workflows"
)

type count struct {
	N int `json:"n"`
}

func doubleOnRetry(ctx context.Context, c count) (int, error) {
	if activity.GetInfo(ctx).Attempt == 1 {
		return 0, errors.New("not yet")
	}
	return 2 * c.N, nil
}

func user(text string) openai.ChatCompletionMessage {
	return openai.ChatCompletionMessage{Role: "user", Content: text}
}

func returning[Out any](name string, out Out) workflows.Tool {
	return workflows.WorkflowTool(name, "", func(workflow.Context, struct{}) (Out, error) { return out, nil })
}

func TestWhatTypedToolsTellTheModel(t *testing.T) {
	picture := openai.ChatMessagePart{Type: "image_url", ImageURL: &openai.ChatMessageImageURL{URL: "data:image/png;base64,AAAA"}}
	provider := llmtest.OpenAI.NewProvider(llmtest.Step{ToolCalls: []llmtest.ToolCall{
		{Name: "double", Arguments: `{"n":21}`}, {Name: "double", Arguments: `{"n":"x"}`}, {Name: "double", Arguments: `{}`},
		{Name: "parts"}, {Name: "png"}, {Name: "binary"}, {Name: "latin1"}, {Name: "unicode"},
	}}, ok)
	defer provider.Close()
	env := provider.Environment()
	env.RegisterActivity(doubleOnRetry)
	require.NoError(t, run(env, func(ctx workflow.Context) error {
		_, err := workflows.Agent(ctx, hello, workflows.AgentOptions{}, workflows.WithTools(
			workflows.ActivityTool("double", "Doubles.", doubleOnRetry, workflow.ActivityOptions{RetryPolicy: &temporal.RetryPolicy{MaximumAttempts: 2}}),
			returning("parts", []openai.ChatMessagePart{{Type: "text", Text: "A chart."}, picture}),
			returning("png", []byte("\x89PNG\r\n\x1a\n")), returning("binary", []byte{0xff, 0}),
			returning("latin1", "caf\xe9"), returning("unicode", "\ufffd and \\ufffd")))
		return err
	}))
	assert.JSONEq(t, `{"name":"double","description":"Doubles.","parameters":{"type":"object","properties":{"n":{"type":"integer"}},"required":["n"],"additionalProperties":false}}`,
		gjson.GetBytes(provider.Requests()[0].Body, "tools.0.function").Raw)
	told := gjson.GetBytes(provider.Requests()[1].Body, "messages.#.content").Array()[2:]
	for i, want := range []string{`^42$`, `^Error: invalid arguments.*integer`, `^Error: invalid arguments.*required`, `^A chart\.\n`, `attachments`, `^Error: .*neither UTF-8`, `not UTF-8`, `^. and \\ufffd$`} {
		assert.Regexp(t, want, told[i].Str)
	}
	assert.Equal(t, []any{picture.ImageURL.URL, "data:image/png;base64,iVBORw0KGgo="}, told[8].Get("#.image_url.url").Value())
}

func TestRunsTakeTurnsAndLeaveTheConversationSendable(t *testing.T) {
	provider := llmtest.OpenAI.NewProvider(llmtest.CallTool("wait", "{}"), llmtest.CallTool("wait", "{}"), ok)
	defer provider.Close()
	require.NoError(t, run(provider.Environment(), func(ctx workflow.Context) error {
		chat, err := workflows.NewConversation(ctx, hello, workflows.WithTools(
			workflows.WorkflowTool("wait", "", func(ctx workflow.Context, _ struct{}) (string, error) {
				return "waited", workflow.Sleep(ctx, 24*time.Hour)
			})))
		if err != nil {
			return err
		}
		var results [2]*workflows.AgentResult
		running := workflow.NewWaitGroup(ctx)
		for i, text := range []string{"first", "second"} {
			running.Go(ctx, func(ctx workflow.Context) {
				results[i], err = chat.Run(ctx, workflows.AgentOptions{MaxTurns: 2}, user(text))
				assert.NoError(t, err)
			})
		}
		running.Wait(ctx)
		assert.Equal(t, "max_turns", results[0].Stopped)
		assert.Len(t, results[0].Messages, 5)
		assert.Equal(t, chat.Messages()[6:], results[1].Messages)
		assert.Equal(t, "fine", results[1].Text())
		return nil
	}))
}

func TestFailedAgentReportsItsUsageByTarget(t *testing.T) {
	turn := llmtest.Step{Body: `{"choices":[{"message":{"tool_calls":[{"id":"a","function":{"name":"f","arguments":"{}"}}]}}],` +
		`"usage":{"prompt_tokens":10,"completion_tokens":5,"prompt_tokens_details":{"cached_tokens":4},"completion_tokens_details":{"reasoning_tokens":3}}}`}
	noCredit := llmtest.Fail(402, "Insufficient credits")
	thoughtTooLong := llmtest.Step{Body: `{"choices":[{"message":{},"finish_reason":"length"}],"usage":{"prompt_tokens":1,"completion_tokens":100}}`}
	env := scripted(t, turn, turn, noCredit, turn, thoughtTooLong, noCredit).Environment(withPatch(t, `{"failover":[{"model":"b"}]}`))
	err := run(env, func(ctx workflow.Context) error {
		result, err := workflows.Agent(ctx, hello, workflows.AgentOptions{})
		assert.Equal(t, 3, result.Turns)
		assert.Equal(t, workflows.Usage{PromptTokens: 31, CompletionTokens: 115, TotalTokens: 146, CachedTokens: 12, ReasoningTokens: 9}, result.Usage)
		return err
	})
	failure, _ := workflows.AsError(err)
	require.ErrorIs(t, failure, classify.Quota)
	assert.Equal(t, policy.UsageByTarget{
		{Target: policy.Target{Provider: "default", Model: "m"}, Usage: policy.Usage{InputTokens: 20, OutputTokens: 10, TotalTokens: 30, CachedTokens: 8, ReasoningTokens: 6}},
		{Target: policy.Target{Provider: "default", Model: "b"}, Usage: policy.Usage{InputTokens: 11, OutputTokens: 105, TotalTokens: 116, CachedTokens: 4, ReasoningTokens: 3}},
	}, failure.Usage)
}

func TestRunsFromUpdatesGoInTheOrderOfArrival(t *testing.T) {
	env := scripted(t, llmtest.CallTool("wait", "{}"), ok).Environment()
	texts := []string{"a", "b", "c", "d"}
	for i, text := range texts {
		env.RegisterDelayedCallback(func() { env.UpdateWorkflowNoRejection("say", text, t, text) }, time.Duration(i+1)*time.Minute)
	}
	var answered []string
	require.NoError(t, run(env, func(ctx workflow.Context) error {
		chat, err := workflows.NewConversation(ctx, hello, workflows.WithTools(
			workflows.WorkflowTool("wait", "", func(ctx workflow.Context, _ struct{}) (string, error) {
				return "waited", workflow.Sleep(ctx, time.Hour)
			})))
		if err != nil {
			return err
		}
		return errors.Join(workflow.SetUpdateHandler(ctx, "say", func(ctx workflow.Context, text string) error {
			_, err := chat.Run(ctx, workflows.AgentOptions{}, user(text))
			answered = append(answered, text)
			return err
		}), workflow.Sleep(ctx, 2*time.Hour))
	}))
	assert.Equal(t, texts, answered)
}

func TestAResultThatOverfillsTheConversationIsLeftOut(t *testing.T) {
	provider := scripted(t, llmtest.CallTool("big", "{}"), ok)
	env := provider.Environment()
	env.SetTestTimeout(time.Minute)
	huge := bytes.Repeat([]byte("a"), 33<<20)
	require.NoError(t, run(env, func(ctx workflow.Context) error {
		_, err := workflows.Agent(ctx, hello, workflows.AgentOptions{}, workflows.WithTools(returning("big", huge)))
		return err
	}))
	assert.Contains(t, gjson.GetBytes(provider.Requests()[1].Body, "messages.2.content").Str, "big ran, but its result of 34603008 bytes does not fit")
}

func TestUsageIncludesACallThatOverflowed(t *testing.T) {
	empty := llmtest.Step{Body: `{"choices":[],"usage":{"prompt_tokens":1000,"total_tokens":1000}}`}
	request := json.RawMessage(`{"model":"m","messages":[{"role":"user","content":"a long first question"},{"role":"assistant","content":"b"},{"role":"user","content":"c"}]}`)
	require.NoError(t, run(scripted(t, empty, overflow, ok).Environment(), func(ctx workflow.Context) error {
		result, err := workflows.Agent(ctx, request, workflows.AgentOptions{DropOldest: true})
		assert.Equal(t, 1015, result.Usage.TotalTokens)
		return err
	}))
}
