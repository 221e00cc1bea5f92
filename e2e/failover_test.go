package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sashabaranov/go-openai"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/llmretry/llmretry"
	"github.com/llmretry/llmretry/activities"
	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/host"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/starter"
	"github.com/llmretry/llmretry/workflows"
)

func withBackup(t *testing.T, backup *llmtest.Provider, patch string) setup {
	t.Cleanup(backup.Close)
	return setup{policy: patch, options: llmretry.Options{Providers: []activities.Provider{backup.Named("backup")}}}
}

func TestFailover(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		name, retry     string
		failure         llmtest.Step
		primary, backup int
		history         string
	}{
		{name: "after both stages", failure: overloaded, primary: 9, backup: 1},
		{name: "at once on quota", failure: noCredit, primary: 1, backup: 1, history: "failover"},
		{name: "at once on auth, even in mode any", retry: `"mode":"any"`, failure: badKey, primary: 1, backup: 1},
		{name: "at once on overflow", failure: overflow, primary: 1, backup: 1},
		{name: "at once on too long a wait", failure: throttled.RetryAfter(2 * time.Hour), primary: 1, backup: 1},
		{name: "not for a bad request", failure: malformed, primary: 1},
	} {
		t.Run(tc.name, func(t *testing.T) {
			backup := llmtest.NewProvider(ok)
			r := newRig(t, llmtest.NewProvider(tc.failure), withBackup(t, backup,
				`{"retry":{`+tc.retry+`},"failover":[{"provider":"default"},{"provider":"backup","model":"b"}]}`))
			result, err := r.chat()
			assert.Equal(t, tc.primary, r.requests())
			require.Len(t, backup.Requests(), tc.backup)
			if tc.backup == 0 {
				require.ErrorIs(t, err, classify.InvalidRequest)
				return
			}
			require.NoError(t, err)
			assert.Equal(t, policy.Target{Provider: "backup", Model: "b"}, result.Target)
			assert.Equal(t, `{"model":"b","messages":[{"role":"user","content":"hello"}]}`, string(backup.Requests()[0].Body))
			assert.Contains(t, result.Attempts[tc.primary-1].Why, "failover to backup/b")
			r.replays(tc.history)
		})
	}
}

func TestUnknownBackupIsPassedOver(t *testing.T) {
	backup := llmtest.NewProvider(noCredit, ok)
	r := newRig(t, llmtest.NewProvider(noCredit), withBackup(t, backup, `{"hold":{"codes":["QUOTA"]}}`))
	_, err := r.Start(r.ctx, workflows.ChatWorkflow, hello, starter.CallOptions{
		ID: r.id, Policy: json.RawMessage(`{"failover":[{"provider":"gone"},{"provider":"backup"},{"provider":"gone too"}]}`),
	})
	require.NoError(t, err)
	held := r.await(starter.Held, "hold")
	assert.Equal(t, classify.Quota, held.Cause.Code)
	require.NoError(t, r.Resume(r.ctx, held, policy.Target{}))

	var result workflows.ChatResult
	require.NoError(t, r.Wait(r.ctx, r.id, &result, nil))
	assert.Equal(t, "backup", result.Target.Provider)
	assert.Equal(t, "retry1:QUOTA retry1:NOT_FOUND retry1:QUOTA retry1:NOT_FOUND retry1:QUOTA retry1:NOT_FOUND retry1:OK", story(result.Attempts))
}

func TestListOfOnlyTheOwnTargetWaitsOutAnOutage(t *testing.T) {
	var recovered atomic.Bool
	r := newRig(t, llmtest.NewProviderFunc(func(llmtest.Request) llmtest.Step {
		if recovered.Load() {
			return ok
		}
		return overloaded
	}), setup{policy: `{` + usualOutage + `,"retry":{"initial_delay":"500ms","max_delay":"2s","max_retries":20},"failover":[{"provider":"default"}]}`})
	for range 20 {
		_, err := r.Start(r.ctx, workflows.ChatWorkflow, hello, starter.CallOptions{})
		require.NoError(t, err)
	}
	r.eventually("an outage", func() bool { gates := host.Of(r.plugin).Gates(); return len(gates) == 1 && gates[0].Mode == "outage" })
	r.startChat()
	r.eventually("a deferral", func() bool { return strings.Contains(string(r.historyBytes()), `"outage":true`) })
	recovered.Store(true)
	_, err := r.chat()
	require.NoError(t, err)
	r.replays("")
}

func TestHeldEmbeddingsAreNotResumedOnAnotherModel(t *testing.T) {
	r := newRig(t, llmtest.NewProvider(noCredit, ok), setup{policy: `{"hold":{"codes":["QUOTA"]}}`})
	_, err := r.Start(r.ctx, workflows.EmbeddingsWorkflow, openai.EmbeddingRequest{Model: "small", Input: "abc"}, starter.CallOptions{ID: r.id})
	require.NoError(t, err)
	held, other := r.await(starter.Held, "hold"), policy.Target{Model: "large"}
	require.ErrorContains(t, r.Resume(r.ctx, held, other), "embeddings stay on small")
	require.NoError(t, r.temporal.SignalWorkflow(r.ctx, r.id, "", wire.SteerSignal, wire.Steer{Action: wire.Resume, Target: other}))
	r.eventually("the hold to go on", func() bool { return strings.Count(string(r.historyBytes()), "until it is resumed") == 2 })

	require.NoError(t, r.Resume(r.ctx, held, policy.Target{Model: "small"}))
	var result workflows.EmbeddingsResult
	require.NoError(t, r.Wait(r.ctx, r.id, &result, nil))
	assert.Equal(t, "small", result.Target.Model)
	assert.Equal(t, 2, r.requests())
	r.replays("")
}

