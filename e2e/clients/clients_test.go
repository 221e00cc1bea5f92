package clients

import (
	"context"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry"
	"github.com/llmretry/llmretry/activities"
	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/workflows"
)

// vendor has an SDK's functions, and what its provider sends.
type vendor struct {
	api, keyHeader, keyPrefix string
	ask                       func(context.Context, string) (string, error)
	stream                    streamer
	answer, empty             string
	// A stream is its start, and then its end or an error.
	start, end, overloaded string
	throttled, noCredit    llmtest.Step
}

var vendors = []vendor{{
	api: "openai", keyHeader: "Authorization", keyPrefix: "Bearer ", ask: askOpenAI, stream: streamOpenAI,
	answer:     `{"choices":[{"message":{"content":"fine"},"finish_reason":"stop"}],"usage":{"prompt_tokens":3,"completion_tokens":2}}`,
	empty:      `{"choices":[]}`,
	start:      event("", `{"choices":[{"delta":{"content":"fine"}}]}`),
	end:        event("", `{"choices":[{"delta":{},"finish_reason":"stop"}],"usage":{"prompt_tokens":3,"completion_tokens":2}}`) + event("", "[DONE]"),
	overloaded: event("", `{"error":{"message":"The server is overloaded","type":"server_error"}}`),
	throttled:  llmtest.Fail(429, "Rate limit reached").RetryAfter(20 * time.Second),
	noCredit:   llmtest.Step{Status: 429, Body: `{"error":{"message":"You exceeded your current quota","code":"insufficient_quota"}}`},
}, {
	api: "anthropic", keyHeader: "X-Api-Key", ask: askClaude, stream: streamClaude,
	answer: `{"type":"message","content":[{"type":"text","text":"fine"}],"stop_reason":"end_turn","usage":{"input_tokens":3,"output_tokens":2}}`,
	empty:  `{"type":"message","content":[],"stop_reason":"end_turn"}`,
	start: event("message_start", `{"type":"message_start","message":{"content":[],"usage":{"input_tokens":3,"output_tokens":1}}}`) +
		event("content_block_delta", `{"type":"content_block_delta","delta":{"type":"text_delta","text":"fine"}}`),
	end: event("message_delta", `{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":2}}`) +
		event("message_stop", `{"type":"message_stop"}`),
	overloaded: event("error", `{"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}`),
	throttled:  llmtest.Step{Status: 429, Body: `{"type":"error","error":{"type":"rate_limit_error","message":"Slow down"}}`}.RetryAfter(20 * time.Second),
	noCredit:   llmtest.Step{Status: 400, Body: `{"type":"error","error":{"type":"invalid_request_error","message":"Your credit balance is too low"}}`},
}, {
	api: "gemini", keyHeader: "X-Goog-Api-Key", ask: askGemini, stream: streamGemini,
	answer:     `{"candidates":[{"content":{"parts":[{"text":"fine"}]},"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":3,"candidatesTokenCount":2}}`,
	empty:      `{"candidates":[{"content":{},"finishReason":"STOP"}]}`,
	start:      event("", `{"candidates":[{"content":{"parts":[{"text":"fine"}]}}]}`),
	end:        event("", `{"candidates":[{"content":{"parts":[{"text":""}]},"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":3,"candidatesTokenCount":2}}`),
	overloaded: `{"error":{"code":503,"message":"The model is overloaded.","status":"UNAVAILABLE"}}` + "\n\n",
	throttled: llmtest.Step{Status: 429, Body: `{"error":{"code":429,"message":"Resource has been exhausted","status":"RESOURCE_EXHAUSTED",` +
		`"details":[{"@type":"type.googleapis.com/google.rpc.RetryInfo","retryDelay":"20s"}]}}`},
	noCredit: llmtest.Step{Status: 429, Body: `{"error":{"code":429,"message":"Your prepayment credits are depleted.","status":"RESOURCE_EXHAUSTED"}}`},
}}

func event(name, data string) string {
	if name != "" {
		name = "event: " + name + "\n"
	}
	return name + "data: " + data + "\n\n"
}

func streamed(events string) llmtest.Step {
	return llmtest.Step{Body: events, Header: map[string]string{"Content-Type": "text/event-stream"}}
}

func (v vendor) provider(t *testing.T, name string, steps ...llmtest.Step) (*llmtest.Provider, activities.Provider) {
	p := llmtest.NewProvider(steps...)
	t.Cleanup(p.Close)
	return p, activities.Provider{Name: name, BaseURL: p.URL, API: v.api, APIKey: activities.Secret("the-key-of-" + name)}
}

