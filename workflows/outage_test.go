package workflows_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry"
	"github.com/llmretry/llmretry/activities"
	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/host"
	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/workflows"
)

// downFor returns a provider that fails until so much of its environment's time has passed.
func downFor(t *testing.T, length time.Duration, failure llmtest.Step) (*llmtest.Provider, *testsuite.TestWorkflowEnvironment) {
	var recovered atomic.Bool
	provider := llmtest.NewProviderFunc(func(llmtest.Request) llmtest.Step {
		if recovered.Load() {
			return ok
		}
		return failure
	})
	t.Cleanup(provider.Close)
	env := provider.Environment()
	env.RegisterDelayedCallback(func() { recovered.Store(true) }, length)
	return provider, env
}

func withPatch(t *testing.T, patch string) func(*llmretry.Options) {
	p, err := policy.Default().Patch([]byte(patch))
	require.NoError(t, err)
	return func(o *llmretry.Options) { o.Policy = &p }
}

// chatOnce returns a lone call's failure, if any, and how long the call took.
func chatOnce(t *testing.T, env *testsuite.TestWorkflowEnvironment) (failure *workflows.Error, took time.Duration) {
	require.NoError(t, run(env, func(ctx workflow.Context) error {
		start := workflow.Now(ctx)
		_, err := workflows.Chat(ctx, hello)
		failure, _ = workflows.AsError(err)
		took = workflow.Now(ctx).Sub(start)
		return nil
	}))
	return failure, took
}

func TestCallsOutlastAnOutage(t *testing.T) {
	for name, failure := range map[string]llmtest.Step{
		"503": overloaded, "Retry-After: 1": llmtest.Fail(429, "slow down").RetryAfter(time.Second),
		"no keyword": llmtest.Fail(500, "oops"), "in a 200": {Body: `{"error":{"code":503,"message":"overloaded"}}`},
	} {
		for _, calls := range []int{1, 5, 20} {
			t.Run(fmt.Sprint(name, "/", calls), func(t *testing.T) {
				const length = 20 * time.Minute
				provider, env := downFor(t, length, failure)
				require.NoError(t, run(env, func(ctx workflow.Context) error {
					start := workflow.Now(ctx)
					_, errs := workflows.ChatEach(ctx, slices.Repeat([]json.RawMessage{hello}, calls))
					assert.Equal(t, make([]error, calls), errs)
					assert.InDelta(t, length, workflow.Now(ctx).Sub(start), float64(61*time.Second), "the first answer wakes the rest")
					return nil
				}))
				assert.LessOrEqual(t, len(provider.Requests()), 10*calls+26, "however many wait, they ask about once a minute")
			})
		}
	}
}

func TestWhatIsWaitedOut(t *testing.T) {
	cut, empty := llmtest.Step{Text: "a b c d", Cut: true}, llmtest.Step{Body: `{"choices":[]}`}
	midStream := llmtest.Step{Body: `data: {"choices":[{"delta":{"content":"a"}}]}` + "\n\n" + `data: {"error":{"code":503,"message":"overloaded"}}` + "\n\n"}
	noJitter := `"fallback":{"jitter":0}`
	for name, tc := range map[string]struct {
		patch    string
		script   []llmtest.Step
		requests int
		stop     policy.Stop
	}{
		"an outage, for an hour":              {noJitter, []llmtest.Step{overloaded}, 9 + 64, policy.OutageTimeout},
		"OpenAI's 500":                        {`"outage":{"timeout":"0s"}`, []llmtest.Step{llmtest.Fail(500, "The server had an error while processing your request.")}, 9, policy.BudgetSpent},
		"not cut answers":                     {"", []llmtest.Step{cut}, 9, policy.BudgetSpent},
		"not empty answers":                   {"", []llmtest.Step{empty}, 9, policy.BudgetSpent},
		"not errors in mid-stream":            {"", []llmtest.Step{midStream}, 9, policy.BudgetSpent},
		"not an address that never responded": {"", []llmtest.Step{{Cut: true}}, 9, policy.BudgetSpent},
		"an address that once did":            {noJitter, []llmtest.Step{overloaded, {Cut: true}}, 9 + 64, policy.OutageTimeout},
		"paid failures keep a budget":         {"", append(slices.Repeat([]llmtest.Step{overloaded}, 12), empty), 12 + 6, policy.BudgetSpent},
		"a permanent failure ends it":         {"", append(slices.Repeat([]llmtest.Step{overloaded}, 12), llmtest.Fail(401, "bad key")), 13, policy.NotRetried},
		"not with fewer retries":              {`"retry":{"max_retries":4}`, []llmtest.Step{overloaded}, 8, policy.BudgetSpent},
		"not with fewer fallback retries":     {`"fallback":{"max_retries":2}`, []llmtest.Step{overloaded}, 8, policy.BudgetSpent},
		"not without the fallback stage":      {`"fallback":{"enabled":false}`, []llmtest.Step{overloaded}, 6, policy.BudgetSpent},
		"unless the policy asks":              {`"retry":{"max_retries":0},"fallback":{"enabled":false,"jitter":0},"outage":{"timeout":"10s"}`, []llmtest.Step{overloaded}, 1 + 3, policy.OutageTimeout},
		"not a code that the mode leaves out": {`"retry":{"codes":["TIMEOUT"]}`, []llmtest.Step{overloaded}, 1, policy.NotRetried},
		"not past the deadline":               {noJitter + `,"timeouts":{"call":"80s"}`, []llmtest.Step{overloaded}, 9 + 4, policy.Deadline},
		"before a hold":                       {noJitter + `,"hold":{"codes":["SERVER"]}`, []llmtest.Step{overloaded}, 9 + 64, policy.HoldExpired},
	} {
		t.Run(name, func(t *testing.T) {
			provider := scripted(t, tc.script...)
			failure, _ := chatOnce(t, provider.Environment(withPatch(t, "{"+tc.patch+"}")))
			require.NotNil(t, failure)
			assert.Equal(t, tc.stop, failure.Stop)
			assert.Len(t, provider.Requests(), tc.requests)
		})
	}
}

