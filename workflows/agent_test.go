package workflows_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/workflows"
)

var (
	withTool = json.RawMessage(`{"model":"m","messages":[{"role":"user","content":"go"}],"tools":[{"function":{"name":"work"}}]}`)
	callWork = llmtest.CallTool("work", "{}")
)

func environmentWith(provider *llmtest.Provider, work func() (string, error)) *testsuite.TestWorkflowEnvironment {
	env := provider.Environment()
	env.RegisterActivityWithOptions(work, activity.RegisterOptions{Name: "work"})
	return env
}

func runAgent(env *testsuite.TestWorkflowEnvironment, loop workflows.AgentOptions, opts ...workflows.Option) (result *workflows.AgentResult, err error) {
	err = run(env, func(ctx workflow.Context) (err error) {
		result, err = workflows.Agent(ctx, withTool, loop, opts...)
		return err
	})
	return result, err
}

func TestAgentStopsAtItsLimitsWithoutRunningMoreTools(t *testing.T) {
	for _, tc := range []struct {
		loop    workflows.AgentOptions
		stopped string
		turns   int
	}{
		{stopped: "max_turns", turns: 50},
		{loop: workflows.AgentOptions{MaxTurns: 3}, stopped: "max_turns", turns: 3},
		{loop: workflows.AgentOptions{MaxTotalTokens: 50}, stopped: "max_total_tokens", turns: 2},
	} {
		ran := 0
		result, err := runAgent(environmentWith(scripted(t, callWork), func() (string, error) { ran++; return "done", nil }), tc.loop)
		require.NoError(t, err)
		assert.Equal(t, tc.stopped, result.Stopped)
		assert.Equal(t, tc.turns, result.Turns)
		assert.Equal(t, tc.turns-1, ran)
	}
}

func TestToolIsRetriedOnlyOnRequest(t *testing.T) {
	for attempts, want := range map[int]int{0: 1, 3: 3} {
		ran := 0
		env := environmentWith(scripted(t, callWork, ok), func() (string, error) { ran++; return "", errors.New("no") })
		_, err := runAgent(env, workflows.AgentOptions{ToolAttempts: attempts})
		require.NoError(t, err)
		assert.Equal(t, want, ran)
	}
}

func TestOverflow(t *testing.T) {
	work := func() (string, error) { return strings.Repeat("x", 1000), nil }
	anyMode := workflows.WithPolicy(func(p *policy.Policy) { p.Retry.Mode = policy.Any })

	t.Run("is not retried as it is", func(t *testing.T) {
		provider := scripted(t, overflow)
		_, err := runAgent(environmentWith(provider, work), workflows.AgentOptions{DropOldest: true}, anyMode)
		failure, _ := workflows.AsError(err)
		require.ErrorIs(t, failure, classify.ContextWindowExceeded)
		assert.Len(t, provider.Requests(), 1)
	})
	t.Run("goes on once shrunk", func(t *testing.T) {
		provider := scripted(t, callWork, callWork, callWork, overflow, ok)
		result, err := runAgent(environmentWith(provider, work), workflows.AgentOptions{DropOldest: true})
		require.NoError(t, err)
		assert.Equal(t, 4, result.Turns)
		assert.JSONEq(t, `["user","assistant","tool"]`, gjson.GetBytes(provider.Requests()[4].Body, "messages.#.role").Raw)
	})
}

func TestDropOldest(t *testing.T) {
	roles := map[byte]string{'s': "system", 'u': "user", 'a': "assistant", 't': "tool"}
	for before, want := range map[string]string{
		"s u1 a1 u2 a2 u3 a3 u4":     "s u3 a3 u4",
		"u1 a1 u2 a2 u3 a3 u4 a4 u5": "u4 a4 u5",
		"s u a1 t t a2 t a3 t a4 t":  "s u a4 t",
		"u1 a1 u2 a2 t a3 t t t t":   "u2 a3 t t t t",
		"s u a t t":                  "s u a t t",
		"s u":                        "s u",
	} {
		var messages []json.RawMessage
		for name := range strings.FieldsSeq(before) {
			// Padded to one size, so that half of the text is half of the messages.
			messages = append(messages, fmt.Appendf(nil, "%-50s", fmt.Sprintf(`{"role":%q,"name":%q}`, roles[name[0]], name)))
		}
		kept, err := workflows.DropOldest(nil, messages)
		require.NoError(t, err)
		var names []string
		for _, message := range kept {
			names = append(names, gjson.GetBytes(message, "name").Str)
		}
		assert.Equal(t, want, strings.Join(names, " "), before)
	}
}

