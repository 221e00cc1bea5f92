package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sashabaranov/go-openai"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry"
	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/starter"
	"github.com/llmretry/llmretry/workflows"
)

func withTools(names ...string) openai.ChatCompletionRequest {
	request := prompt("go")
	for _, name := range names {
		request.Tools = append(request.Tools, openai.Tool{Type: "function", Function: &openai.FunctionDefinition{Name: name}})
	}
	return request
}

func tools(byName map[string]any) func(worker.Worker) {
	return func(w worker.Worker) {
		w.RegisterWorkflow(OwnAgent)
		for name, fn := range byName {
			w.RegisterActivityWithOptions(fn, activity.RegisterOptions{Name: name})
		}
	}
}

func TestAgentReportsEveryToolOutcomeToTheModel(t *testing.T) {
	var failures, forbidden atomic.Int32
	var together sync.WaitGroup
	together.Add(2)
	r := newRig(t, llmtest.NewProvider(llmtest.Step{ToolCalls: []llmtest.ToolCall{
		{Name: "meet", Arguments: `{"n":9007199254740993}`}, {Name: "meet", Arguments: ""}, {Name: "say", Arguments: "{}"},
		{Name: "fail", Arguments: "{}"}, {Name: "say", Arguments: `{"cut`}, {Name: "undeclared", Arguments: "{}"},
	}}, overloaded, ok), setup{register: tools(map[string]any{
		"meet": func(arguments json.RawMessage) (json.RawMessage, error) {
			together.Done()
			together.Wait() // returns only if the two calls run in parallel
			return arguments, nil
		},
		"say":        func() (string, error) { return `plain "text"`, nil },
		"fail":       func() error { failures.Add(1); return errors.New("disk full") },
		"undeclared": func() error { forbidden.Add(1); return nil },
	})})
	result, err := r.Agent(r.ctx, withTools("meet", "say", "fail"), starter.CallOptions{ID: r.id})
	require.NoError(t, err)
	assert.Equal(t, "fine", result.Text())
	assert.Equal(t, 2, result.Turns)
	seen := r.provider.Requests()
	assert.Equal(t, len(seen[0].Body)/4+len(seen[2].Body)/4, result.Usage.PromptTokens)
	assert.Equal(t, []any{
		`{"n":9007199254740993}`, `{}`, `plain "text"`, "Error: fail failed: disk full",
		"Error: invalid arguments for say: they must be one JSON object.\n\n" +
			`The call's arguments were not a JSON object, and are shown as {}. They were: {"cut`,
		`Error: unknown tool "undeclared". The tools are: meet, say, fail.`,
	}, gjson.GetBytes(seen[2].Body, `messages.#(role=="tool")#.content`).Value())
	assert.EqualValues(t, 1, failures.Load())
	assert.Zero(t, forbidden.Load())

	messages, err := r.Messages(r.ctx, r.id)
	require.NoError(t, err)
	assert.Len(t, messages, 9)
	r.replays("agent")
}

func TestAgentFailsWhenNobodyPollsItsTools(t *testing.T) {
	r := newRig(t, llmtest.NewProvider(llmtest.CallTool("say", "{}")), setup{})
	_, err := r.Agent(r.ctx, withTools("say"), starter.CallOptions{ID: r.id, Agent: workflows.AgentOptions{ToolTaskQueue: "no-tools"}})
	var failure *temporal.ApplicationError
	require.ErrorAs(t, err, &failure)
	assert.Equal(t, workflows.NoToolWorker, failure.Type())
	assert.Contains(t, failure.Message(), `"no-tools"`)
	r.replays("no-tool-worker")
}

func TestAgentFailsWhenNoWorkerHasItsTool(t *testing.T) {
	r := newRig(t, llmtest.NewProvider(llmtest.CallTool("say", "{}")), setup{})
	_, err := r.Agent(r.ctx, withTools("say"), starter.CallOptions{})
	require.ErrorContains(t, err, "has an activity named say")
	require.Equal(t, 3, r.requests())
	assert.NotContains(t, string(r.provider.Requests()[2].Body), "llmretry.Call", "the worker's activities are not the provider's business")
}

// page is the tool result of a turn, which the provider can therefore check.
func page(turn, size int) string { return strings.Repeat(fmt.Sprintf("%07d ", turn), size/8) }

