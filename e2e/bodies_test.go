package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sashabaranov/go-openai"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/protobuf/proto"

	"github.com/llmretry/llmretry"
	"github.com/llmretry/llmretry/activities"
	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/starter"
	"github.com/llmretry/llmretry/workflows"
)

func TestBodiesTravelUnchangedInEveryStage(t *testing.T) {
	const (
		request = `{"temperature":0,"model":"o1","max_tokens":5,"seed":9007199254740993,"vendor":{"z":1,"a":[1.50]},` +
			`"messages":[{"role":"user","content":""}],"tools":[{"type":"function","function":{"name":"f","parameters":{"z":{},"a":{}}}}]}`
		response = `{"usage":{"cost":0.10},"created":1.5,"choices":[{"message":{"reasoning_details":[{"n":9007199254740993}],"tool_calls":` +
			`[{"id":"1","function":{"name":"f","arguments":{"x":1}},"extra_content":{"google":{"thought_signature":"c2ln"}}}]},"finish_reason":"tool_calls"}]}`
	)
	r := newRig(t, llmtest.NewProvider(overloaded, llmtest.Step{Body: response}), setup{policy: `{"retry":{"max_retries":0}}`})
	result, err := r.Chat(r.ctx, json.RawMessage(request), starter.CallOptions{})
	require.NoError(t, err)
	assert.Equal(t, response, string(result.Raw))
	assert.Equal(t, `{"x":1}`, result.Response.Choices[0].Message.ToolCalls[0].Function.Arguments)
	require.Equal(t, 2, r.requests())
	for _, seen := range r.provider.Requests() {
		assert.Equal(t, request, string(seen.Body))
	}
}

func TestStreamsAreWholeOrFailed(t *testing.T) {
	t.Parallel()
	const text = "one two three four five six"
	for _, api := range []string{workflows.ChatWorkflow, workflows.ResponsesWorkflow} {
		t.Run(api, func(t *testing.T) {
			var live display
			r := newRig(t, llmtest.NewProvider(llmtest.Step{Text: text, Cut: true}, llmtest.Step{Text: text, Stall: true}, llmtest.Answer(text)),
				setup{policy: `{"timeouts":{"idle":"3s"}}`, options: llmretry.Options{Sink: live.write}})
			id, err := r.Start(r.ctx, api, hello, starter.CallOptions{Fields: map[string]any{"stream": true}})
			require.NoError(t, err)
			var result workflows.ChatResult
			require.NoError(t, r.Wait(r.ctx, id, &result, nil))

			assert.Equal(t, text, result.Text())
			assert.Equal(t, "retry1:TRANSPORT retry2:TIMEOUT retry3:OK", story(result.Attempts))
			assert.Equal(t, "one two three <void 1><void 2>one two three <void 2><void 3>"+text+"<done 3>", live.String())
		})
	}
}

func TestOversizedAnswerIsNeverBoughtAgain(t *testing.T) {
	backup := llmtest.NewProvider(ok)
	r := newRig(t, llmtest.NewProvider(llmtest.Answer(strings.Repeat("x", 3<<20))), withBackup(t, backup,
		`{"retry":{"mode":"any"},"fallback":{"keywords":["a"]},"failover":[{"provider":"backup"}],"hold":{"codes":["REQUEST_TOO_LARGE"]}}`))
	_, err := r.chat()
	assert.Regexp(t, `is 3145\d+ bytes.*ExternalStorage`, requireFailure(t, err, classify.RequestTooLarge, policy.NotRetried).Message)
	assert.Equal(t, 1, r.requests())
	assert.Empty(t, backup.Requests())
}

func TestAnswerAtTheLimitFits(t *testing.T) {
	text := strings.Repeat("x", 1790<<10)
	r := newRig(t, llmtest.NewProvider(llmtest.Answer(text)), setup{})
	result, err := r.chat()
	require.NoError(t, err)
	assert.Len(t, result.Text(), len(text))
}

func TestLargeRequestIsStoredOnceThroughEveryStage(t *testing.T) {
	text := strings.Repeat("x", 20<<10)
	r := newRig(t, llmtest.NewProvider(overloaded, overloaded, ok), setup{policy: `{"retry":{"max_retries":0}}`, options: llmretry.Options{CacheBytes: 1}})
	_, err := r.Chat(r.ctx, prompt(text), starter.CallOptions{ID: r.id})
	require.NoError(t, err)
	assert.Equal(t, 1, strings.Count(string(r.historyBytes()), text))
	assert.Contains(t, string(r.provider.Requests()[2].Body), text)
}

// padding is a codec that grows each payload by a multiple of its size.
type padding int

func (p padding) Encode(payloads []*common.Payload) (grown []*common.Payload, _ error) {
	for _, payload := range payloads {
		payload = proto.CloneOf(payload)
		payload.Metadata["padding"] = make([]byte, int(p)*len(payload.Data))
		grown = append(grown, payload)
	}
	return grown, nil
}

func (padding) Decode(payloads []*common.Payload) ([]*common.Payload, error) { return payloads, nil }

func TestAnswerThatACodecMakesTooLargeIsNeverBoughtAgain(t *testing.T) {
	t.Parallel()
	for name, growth := range map[string]padding{"past a payload": 1, "past a gRPC message": 3} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, llmtest.NewProvider(llmtest.Answer(strings.Repeat("x", 3<<19))), setup{codec: growth})
			_, err := r.chat()
			assert.Equal(t, "retry1:REQUEST_TOO_LARGE", story(requireFailure(t, err, classify.RequestTooLarge, policy.NotRetried).Attempts))
			assert.Equal(t, 1, r.requests())
		})
	}
}