func TestAgentContinuesAsNewInTheTestEnvironment(t *testing.T) {
	large := strings.Repeat("x", 3<<19)
	provider := scripted(t, callWork, ok)
	options := worker.Options{Plugins: []worker.Plugin{provider.Plugin()}}
	env := llmtest.NewEnvironment(options)
	env.RegisterActivityWithOptions(func() (string, error) { return large, nil }, activity.RegisterOptions{Name: "work"})
	env.SetContinueAsNewSuggested(true)
	env.ExecuteWorkflow(workflows.AgentWorkflow, workflows.AgentInput{Input: workflows.Input{Request: withTool}})
	var continued *workflow.ContinueAsNewError
	require.ErrorAs(t, env.GetWorkflowError(), &continued)
	var input json.RawMessage
	require.NoError(t, converter.GetDefaultDataConverter().FromPayloads(continued.Input, &input))
	assert.Less(t, len(input), 1000)

	env = llmtest.NewEnvironment(options)
	env.ExecuteWorkflow(workflows.AgentWorkflow, input)
	var result workflows.AgentResult
	require.NoError(t, env.GetWorkflowResult(&result))
	assert.Equal(t, 2, result.Turns)
	assert.Contains(t, string(provider.Requests()[1].Body), large)
}

func TestAgentFunctionHandsItsPolicyToTheChild(t *testing.T) {
	provider := scripted(t, callWork, overloaded)
	env := environmentWith(provider, func() (string, error) { return strings.Repeat("x", 300<<10), nil })
	env.SetContinueAsNewSuggested(true)
	_, err := runAgent(env, workflows.AgentOptions{}, workflows.WithPolicy(func(p *policy.Policy) { p.Retry.MaxRetries = 1 }))
	failure, _ := workflows.AsError(err)
	require.ErrorIs(t, failure, classify.Server)
	assert.Len(t, provider.Requests(), 1+2+3)
}

func TestOverflowIsShrunkEvenIfTheBackupFailsOtherwise(t *testing.T) {
	provider := scripted(t, callWork, callWork, overflow, llmtest.Fail(402, "Insufficient credits"), ok)
	env := environmentWith(provider, func() (string, error) { return strings.Repeat("x", 1000), nil })
	result, err := runAgent(env, workflows.AgentOptions{DropOldest: true},
		workflows.WithPolicy(func(p *policy.Policy) { p.Failover = []policy.Target{{Model: "backup"}} }))
	require.NoError(t, err)
	assert.Equal(t, "fine", result.Text())
}

func TestToolQueueThatMayBeBusyGetsAToolsTime(t *testing.T) {
	for name, tc := range map[string]struct {
		found  []*bool // what each check finds; the last repeats
		waited time.Duration
	}{
		"it never had a worker":  {[]*bool{new(false)}, 20 * time.Second},
		"the server cannot tell": {[]*bool{nil}, 13 * time.Minute},
		"its worker went quiet":  {[]*bool{new(true), new(false)}, 13 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			env := llmtest.NewEnvironment(worker.Options{
				Plugins: []worker.Plugin{scripted(t, callWork).Plugin()}, Interceptors: []interceptor.WorkerInterceptor{&busyQueue{found: tc.found}},
			})
			start := env.Now()
			_, err := runAgent(env, workflows.AgentOptions{ToolTaskQueue: "tools"})
			require.ErrorContains(t, err, workflows.NoToolWorker)
			assert.InDelta(t, tc.waited, env.Now().Sub(start), float64(5*time.Second))
		})
	}
}

// busyQueue never starts a tool, and scripts the checks of its queue.
type busyQueue struct {
	interceptor.WorkerInterceptorBase
	interceptor.WorkflowOutboundInterceptorBase
	found []*bool
}

func (q *busyQueue) InterceptWorkflow(_ workflow.Context, next interceptor.WorkflowInboundInterceptor) interceptor.WorkflowInboundInterceptor {
	return &busyQueueInbound{interceptor.WorkflowInboundInterceptorBase{Next: next}, q}
}

type busyQueueInbound struct {
	interceptor.WorkflowInboundInterceptorBase
	queue *busyQueue
}

func (i *busyQueueInbound) Init(next interceptor.WorkflowOutboundInterceptor) error {
	i.queue.Next = next
	return i.Next.Init(i.queue)
}

func (q *busyQueue) ExecuteActivity(ctx workflow.Context, name string, args ...any) workflow.Future {
	result, set := workflow.NewFuture(ctx)
	switch name {
	case "work":
		_ = workflow.Sleep(ctx, workflow.GetActivityOptions(ctx).ScheduleToStartTimeout)
		set.SetError(temporal.NewTimeoutError(enums.TIMEOUT_TYPE_SCHEDULE_TO_START, nil))
	case wire.PollersActivity:
		found, _ := converter.GetDefaultDataConverter().ToPayloads(q.found[0])
		if set.SetValue(found); len(q.found) > 1 {
			q.found = q.found[1:]
		}
	default:
		return q.Next.ExecuteActivity(ctx, name, args...)
	}
	return result
}