func TestOutageWaitGoesRoundTheTargetsThatMayComeBack(t *testing.T) {
	var asked string
	provider := llmtest.NewProviderFunc(func(r llmtest.Request) llmtest.Step {
		model := gjson.GetBytes(r.Body, "model").Str
		switch asked += model; {
		case model == "b":
			return llmtest.Fail(402, "Insufficient credits")
		case r.Number < 12:
			return overloaded
		default:
			return ok
		}
	})
	defer provider.Close()
	failure, _ := chatOnce(t, provider.Environment(withPatch(t,
		`{"retry":{"max_retries":1},"fallback":{"enabled":false},"outage":{"timeout":"1h"},"failover":[{"model":"b"},{"model":"c"}]}`)))
	assert.Nil(t, failure)
	assert.Equal(t, "mmbcc"+"mc"+"mc"+"mc"+"m", asked)
}

func TestOutageWaitHonoursAStatedWait(t *testing.T) {
	provider := scripted(t, append(slices.Repeat([]llmtest.Step{overloaded}, 9), overloaded.RetryAfter(10*time.Minute), ok)...)
	failure, took := chatOnce(t, provider.Environment())
	assert.Nil(t, failure)
	assert.Greater(t, took, 10*time.Minute)
}

func TestServerErrorThatOnlyOneRequestGetsIsNotWaitedOut(t *testing.T) {
	poison := json.RawMessage(`{"model":"m","user":"poison"}`)
	provider := llmtest.NewProviderFunc(func(r llmtest.Request) llmtest.Step {
		if gjson.GetBytes(r.Body, "user").Exists() {
			return llmtest.Fail(500, "internal error")
		}
		return ok
	})
	defer provider.Close()
	require.NoError(t, run(provider.Environment(), func(ctx workflow.Context) error {
		workflow.Go(ctx, func(ctx workflow.Context) {
			for workflow.Sleep(ctx, 400*time.Millisecond) == nil {
				_, _ = workflows.Chat(ctx, hello)
			}
		})
		_, errs := workflows.ChatEach(ctx, []json.RawMessage{poison, poison, poison})
		for _, err := range errs {
			failure, _ := workflows.AsError(err)
			assert.Len(t, failure.Attempts, 9)
		}
		return nil
	}))
}

func TestMistypedAddressFailsWithinItsBudgets(t *testing.T) {
	gone := llmtest.NewProvider()
	gone.Close()
	env := scripted(t).Environment(func(o *llmretry.Options) { o.Providers = []activities.Provider{gone.Named("default")} })
	failure, took := chatOnce(t, env)
	require.ErrorIs(t, failure, classify.Transport)
	assert.Less(t, took, time.Minute)
}

