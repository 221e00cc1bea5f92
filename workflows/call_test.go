package workflows_test

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/sashabaranov/go-openai"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry"
	"github.com/llmretry/llmretry/activities"
	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/workflows"
)

var (
	ok         = llmtest.Answer("fine")
	overloaded = llmtest.Fail(503, "overloaded")
	overflow   = llmtest.Fail(400, "This model's maximum context length is 8192 tokens")
	hello      = json.RawMessage(`{"model":"m","messages":[{"role":"user","content":"hello"}]}`)
)

func scripted(t *testing.T, steps ...llmtest.Step) *llmtest.Provider {
	provider := llmtest.NewProvider(steps...)
	t.Cleanup(provider.Close)
	return provider
}

func run(env *testsuite.TestWorkflowEnvironment, body func(workflow.Context) error) error {
	env.ExecuteWorkflow(body)
	return env.GetWorkflowError()
}

func TestBudgetsBelongToOneCall(t *testing.T) {
	oneCall := append(slices.Repeat([]llmtest.Step{overloaded.RetryAfter(10 * time.Minute)}, 8), ok)
	provider := scripted(t, slices.Repeat(oneCall, 3)...)
	require.NoError(t, run(provider.Environment(), func(ctx workflow.Context) error {
		start := workflow.Now(ctx)
		for range 3 {
			result, err := workflows.Chat(ctx, hello)
			if err != nil {
				return err
			}
			assert.Len(t, result.Attempts, 9)
		}
		assert.GreaterOrEqual(t, workflow.Now(ctx).Sub(start), 24*10*time.Minute)
		return nil
	}))
	assert.Len(t, provider.Requests(), 27)
}

func TestLongLogKeepsItsEnds(t *testing.T) {
	provider := scripted(t, overloaded)
	err := run(provider.Environment(), func(ctx workflow.Context) error {
		_, err := workflows.Chat(ctx, hello, workflows.WithPolicy(func(p *policy.Policy) {
			p.Retry.MaxRetries, p.Fallback.MaxRetries, p.Outage.Timeout = 50, 50, new(policy.Duration(0))
			p.Failover = []policy.Target{{Model: "b"}, {Model: "c"}}
		}))
		return err
	})
	failure, found := workflows.AsError(err)
	require.True(t, found)
	assert.Len(t, provider.Requests(), 303)
	require.Len(t, failure.Attempts, 200)
	assert.Equal(t, "m", failure.Attempts[0].Target.Model)
	assert.Equal(t, 50, failure.Attempts[199].Number)
}

func TestDeadlineCutsAHoldShort(t *testing.T) {
	provider := scripted(t, llmtest.Fail(402, "Insufficient credits"))
	err := run(provider.Environment(), func(ctx workflow.Context) error {
		start := workflow.Now(ctx)
		_, err := workflows.Chat(ctx, hello, workflows.WithPolicy(func(p *policy.Policy) {
			p.Hold.Codes, p.Timeouts.Call = policy.Codes{classify.Quota}, policy.Duration(time.Hour)
		}))
		assert.InDelta(t, time.Hour, workflow.Now(ctx).Sub(start), float64(time.Second))
		return err
	})
	failure, found := workflows.AsError(err)
	require.True(t, found)
	assert.Equal(t, classify.Quota, failure.Code)
	assert.Equal(t, policy.Deadline, failure.Stop)
}

func TestDetailsFenceTheProvidersText(t *testing.T) {
	provider := scripted(t, llmtest.Fail(503, "busy\n```\n[click](http://x) <b>"), ok)
	require.NoError(t, run(provider.Environment(), func(ctx workflow.Context) error {
		_, err := workflows.Chat(ctx, hello)
		assert.Regexp(t, "^Attempts of call 1\n\n```text\n[^`\n]*<b>[^`\n]*\n[^`\n]* OK\n```$", workflow.GetCurrentDetails(ctx))
		return err
	}))
}

func TestCallFromAnUpdateHandler(t *testing.T) {
	env := scripted(t, ok).Environment()
	env.RegisterDelayedCallback(func() { env.UpdateWorkflowNoRejection("ask", "1", t) }, time.Second)
	var answer string
	require.NoError(t, run(env, func(ctx workflow.Context) error {
		if err := workflow.SetUpdateHandler(ctx, "ask", func(ctx workflow.Context) error {
			result, err := workflows.Chat(ctx, hello)
			if err == nil {
				answer = result.Text()
			}
			return err
		}); err != nil {
			return err
		}
		return workflow.Await(ctx, func() bool { return answer != "" })
	}))
	assert.Equal(t, "fine", answer)
}

func TestMissingPluginIsNamed(t *testing.T) {
	var suite testsuite.WorkflowTestSuite
	assert.ErrorContains(t, run(suite.NewTestWorkflowEnvironment(), func(ctx workflow.Context) error {
		_, err := workflows.Chat(ctx, hello)
		return err
	}), "add the llmretry plugin")
}

