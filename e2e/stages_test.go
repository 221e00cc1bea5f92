package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/temporal"

	"github.com/llmretry/llmretry"
	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/starter"
	"github.com/llmretry/llmretry/workflows"
)

var (
	ok         = llmtest.Answer("fine")
	overloaded = llmtest.Fail(503, "The engine is overloaded")
	// broken is as transient as overloaded, but holds no stock keyword.
	broken    = llmtest.Fail(500, "boom")
	throttled = llmtest.Fail(429, "Rate limit reached for requests")
	badKey    = llmtest.Fail(401, "Incorrect API key provided, try again")
	noCredit  = llmtest.Fail(429, "You exceeded your current quota, please check your plan and billing details")
	malformed = llmtest.Fail(400, "Invalid value for 'temperature'")
	overflow  = llmtest.Fail(400, "This model's maximum context length is 8192 tokens")
)

func steps(list ...llmtest.Step) []llmtest.Step { return list }

func TestRequestsMadeByEachModeAndStage(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		name, policy string
		script       []llmtest.Step
		requests     int
		code         classify.Code
		stop         policy.Stop
		history      string
	}{
		{name: "success", script: steps(ok), requests: 1, history: "success"},
		{name: "rescued by the retry stage", script: steps(overloaded, broken, ok), requests: 3},
		{name: "rescued by the fallback stage", script: append(slices.Repeat(steps(overloaded), 7), ok), requests: 8, history: "fallback"},
		{name: "both budgets spent", script: steps(overloaded), requests: 9, code: classify.Server, stop: policy.BudgetSpent, history: "exhausted"},
		{name: "no keyword", script: steps(broken), requests: 6, code: classify.Server, stop: policy.BudgetSpent},
		{
			name: "each fallback failure must match again", policy: `{"retry":{"max_retries":0}}`,
			script: steps(overloaded, overloaded, broken, ok), requests: 3, code: classify.Server, stop: policy.NotRetried,
		},
		{name: "permanent, despite a stock keyword", script: steps(badKey), requests: 1, code: classify.Auth, stop: policy.NotRetried, history: "permanent"},
		{name: "quota under 429", script: steps(noCredit), requests: 1, code: classify.Quota, stop: policy.NotRetried},
		{
			name: "user's keyword overrules the classifier", policy: `{"fallback":{"keywords":["INCORRECT api key"]}}`,
			script: steps(badKey), requests: 4, code: classify.Auth, stop: policy.BudgetSpent,
		},
		{
			name: "case-sensitive keyword", policy: `{"fallback":{"keywords":["INCORRECT"],"case_sensitive":true}}`,
			script: steps(badKey), requests: 1, code: classify.Auth, stop: policy.NotRetried,
		},
		{
			name: "Temporal's wrapper text is not searched", policy: `{"fallback":{"keywords":["activity error","e2e","retryable","AUTH"]}}`,
			script: steps(badKey), requests: 1, code: classify.Auth, stop: policy.NotRetried,
		},
		{name: "any", policy: `{"retry":{"mode":"any","max_retries":2}}`, script: steps(malformed), requests: 3, code: classify.InvalidRequest, stop: policy.BudgetSpent},
		{name: "whitelist", policy: `{"retry":{"codes":"auth"}}`, script: steps(badKey, overloaded), requests: 2, code: classify.Server, stop: policy.NotRetried},
		{
			name: "blacklist", policy: `{"retry":{"mode":"blacklist","codes":["SERVER"]}}`,
			script: steps(malformed, overloaded), requests: 2, code: classify.Server, stop: policy.NotRetried,
		},
		{name: "default blacklist", policy: `{"retry":{"mode":"blacklist"}}`, script: steps(broken, badKey), requests: 2, code: classify.Auth, stop: policy.NotRetried},
		{name: "one attempt", policy: `{"retry":{"max_retries":0},"fallback":{"max_retries":0}}`, script: steps(overloaded), requests: 1, code: classify.Server, stop: policy.BudgetSpent},
		{name: "fallback disabled", policy: `{"fallback":{"enabled":false}}`, script: steps(overloaded), requests: 6, code: classify.Server, stop: policy.BudgetSpent},
		{
			name: "policy disabled", policy: `{"enabled":false,"retry":{"max_retries":0}}`,
			script: steps(overloaded.RetryAfter(time.Millisecond)), requests: 6, code: classify.Server, stop: policy.BudgetSpent,
		},
		{name: "stated wait too long", script: steps(throttled.RetryAfter(2 * time.Hour)), requests: 1, code: classify.RateLimit, stop: policy.WaitTooLong},
		{name: "stated wait capped", policy: `{"retry":{"retry_after":"cap"}}`, script: steps(throttled.RetryAfter(2*time.Hour), ok), requests: 2},
		{name: "cut connection", script: steps(llmtest.Step{Cut: true}, llmtest.Step{Text: "half", Cut: true}, ok), requests: 3},
		{name: "empty answers", script: steps(llmtest.Answer("")), requests: 9, code: classify.EmptyResponse, stop: policy.BudgetSpent},
		{
			name: "timeouts reach the fallback stage", policy: `{"retry":{"max_retries":1},"fallback":{"max_retries":1},"timeouts":{"request":"2s"}}`,
			script: steps(llmtest.Step{Stall: true}), requests: 3, code: classify.Timeout, stop: policy.BudgetSpent,
		},
		{name: "deadline before a wait", policy: `{"timeouts":{"call":"1m"}}`, script: steps(throttled.RetryAfter(2 * time.Minute)), requests: 1, code: classify.RateLimit, stop: policy.Deadline},
		{name: "deadline in a request", policy: `{"timeouts":{"call":"8s"}}`, script: steps(llmtest.Step{Stall: true}), requests: 1, code: classify.Timeout, stop: policy.Deadline},
	} {
		t.Run(tc.name, func(t *testing.T) {
			r := newRig(t, llmtest.NewProvider(tc.script...), setup{policy: tc.policy})
			result, err := r.chat()
			if tc.code == "" {
				require.NoError(t, err)
				assert.Equal(t, "fine", result.Response.Choices[0].Message.Content)
				assert.Equal(t, policy.Target{Provider: "default", Model: "m"}, result.Target)
				assert.Len(t, result.Attempts, tc.requests)
			} else {
				assert.Len(t, requireFailure(t, err, tc.code, tc.stop).Attempts, tc.requests)
			}
			assert.Equal(t, tc.requests, r.requests())
			r.replays(tc.history)
		})
	}
}