func prompt(text string) openai.ChatCompletionRequest {
	return openai.ChatCompletionRequest{Model: "m", Messages: []openai.ChatCompletionMessage{{Role: "user", Content: text}}}
}

// FanOut makes calls at once, with prompts of size bytes, and counts the answers.
func FanOut(ctx workflow.Context, calls, size int) (answered int, err error) {
	running := workflow.NewWaitGroup(ctx)
	for range calls {
		running.Go(ctx, func(ctx workflow.Context) {
			if _, failure := workflows.Chat(ctx, prompt(strings.Repeat("x", size))); failure != nil {
				err = failure
				return
			}
			answered++
		})
	}
	running.Wait(ctx)
	return answered, err
}

func TestLargePromptsDoNotWedgeAWorkflow(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		name        string
		calls, size int
		want        error
	}{
		{name: "over one payload", calls: 1, size: 3 << 20},
		{name: "over one workflow task", calls: 80, size: 60 << 10},
		{name: "over the limit", calls: 1, size: 33 << 20, want: classify.RequestTooLarge},
	} {
		t.Run(tc.name, func(t *testing.T) {
			// Without a cache, every activity has to ask its workflow.
			r := newRig(t, llmtest.NewProviderFunc(func(seen llmtest.Request) llmtest.Step {
				assert.Equal(t, tc.size, strings.Count(string(seen.Body), "x"))
				return ok
			}), setup{options: llmretry.Options{CacheBytes: 1}, register: registering(FanOut), worker: patient})
			var answered int
			err := r.execute(FanOut, tc.calls, tc.size).Get(r.ctx, &answered)
			if tc.want != nil {
				failure, _ := workflows.AsError(err)
				require.ErrorIs(t, failure, tc.want)
				return
			}
			require.NoError(t, err)
			assert.Equal(t, tc.calls, answered)
			assert.Equal(t, tc.calls, r.requests())
		})
	}
}

// patient keeps the SDK from taking a machine busy with other tests for a deadlock.
var patient = worker.Options{DeadlockDetectionTimeout: 30 * time.Second}

func TestEchoedKeyReachesNeitherHistoryNorLogs(t *testing.T) {
	const key, token = "zq8/Key+5f1c9a7e3b2d4f6a8c0e", "7c1e9b3a5d2f4e6c"
	provider := llmtest.NewProviderFunc(func(r llmtest.Request) llmtest.Step {
		echo := fmt.Sprint(r.Header.Get("Authorization"), " ", r.Header.Get("X-Gateway-Token"))
		step := llmtest.Fail(503, "overloaded for "+echo)
		switch r.Number {
		case 2: // the limit on a message's length falls inside the key
			step = llmtest.Fail(503, strings.Repeat("busy ", 403)+echo+strings.Repeat(" more", 100))
		case 3:
			step = llmtest.Answer("you sent " + echo)
		}
		step.Header = map[string]string{"X-Request-Id": echo}
		return step
	})
	r := newRig(t, provider, setup{policy: `{"retry":{"max_retries":0}}`, options: llmretry.Options{Providers: []activities.Provider{
		{Name: "default", BaseURL: provider.URL, APIKey: key, Headers: map[string]string{"X-Gateway-Token": token}},
	}}})
	result, err := r.chat()
	require.NoError(t, err)
	assert.Equal(t, "you sent Bearer [redacted] [redacted]", result.Text())
	assert.Equal(t, "Bearer "+key, provider.Requests()[0].Header.Get("Authorization"))

	for _, text := range []string{string(r.historyBytes()), r.logs.String()} {
		assert.NotContains(t, text, key[:12])
		assert.NotContains(t, text, token)
		assert.NotContains(t, text, provider.URL)
	}
	assert.Equal(t, 2, strings.Count(r.logs.String(), "LLM attempt failed"))
	assert.NotContains(t, r.logs.String(), "overloaded for", "a provider's message can quote the prompt")
}

func TestEndedAnswersCarryWhatCame(t *testing.T) {
	r := newRig(t, llmtest.NewProvider(
		llmtest.Step{FinishReason: "length"}, llmtest.Step{Text: "Once upon", FinishReason: "content_filter"}, llmtest.Step{Text: "Once", FinishReason: "length"},
	), setup{policy: `{"failover":[{"model":"b"}]}`})

	_, err := r.Chat(r.ctx, hello, starter.CallOptions{Fields: map[string]any{"max_tokens": 16}})
	failure := requireFailure(t, err, classify.OutputLimit, policy.NotRetried)
	assert.Contains(t, failure.Message, "raise max_tokens, which is 16")
	assert.Contains(t, string(failure.Raw), `"usage"`)

	_, err = r.Chat(r.ctx, hello, starter.CallOptions{Fields: map[string]any{"stream": true}})
	assert.Equal(t, "Once upon", requireFailure(t, err, classify.ContentFilter, policy.NotRetried).Text())

	result, err := r.chat()
	require.NoError(t, err)
	assert.True(t, result.Truncated)
	assert.Equal(t, "Once", result.Text())
	assert.Equal(t, 3, r.requests())

	agent, err := r.Agent(r.ctx, hello, starter.CallOptions{})
	require.NoError(t, err)
	assert.Equal(t, "length", agent.Stopped)
}
