package e2e

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sashabaranov/go-openai"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry"
	"github.com/llmretry/llmretry/activities"
	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/host"
	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/starter"
	"github.com/llmretry/llmretry/workflows"
)

func CallsOwnActivity(ctx workflow.Context) (string, error) {
	// The caller's own options must not divert the call.
	ctx = workflow.WithTaskQueue(ctx, "elsewhere")
	result, err := workflows.Do[string](ctx, "Own", 21)
	if err != nil {
		return "", err
	}
	return result.Response + " " + story(result.Attempts), nil
}

func TestWrappedActivityHasBothStages(t *testing.T) {
	failures := []error{
		&classify.Response{Status: 429, Header: http.Header{"Retry-After-Ms": {"20"}}, Body: []byte(`{"error":"slow down"}`)},
		fmt.Errorf("vendor: %w", &openai.APIError{HTTPStatusCode: 500, Message: "boom"}),
		temporal.NewApplicationError("the index is busy", "SERVER"),
		fmt.Errorf("connection lost: %w", classify.Transport),
	}
	var made atomic.Int32
	r := newRig(t, llmtest.NewProvider(), setup{policy: `{"retry":{"max_retries":2}}`, register: func(w worker.Worker) {
		w.RegisterWorkflow(CallsOwnActivity)
		activities.Register(w, "Own", func(ctx context.Context, n int) (string, error) {
			activity.RecordHeartbeat(ctx, "must not replace the log")
			if i := int(made.Add(1)) - 1; i < len(failures) {
				return "", failures[i]
			}
			return fmt.Sprint(2 * n), nil
		})
	}})
	var got string
	require.NoError(t, r.execute(CallsOwnActivity).Get(r.ctx, &got))
	assert.Equal(t, "42 retry1:RATE_LIMIT retry2:SERVER retry3:SERVER fallback1:TRANSPORT fallback2:OK", got)
	r.replays("", CallsOwnActivity)
}

func TestWrappedActivityMistakesAreNamed(t *testing.T) {
	t.Parallel()
	for want, register := range map[string]func(worker.Worker){
		"activities.Register": func(worker.Worker) {},
		"panicked: oops": func(w worker.Worker) {
			activities.Register(w, "Own", func(context.Context, int) (string, error) { panic("oops") })
		},
		"cannot take this argument": func(w worker.Worker) {
			activities.Register(w, "Own", func(context.Context, []string) (string, error) { return "", nil })
		},
	} {
		t.Run(want, func(t *testing.T) {
			r := newRig(t, llmtest.NewProvider(), setup{register: func(w worker.Worker) {
				w.RegisterWorkflow(CallsOwnActivity)
				register(w)
			}})
			failure, ok := workflows.AsError(r.execute(CallsOwnActivity).Get(r.ctx, nil))
			require.True(t, ok)
			assert.Contains(t, failure.Message, want)
			assert.Equal(t, policy.NotRetried, failure.Stop)
		})
	}
}

func TestWrappedGoOpenAIClientKeepsRetryAfterBesideThePlainActivity(t *testing.T) {
	provider := llmtest.NewProvider(throttled.RetryAfter(2*time.Second), ok)
	config := openai.DefaultConfig("")
	config.BaseURL, config.HTTPClient = provider.URL, activities.KeepFailures(config.HTTPClient)
	own := func(ctx context.Context, _ int) (string, error) {
		response, err := openai.NewClientWithConfig(config).CreateChatCompletion(ctx, prompt("hello"))
		return response.Model, err
	}
	r := newRig(t, provider, setup{register: func(w worker.Worker) {
		w.RegisterWorkflow(CallsOwnActivity)
		w.RegisterActivityWithOptions(own, activity.RegisterOptions{Name: "Own"})
		activities.Register(w, "Own", own)
	}})
	require.NoError(t, r.execute(CallsOwnActivity).Get(r.ctx, nil))
	seen := provider.Requests()
	assert.GreaterOrEqual(t, seen[1].Time.Sub(seen[0].Time), 2*time.Second)
}