// reader is a model that reads one page a turn, and checks every page so far.
func reader(t *testing.T, turns, size int, onTurn func(turn int)) *llmtest.Provider {
	return llmtest.NewProviderFunc(func(r llmtest.Request) llmtest.Step {
		pages := gjson.GetBytes(r.Body, `messages.#(role=="tool")#.content`).Array()
		for i, got := range pages {
			assert.True(t, got.Str == page(i+1, size), "page %d of turn %d", i+1, len(pages)+1)
		}
		if onTurn(len(pages) + 1); len(pages)+1 == turns {
			return ok
		}
		return llmtest.CallTool("read", fmt.Sprintf(`{"turn":%d}`, len(pages)+1))
	})
}

func readTool(size int) func(worker.Worker) {
	return tools(map[string]any{"read": func(_ context.Context, in struct{ Turn int }) (string, error) { return page(in.Turn, size), nil }})
}

func TestAgentContinuesAsNewAndOutlivesItsEarlierRuns(t *testing.T) {
	const turns, size = 9, 900 << 10
	var r *rig
	var first string
	r = newRig(t, reader(t, turns, size, func(turn int) {
		if turn != turns-1 {
			return
		}
		assert.NotEqual(t, first, r.temporal.GetWorkflow(r.ctx, r.id, "").GetRunID())
		_, err := r.temporal.WorkflowService().DeleteWorkflowExecution(r.ctx, &workflowservice.DeleteWorkflowExecutionRequest{
			Namespace: "default", WorkflowExecution: &common.WorkflowExecution{WorkflowId: r.id, RunId: first},
		})
		assert.NoError(t, err)
		assert.Eventually(t, func() bool {
			_, err := r.temporal.DescribeWorkflowExecution(r.ctx, r.id, first)
			return err != nil
		}, 90*time.Second, 100*time.Millisecond)
	}), setup{options: llmretry.Options{CacheBytes: 1}, register: readTool(size), worker: patient})

	request, err := json.Marshal(withTools("read"))
	require.NoError(t, err)
	run := r.execute(workflows.AgentWorkflow, workflows.AgentInput{Input: workflows.Input{Request: request}})
	first = run.GetRunID()
	var result workflows.AgentResult
	require.NoError(t, run.Get(r.ctx, &result))
	assert.Equal(t, turns, result.Turns)
	assert.Equal(t, turns, r.requests(), "a miss spends no request")

	messages, err := r.Messages(r.ctx, r.id)
	require.NoError(t, err)
	assert.Len(t, messages, 2*turns)
	replayer, err := llmtest.NewReplayer(worker.WorkflowReplayerOptions{DisableDeadlockDetection: true})
	require.NoError(t, err)
	require.NoError(t, replayer.Replay(r.history("")))
}

func OwnAgent(ctx workflow.Context) (string, error) {
	result, err := workflows.Agent(ctx, withTools("read"), workflows.AgentOptions{},
		workflows.WithPolicy(func(p *policy.Policy) { p.Failover = nil }))
	if err != nil {
		return "", err
	}
	return fmt.Sprint(result.Text(), " after ", result.Turns), nil
}

func TestAgentFunctionMovesALongLoopToAChild(t *testing.T) {
	const turns, size = 6, 1200 << 10
	r := newRig(t, reader(t, turns, size, func(int) {}), setup{options: llmretry.Options{CacheBytes: 1}, register: readTool(size), worker: patient})
	var got string
	require.NoError(t, r.execute(OwnAgent).Get(r.ctx, &got))
	assert.Equal(t, "fine after 6", got)
	assert.Contains(t, string(r.historyBytes()), "the agent loop, from turn")
	messages, err := r.Messages(r.ctx, r.id)
	require.NoError(t, err)
	assert.Len(t, messages, 2*turns)
	r.replays("", OwnAgent)
}

func TestChildKeepsAwayFromAnExcludedBackup(t *testing.T) {
	backup, read := llmtest.NewProvider(ok), llmtest.CallTool("read", `{"turn":1}`)
	s := withBackup(t, backup, `{"failover":[{"provider":"backup"}]}`)
	s.register, s.worker = readTool(1200<<10), patient
	r := newRig(t, llmtest.NewProvider(read, read, read, read, read, noCredit), s)
	_ = requireFailure(t, r.execute(OwnAgent).Get(r.ctx, nil), classify.Quota, policy.NotRetried)
	assert.Contains(t, string(r.historyBytes()), "the agent loop, from turn")
	assert.Empty(t, backup.Requests())
}