func TestParkedCallsKeepTheirOwnTimeouts(t *testing.T) {
	require.NoError(t, run(scripted(t, overloaded).Environment(), func(ctx workflow.Context) error {
		start, running := workflow.Now(ctx), workflow.NewWaitGroup(ctx)
		for _, deadline := range []time.Duration{0, 0, 0, 10 * time.Minute, 30 * time.Minute} {
			running.Go(ctx, func(ctx workflow.Context) {
				_, err := workflows.Chat(ctx, hello, workflows.WithPolicy(func(p *policy.Policy) { p.Timeouts.Call = policy.Duration(deadline) }))
				assert.ErrorIs(t, err, classify.Server)
				if deadline == 0 {
					deadline = time.Hour + time.Minute
				}
				assert.WithinRange(t, workflow.Now(ctx), start.Add(deadline-61*time.Second), start.Add(deadline))
			})
		}
		running.Wait(ctx)
		return nil
	}))
}

func TestEachReturnsEveryResultOrErrorInOrder(t *testing.T) {
	provider := llmtest.NewProviderFunc(func(r llmtest.Request) llmtest.Step {
		if n := gjson.GetBytes(r.Body, "seed"); n.Int()%7 != 0 {
			return llmtest.Answer(n.Raw)
		}
		return llmtest.Fail(400, "no")
	})
	defer provider.Close()
	var requests []json.RawMessage
	for i := range 100 {
		requests = append(requests, fmt.Appendf(nil, `{"model":"m","seed":%d}`, i))
	}
	require.NoError(t, run(provider.Environment(), func(ctx workflow.Context) error {
		results, errs := workflows.ChatEach(ctx, requests)
		for i := range requests {
			if i%7 == 0 {
				assert.ErrorIs(t, errs[i], classify.InvalidRequest)
			} else if assert.NoError(t, errs[i]) {
				assert.Equal(t, fmt.Sprint(i), results[i].Text())
			}
		}
		ctx, cancel := workflow.WithCancel(ctx)
		cancel()
		_, errs = workflows.ChatEach(ctx, requests)
		assert.ErrorIs(t, errs[99], classify.Aborted)
		return nil
	}))
	assert.Len(t, provider.Requests(), 100)
}

func TestCancelDuringARoundOfTheOutageWaitCancelsTheWorkflow(t *testing.T) {
	var env *testsuite.TestWorkflowEnvironment
	provider := llmtest.NewProviderFunc(func(r llmtest.Request) llmtest.Step {
		if r.Number < 11 {
			return overloaded
		}
		env.CancelWorkflow()
		return llmtest.Step{Stall: true}
	})
	defer provider.Close()
	env = provider.Environment()
	err := run(env, func(ctx workflow.Context) error {
		_, err := workflows.Chat(ctx, hello)
		return err
	})
	assert.True(t, temporal.IsCanceledError(err), err)
}

func TestOneAnswerAtTheStartDoesNotHideAnOutage(t *testing.T) {
	var up atomic.Bool
	provider := llmtest.NewProviderFunc(func(r llmtest.Request) llmtest.Step {
		if r.Number == 2 || up.Load() {
			return ok
		}
		time.Sleep(10 * time.Millisecond) // workers judge by the real clock
		return overloaded
	})
	defer provider.Close()
	env := provider.Environment()
	env.RegisterDelayedCallback(func() { up.Store(true) }, 2*time.Minute)
	require.NoError(t, run(env, func(ctx workflow.Context) error {
		workflow.Go(ctx, func(ctx workflow.Context) {
			_ = workflow.Sleep(ctx, 100*time.Millisecond)
			_, _ = workflows.Chat(ctx, hello)
		})
		_, err := workflows.Chat(ctx, hello)
		return err
	}))
}

func TestTimeInAQueueIsNoPartOfAnOutage(t *testing.T) {
	var queued, back, refused atomic.Bool
	provider := llmtest.NewProviderFunc(func(llmtest.Request) llmtest.Step {
		if back.Load() && refused.Swap(true) {
			return ok
		}
		return overloaded
	})
	defer provider.Close()
	plugin := provider.Plugin()
	host.Of(plugin).Defer = func(string) (time.Duration, bool) { return 5 * time.Minute, queued.Load() && !back.Load() }
	env := llmtest.NewEnvironment(worker.Options{Plugins: []worker.Plugin{plugin}})
	env.RegisterDelayedCallback(func() { queued.Store(true) }, 2*time.Minute)
	env.RegisterDelayedCallback(func() { back.Store(true) }, 72*time.Minute)
	failure, took := chatOnce(t, env)
	assert.Nil(t, failure)
	assert.Greater(t, took, 72*time.Minute)
}