func TestRetryStageIsOneActivity(t *testing.T) {
	r := newRig(t, llmtest.NewProvider(overloaded, overloaded, ok), setup{})
	result, err := r.chat()
	require.NoError(t, err)
	assert.Equal(t, "retry1:SERVER retry2:SERVER retry3:OK", story(result.Attempts))

	var budgets, attempts []int32
	for _, event := range r.history("").Events {
		if scheduled := event.GetActivityTaskScheduledEventAttributes(); scheduled != nil {
			budgets = append(budgets, scheduled.RetryPolicy.MaximumAttempts)
		}
		if started := event.GetActivityTaskStartedEventAttributes(); started != nil {
			attempts = append(attempts, started.Attempt)
		}
	}
	assert.Equal(t, []int32{6}, budgets)
	assert.Equal(t, []int32{3}, attempts)
}

func TestStatedWaitsAreFloors(t *testing.T) {
	short, long := 150*time.Millisecond, 2*time.Second
	r := newRig(t, llmtest.NewProvider(throttled.RetryAfter(short), throttled.RetryAfter(long), throttled.RetryAfter(long), ok),
		setup{policy: `{"retry":{"max_retries":2,"jitter":1},"fallback":{"jitter":1}}`})
	result, err := r.chat()
	require.NoError(t, err)
	require.Equal(t, "retry1:RATE_LIMIT retry2:RATE_LIMIT retry3:RATE_LIMIT fallback1:OK", story(result.Attempts))
	seen := r.provider.Requests()
	for i, wait := range []time.Duration{short, long, long} {
		assert.GreaterOrEqual(t, seen[i+1].Time.Sub(seen[i].Time), wait)
		assert.Contains(t, result.Attempts[i].Why, "stated wait")
	}
	assert.Contains(t, result.Attempts[2].Why, `keyword "rate limit"`)
}

func TestFailureIsTypedOnBothSides(t *testing.T) {
	r := newRig(t, llmtest.NewProvider(throttled.RetryAfter(2*time.Hour)), setup{})
	_, err := r.chat()
	require.ErrorIs(t, err, classify.RateLimit)
	require.ErrorIs(t, err, classify.ErrTransient)
	require.NotErrorIs(t, err, classify.ErrPermanent)
	var failure *classify.Failure
	require.ErrorAs(t, err, &failure)
	assert.Equal(t, 2*time.Hour, failure.Wait)
	assert.Equal(t, 429, failure.Status)

	var headline *temporal.ApplicationError
	require.ErrorAs(t, r.temporal.GetWorkflow(r.ctx, r.id, "").Get(r.ctx, nil), &headline)
	assert.Equal(t, "RATE_LIMIT", headline.Type())
	assert.Equal(t, "RATE_LIMIT: Rate limit reached for requests", headline.Message())
}