func TestHistoryHoldsEachMessageAFixedNumberOfTimes(t *testing.T) {
	const turns, size = 20, 4 << 10
	r := newRig(t, reader(t, turns, size, func(int) {}), setup{register: readTool(size)})
	_, err := r.Agent(r.ctx, withTools("read"), starter.CallOptions{ID: r.id})
	require.NoError(t, err)
	stored := string(r.historyBytes())
	assert.Equal(t, 1, strings.Count(stored, page(1, size)), "only as the tool's result")
	assert.Equal(t, 2, strings.Count(stored, `"tools"`), "the workflow's input, and the first activity's")
	assert.Equal(t, 1, strings.Count(stored, "MutableSideEffect"))
}

// Edits keeps two conversations, rewrites the past of one, and carries both.
func Edits(ctx workflow.Context, carried []*workflows.Carried) error {
	var errs []error
	check := func(err error) { errs = append(errs, err) }
	reply := func(c *workflows.Conversation, text string) {
		check(c.Append(openai.ChatCompletionMessage{Role: "user", Content: text}))
		_, err := c.Reply(ctx)
		check(err)
	}
	for _, from := range carried {
		c, err := workflows.ResumeConversation(ctx, from)
		if err != nil {
			return err
		}
		reply(c, "again")
	}
	if carried != nil {
		return errors.Join(errs...)
	}
	a, errA := workflows.NewConversation(ctx, prompt("a"))
	b, errB := workflows.NewConversation(ctx, prompt("b"))
	if errA != nil || errB != nil {
		return errors.Join(errA, errB)
	}
	reply(a, "1")
	reply(b, "2")
	check(a.Replace(a.Messages()[1:]))
	reply(a, "3")
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return workflow.NewContinueAsNewError(ctx, Edits, []*workflows.Carried{a.Carry(ctx), b.Carry(ctx)})
}

func TestConversationsSendTheSameBytesWithOrWithoutACache(t *testing.T) {
	t.Parallel()
	for name, cacheBytes := range map[string]int{"cache": 0, "no cache": 1} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, llmtest.NewProvider(), setup{options: llmretry.Options{CacheBytes: cacheBytes}, register: registering(Edits)})
			require.NoError(t, r.execute(Edits, nil).Get(r.ctx, nil))
			var sent []string
			for _, seen := range r.provider.Requests() {
				sent = append(sent, fmt.Sprint(gjson.GetBytes(seen.Body, "messages.#.content").Value()))
			}
			assert.Equal(t, []string{"[a 1]", "[b 2]", "[1 ok 3]", "[1 ok 3 ok again]", "[b 2 ok again]"}, sent)
			r.replays("", Edits)
		})
	}
}

func TestAgentShrinksOnOverflowAndStopsAtItsLimits(t *testing.T) {
	t.Parallel()
	read := llmtest.CallTool("read", `{"turn":1}`)
	for stopped, tc := range map[string]struct {
		loop     workflows.AgentOptions
		requests int
		roles    string
	}{
		"max_turns":        {workflows.AgentOptions{MaxTurns: 4, DropOldest: true}, 5, `["user","assistant","tool"]`},
		"max_total_tokens": {workflows.AgentOptions{MaxTotalTokens: 100}, 2, `["user","assistant","tool"]`},
	} {
		t.Run(stopped, func(t *testing.T) {
			r := newRig(t, llmtest.NewProvider(read, read, read, overflow, read), setup{register: readTool(1000)})
			result, err := r.Agent(r.ctx, withTools("read"), starter.CallOptions{ID: r.id, Agent: tc.loop})
			require.NoError(t, err)
			assert.Equal(t, stopped, result.Stopped)
			require.Equal(t, tc.requests, r.requests())
			assert.JSONEq(t, tc.roles, gjson.GetBytes(r.provider.Requests()[tc.requests-1].Body, "messages.#.role").Raw)
			r.replays("")
		})
	}
}