// call returns the codes of a call's attempts, and fails over to every provider but the first.
func call(t *testing.T, fn func(context.Context, string) (string, error), providers ...activities.Provider) (codes []classify.Code, log []policy.Attempt) {
	p := policy.Default()
	for _, backup := range providers[1:] {
		p.Failover = append(p.Failover, policy.Target{Provider: backup.Name})
	}
	unused := llmtest.NewProvider()
	defer unused.Close()
	env := unused.Environment(func(o *llmretry.Options) { o.Providers, o.Policy = providers, &p })
	activities.Register(env, "Ask", fn)
	env.ExecuteWorkflow(func(ctx workflow.Context) error {
		result, err := workflows.Do[string](ctx, "Ask", "hi", workflows.WithModel("m"))
		if err == nil {
			assert.Equal(t, "fine", result.Response)
			log = result.Attempts
		}
		return err
	})
	require.NoError(t, env.GetWorkflowError())
	for _, attempt := range log {
		codes = append(codes, attempt.Code)
	}
	return codes, log
}

func TestAnswersAndFailures(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", "a-key-from-the-environment")
	for i, v := range vendors {
		t.Run(v.api, func(t *testing.T) {
			inBand := llmtest.Step{Body: `{"error":{"code":503,"message":"overloaded"}}`}
			own, ownConfig := v.provider(t, "own", v.throttled, inBand, llmtest.Step{Body: v.empty}, llmtest.Step{Cut: true}, v.noCredit)
			other, otherConfig := vendors[(i+1)%len(vendors)].provider(t, "other")
			backup, backupConfig := v.provider(t, "backup", llmtest.Step{Body: v.answer})

			codes, log := call(t, v.ask, ownConfig, otherConfig, backupConfig)
			assert.Equal(t, []classify.Code{classify.RateLimit, classify.Server, classify.EmptyResponse, classify.Transport, classify.Quota, ""}, codes)
			assert.GreaterOrEqual(t, log[0].Wait.Std(), 20*time.Second)
			assert.Len(t, own.Requests(), 5, "the SDK's own retries are not sent")
			assert.Empty(t, other.Requests(), "it speaks another API")

			sent := backup.Requests()[0]
			assert.Regexp(t, `^/(v1/chat/completions|v1/messages|v1(beta)?/models/m:generateContent)$`, sent.URI)
			assert.Equal(t, v.keyPrefix+"the-key-of-backup", sent.Header.Get(v.keyHeader))
			for name, values := range sent.Header {
				assert.NotRegexp(t, "unused|environment|the-key-of-own", values[0], name)
			}
		})
	}
}

func TestStreams(t *testing.T) {
	for _, v := range vendors {
		t.Run(v.api, func(t *testing.T) {
			_, config := v.provider(t, "own", streamed(v.start+v.overloaded), streamed(v.start), streamed(v.start+v.end))
			codes, log := call(t, func(ctx context.Context, _ string) (string, error) {
				target := activities.TargetOf(ctx)
				return v.stream(ctx, target, target.HTTPClient)
			}, config)
			assert.Equal(t, []classify.Code{classify.Server, classify.Transport, ""}, codes)
			assert.False(t, log[0].Free, "the model had begun")
		})
	}
}

func TestErrorsAreClassifiedWithoutTheTargetsClient(t *testing.T) {
	for _, v := range vendors {
		t.Run(v.api, func(t *testing.T) {
			_, own := v.provider(t, "own", v.throttled, streamed(v.start+v.overloaded), v.noCredit)
			_, backup := v.provider(t, "backup", streamed(v.start+v.end))
			codes, log := call(t, func(ctx context.Context, _ string) (string, error) {
				return v.stream(ctx, activities.TargetOf(ctx), &http.Client{})
			}, own, backup)
			assert.Equal(t, []classify.Code{classify.RateLimit, classify.Server, classify.Quota, ""}, codes)
			assert.GreaterOrEqual(t, log[0].Wait.Std(), 20*time.Second)
		})
	}
}

func TestTheManualShowsTheseFunctions(t *testing.T) {
	source, err := os.ReadFile("clients.go")
	require.NoError(t, err)
	manual, err := os.ReadFile("../../docs/clients.md")
	require.NoError(t, err)
	functions := regexp.MustCompile(`(?ms)^func .*?^}`).FindAllString(strings.NewReplacer("openaioption", "option", "anthropicoption", "option").Replace(string(source)), -1)
	require.Len(t, functions, len(vendors))
	for _, function := range functions {
		assert.Contains(t, string(manual), function)
	}
}