func TestEmbeddingsNeverChangeModel(t *testing.T) {
	backup := llmtest.NewProvider(ok)
	r := newRig(t, llmtest.NewProvider(noCredit), withBackup(t, backup, `{"failover":[{"provider":"backup","model":"chat"},{"provider":"backup"}]}`))
	result, err := r.Embeddings(r.ctx, openai.EmbeddingRequest{Model: "small", Input: "abc"}, starter.CallOptions{})
	require.NoError(t, err)
	assert.Equal(t, policy.Target{Provider: "backup", Model: "small"}, result.Target)
	assert.Len(t, backup.Requests(), 1)
}

func TestHoldUntilResumed(t *testing.T) {
	r := newRig(t, llmtest.NewProviderFunc(func(r llmtest.Request) llmtest.Step {
		if gjson.GetBytes(r.Body, "model").Str == "cheap" {
			return ok
		}
		return noCredit
	}), setup{policy: `{"hold":{"codes":["QUOTA"]}}`})
	r.startChat()
	held := r.await(starter.Held, "hold")
	assert.Equal(t, classify.Quota, held.Cause.Code)
	assert.WithinDuration(t, time.Now().Add(24*time.Hour), held.Until, 5*time.Minute)
	require.ErrorIs(t, r.RetryNow(r.ctx, held), starter.ErrWrongState)

	// A typo does not lose the call.
	require.NoError(t, r.Resume(r.ctx, held, policy.Target{Provider: "typo"}))
	r.eventually("held again", func() bool { return r.await(starter.Held, "hold").Cause.Code == classify.InvalidRequest })

	require.NoError(t, r.Resume(r.ctx, held, policy.Target{Model: "cheap"}))
	result, err := r.chat()
	require.NoError(t, err)
	assert.Equal(t, "retry1:QUOTA retry1:INVALID_REQUEST retry1:OK", story(result.Attempts))
	assert.Equal(t, policy.Target{Provider: "default", Model: "cheap"}, result.Target)
	r.replays("hold")
}

func TestHoldExpires(t *testing.T) {
	r := newRig(t, llmtest.NewProvider(noCredit), setup{policy: `{"hold":{"codes":["QUOTA"],"timeout":"1s"}}`})
	_, err := r.chat()
	_ = requireFailure(t, err, classify.Quota, policy.HoldExpired)
	assert.Equal(t, 1, r.requests())
}

func TestOutageSendsCallsToTheBackupWithFewProbes(t *testing.T) {
	const calls = 60
	backup := llmtest.NewProvider(ok)
	r := newRig(t, llmtest.NewProvider(overloaded), withBackup(t, backup,
		`{"retry":{"initial_delay":"500ms","max_delay":"1s"},"failover":[{"provider":"backup"}]}`))
	outcomes := make(chan error, calls)
	for range calls {
		go func() {
			_, err := r.Chat(r.ctx, hello, starter.CallOptions{})
			outcomes <- err
		}()
	}
	for range calls {
		require.NoError(t, <-outcomes)
	}
	assert.Len(t, backup.Requests(), calls)
	assert.Less(t, r.requests(), calls*3, "alone, each call would send nine")
}

func TestShutGateDefersOtherCallsWithoutSpendingRetries(t *testing.T) {
	r := newRig(t, llmtest.NewProvider(throttled.RetryAfter(10*time.Minute)), setup{policy: `{"retry":{"max_retries":0},"fallback":{"enabled":false}}`})
	// The gate spends a few calls on testing a long pause before it believes it.
	var queued starter.Call
	for n, prefix := 0, r.id; queued.Until.IsZero(); n++ {
		require.Less(t, n, 10, "no call was deferred")
		r.id = fmt.Sprint(prefix, "-", n)
		sent := r.requests()
		r.startChat()
		r.eventually("a request or a durable wait", func() bool {
			if calls, _ := r.Inspect(r.ctx, r.id); len(calls) == 1 && calls[0].State == starter.Queued {
				queued = calls[0]
			}
			return !queued.Until.IsZero() || r.requests() > sent
		})
	}
	assert.Equal(t, "first attempt", queued.Position())
	assert.Empty(t, queued.Attempts)

	require.NoError(t, r.RetryNow(r.ctx, queued))
	err := r.Wait(r.ctx, r.id, nil, nil)
	assert.Equal(t, "retry1:RATE_LIMIT", story(requireFailure(t, err, classify.RateLimit, policy.BudgetSpent).Attempts))
	r.replays("deferred")
}