func TestPolicyChangeAppliesFromTheNextCall(t *testing.T) {
	path := filepath.Join(t.TempDir(), "llmretry.yaml")
	require.NoError(t, os.WriteFile(path, []byte("retry: {max_retries: 2}"), 0o600))
	r := newRig(t, llmtest.NewProvider(broken.RetryAfter(time.Minute), broken), setup{options: llmretry.Options{ConfigFile: path}})
	r.startChat()
	waiting := r.await(starter.Waiting, "retry 1 of 2")

	require.NoError(t, os.WriteFile(path, []byte("retry: {max_retries: 0}\npacing: {enabled: false}"), 0o600))
	require.NoError(t, r.RetryNow(r.ctx, waiting))
	_, err := r.chat()
	assert.Len(t, requireFailure(t, err, classify.Server, policy.BudgetSpent).Attempts, 3)

	_, err = r.Chat(r.ctx, hello, starter.CallOptions{})
	assert.Len(t, requireFailure(t, err, classify.Server, policy.BudgetSpent).Attempts, 1)
	_, err = r.Chat(r.ctx, hello, starter.CallOptions{Policy: json.RawMessage(`{"retry":{"max_retries":1}}`)})
	assert.Len(t, requireFailure(t, err, classify.Server, policy.BudgetSpent).Attempts, 2)
}

func TestBadInputFailsWithoutARequest(t *testing.T) {
	t.Parallel()
	for input, want := range map[string]string{
		`{}`:                      "must be a JSON object",
		`"hello"`:                 "the input must be an object",
		`{"request":[]}`:          "must be a JSON object",
		`{"base_url":"http://x"}`: `unknown field "base_url"`,
		`{"request":{},"provider":"http://127.0.0.1:1"}`:   "no provider is named",
		`{"request":{},"policy":{"retry":{"mode":"all"}}}`: "retry.mode",
	} {
		t.Run(want, func(t *testing.T) {
			r := newRig(t, llmtest.NewProvider(), setup{})
			err := r.execute(workflows.ChatWorkflow, json.RawMessage(input)).Get(r.ctx, nil)
			assert.Contains(t, requireFailure(t, err, classify.InvalidRequest, policy.NotRetried).Message, want)
			assert.Zero(t, r.requests())
		})
	}
}

func TestSameIDJoinsOrIsRefused(t *testing.T) {
	r := newRig(t, llmtest.NewProvider(), setup{})
	first, err := r.chat()
	require.NoError(t, err)
	reordered := json.RawMessage(`{"messages": [{"content": "hello", "role": "user"}], "model": "m", "stream": true}`)
	again, err := r.Chat(r.ctx, reordered, starter.CallOptions{ID: r.id})
	require.NoError(t, err)
	assert.Equal(t, first, again)

	_, err = r.Chat(r.ctx, hello, starter.CallOptions{ID: r.id, Fields: map[string]any{"seed": 1}})
	require.ErrorIs(t, err, starter.ErrDifferentRequest)
	assert.Equal(t, 1, r.requests())
}

func TestNoWorkerIsAnErrorNotAHang(t *testing.T) {
	r := newRig(t, llmtest.NewProvider(), setup{})
	_, err := starter.New(r.temporal, starter.Options{TaskQueue: "deserted"}).Chat(r.ctx, hello, starter.CallOptions{})
	require.ErrorIs(t, err, starter.ErrNoWorker)
	assert.ErrorContains(t, err, `"deserted"`)
}

func TestDisabledPolicyRecordsTheDefaultsThatItUses(t *testing.T) {
	r := newRig(t, llmtest.NewProvider(), setup{policy: `{"enabled":false,"retry":{"max_retries":0}}`})
	_, err := r.chat()
	require.NoError(t, err)
	var markers string
	for _, event := range r.history("").Events {
		markers += event.GetMarkerRecordedEventAttributes().String()
	}
	assert.Contains(t, markers, "llmretry.default-retry")
	r.replays("disabled")
}