// post sends a chat request through the target's client, to the target unless url is set.
func post(ctx context.Context, url string) (string, error) {
	target := activities.TargetOf(ctx)
	body := strings.NewReader(`{"model":"` + target.Model + `","max_tokens":5}`)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, cmp.Or(url, target.BaseURL)+"/chat/completions", body)
	if err != nil {
		return "", err
	}
	resp, err := target.HTTPClient.Do(request)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		err = errors.New("it went wrong")
	}
	return string(answer), err
}

func Post(ctx workflow.Context, url string) (*workflows.Result[string], error) {
	return workflows.Do[string](ctx, "Post", url, workflows.WithModel("m"))
}

func postSetup(patch string, providers ...activities.Provider) setup {
	return setup{policy: patch, options: llmretry.Options{Providers: providers}, register: func(w worker.Worker) {
		w.RegisterWorkflow(Post)
		activities.Register(w, "Post", post)
	}}
}

func TestWrappedCallWithATargetHasEveryStage(t *testing.T) {
	backup := llmtest.NewProvider(overloaded, overloaded, ok)
	t.Cleanup(backup.Close)
	r := newRig(t, llmtest.NewProvider(noCredit), postSetup(
		`{"retry":{"max_retries":0},"fallback":{"enabled":false},"outage":{"timeout":"1m"},"failover":[{"provider":"backup","model":"b"}]}`,
		activities.Provider{Name: "backup", BaseURL: backup.URL, Rename: map[string]string{"max_tokens": "max_completion_tokens"}}))
	var result workflows.Result[string]
	require.NoError(t, r.execute(Post, "").Get(r.ctx, &result))
	assert.Equal(t, "retry1:QUOTA retry1:SERVER outage1:SERVER outage2:OK", story(result.Attempts))
	assert.JSONEq(t, `{"model":"b","max_completion_tokens":5}`, string(backup.Requests()[0].Body))
	assert.Len(t, host.Of(r.plugin).Gates(), 2)
	r.replays("", Post)
}

func TestTargetsClientKeepsTheKeyFromOtherHosts(t *testing.T) {
	const key = "the-providers-own-key"
	elsewhere := llmtest.NewProvider(ok)
	t.Cleanup(elsewhere.Close)
	provider := llmtest.NewProvider(llmtest.Step{Status: http.StatusTemporaryRedirect, Header: map[string]string{"Location": elsewhere.URL + "/chat/completions"}})
	r := newRig(t, provider, postSetup("", activities.Provider{Name: "default", BaseURL: provider.URL, APIKey: key, Headers: map[string]string{"X-Token": key}}))
	require.NoError(t, r.execute(Post, "").Get(r.ctx, nil))
	require.NoError(t, r.execute(Post, elsewhere.URL).Get(r.ctx, nil))
	assert.Equal(t, "Bearer "+key, provider.Requests()[0].Header.Get("Authorization"))
	require.Len(t, elsewhere.Requests(), 2)
	for _, request := range elsewhere.Requests() {
		assert.NotContains(t, fmt.Sprint(request.Header), key)
	}
}

func TestAnswerOfAnotherAPIIsBoughtOnce(t *testing.T) {
	t.Parallel()
	for looksLike, body := range map[string]string{
		"Anthropic's Messages API": `{"type":"message","content":[{"type":"text","text":"hi"}],"stop_reason":"end_turn"}`,
		"Gemini's own API":         `data: {"candidates":[{"content":{"parts":[{"text":"hi"}]},"finishReason":"STOP"}]}` + "\n\n",
		"Ollama's own API":         `{"message":{"content":"hi"},"done":false}` + "\n" + `{"done":true}`,
		"the Responses API":        `{"object":"response","status":"completed","output":[]}`,
	} {
		t.Run(looksLike, func(t *testing.T) {
			r := newRig(t, llmtest.NewProvider(llmtest.Step{Body: body}), setup{})
			_, err := r.Chat(r.ctx, hello, starter.CallOptions{})
			assert.Contains(t, requireFailure(t, err, classify.InvalidRequest, policy.NotRetried).Message, looksLike)
			assert.Equal(t, 1, r.requests())
		})
	}
}