func TestTypedRequestsKeepWhatTemporalsConverterWouldLose(t *testing.T) {
	provider := scripted(t, ok, llmtest.Step{Body: `{"data":[{"embedding":"AACAPwAAAEA="}]}`})
	require.NoError(t, run(provider.Environment(), func(ctx workflow.Context) error {
		response, err := workflows.Responses(ctx, openai.CreateResponseRequest{Model: "m", Input: "hi", ExtraBody: map[string]any{"vendor": 1}})
		if err != nil {
			return err
		}
		assert.Equal(t, "fine", response.Text())
		vectors, err := workflows.Embeddings(ctx, openai.EmbeddingRequest{Model: "e", Input: "hi", ExtraBody: map[string]any{"a.b": 2}})
		if err != nil {
			return err
		}
		assert.Equal(t, []float32{1, 2}, vectors.Response.Data[0].Embedding)
		return nil
	}))
	assert.JSONEq(t, `{"model":"m","input":"hi","vendor":1}`, string(provider.Requests()[0].Body))
	assert.JSONEq(t, `{"model":"e","input":"hi","a.b":2}`, string(provider.Requests()[1].Body))
}

func TestConversationStaysWhereAnOperatorMovedIt(t *testing.T) {
	provider := scripted(t, llmtest.Fail(402, "Insufficient credits"), ok)
	env := provider.Environment()
	env.RegisterDelayedCallback(func() {
		env.SignalWorkflow(wire.SteerSignal, wire.Steer{Action: wire.Resume, Target: policy.Target{Model: "cheap"}})
	}, 8*time.Hour)
	require.NoError(t, run(env, func(ctx workflow.Context) error {
		chat, err := workflows.NewConversation(ctx, hello, workflows.WithPolicy(func(p *policy.Policy) { p.Hold.Codes = policy.Codes{classify.Quota} }))
		for i := 0; err == nil && i < 3; i++ {
			_, err = chat.Reply(ctx)
		}
		return err
	}))
	require.Len(t, provider.Requests(), 4)
	assert.Contains(t, string(provider.Requests()[3].Body), `"model":"cheap"`)
}

func TestFailoverToAModelStaysOnTheCallsProvider(t *testing.T) {
	hosted, private := scripted(t, ok), scripted(t, overflow, ok)
	env := hosted.Environment(func(o *llmretry.Options) { o.Providers = append(o.Providers, private.Named("private")) })
	require.NoError(t, run(env, func(ctx workflow.Context) error {
		_, err := workflows.Chat(ctx, hello, workflows.WithProvider("private"),
			workflows.WithPolicy(func(p *policy.Policy) { p.Failover = []policy.Target{{Model: "larger"}} }))
		return err
	}))
	assert.Empty(t, hosted.Requests())
}

func TestPanickingSinkDoesNotCostTheAnswer(t *testing.T) {
	provider := scripted(t, ok)
	env := provider.Environment(func(o *llmretry.Options) { o.Sink = func(activities.Token) { panic("oops") } })
	require.NoError(t, run(env, func(ctx workflow.Context) error {
		_, err := workflows.Chat(ctx, hello, workflows.WithField("stream", true))
		return err
	}))
	assert.Len(t, provider.Requests(), 1)
}

func TestPrintedErrorSaysItOnce(t *testing.T) {
	require.NoError(t, run(scripted(t, llmtest.Fail(401, "bad key")).Environment(), func(ctx workflow.Context) error {
		_, err := workflows.Chat(ctx, hello)
		assert.EqualError(t, err, "AUTH: bad key (type: AUTH, retryable: false): not retried, after 1 attempt")
		return nil
	}))
}

func TestBackgroundResponseIsPolledInSkippedTime(t *testing.T) {
	queued := llmtest.Step{Body: `{"id":"resp_1","status":"queued"}`}
	for name, tc := range map[string]struct {
		script   []llmtest.Step
		deadline time.Duration
		want     error
	}{
		"it ends":               {script: []llmtest.Step{queued, queued, overloaded.RetryAfter(10 * time.Minute), ok}},
		"it meets the deadline": {script: []llmtest.Step{queued}, deadline: 10 * time.Minute, want: classify.Timeout},
	} {
		t.Run(name, func(t *testing.T) {
			require.NoError(t, run(scripted(t, tc.script...).Environment(), func(ctx workflow.Context) error {
				start := workflow.Now(ctx)
				_, err := workflows.Responses(ctx, hello, workflows.WithPolicy(func(p *policy.Policy) { p.Timeouts.Call = policy.Duration(tc.deadline) }))
				assert.ErrorIs(t, err, tc.want)
				assert.InDelta(t, 10*time.Minute, workflow.Now(ctx).Sub(start), float64(time.Minute))
				return nil
			}))
		})
	}
}

func TestPluginOfYourOwnWorksInTheSDKsOwnEnvironment(t *testing.T) {
	provider := scripted(t, overloaded.RetryAfter(time.Hour), overloaded, ok)
	plugin := llmretry.MustNew(llmretry.Options{Providers: []activities.Provider{provider.Named("default")}})
	var suite testsuite.WorkflowTestSuite
	require.NoError(t, run(suite.NewTestWorkflowEnvironment().SetWorkerOptions(worker.Options{Plugins: []worker.Plugin{plugin}}), func(ctx workflow.Context) error {
		_, err := workflows.Chat(ctx, hello)
		return err
	}))
}

func TestASkippedWaitIsLoggedInFull(t *testing.T) {
	provider := scripted(t, overloaded.RetryAfter(time.Minute), ok)
	require.NoError(t, run(provider.Environment(), func(ctx workflow.Context) error {
		result, err := workflows.Chat(ctx, hello)
		if err == nil {
			assert.GreaterOrEqual(t, result.Attempts[0].Wait.Std(), time.Minute)
			assert.NotContains(t, result.Attempts[0].Why, "operator")
		}
		return err
	}))
}
