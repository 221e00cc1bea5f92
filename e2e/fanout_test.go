package e2e

import (
	"encoding/json"
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry"
	"github.com/llmretry/llmretry/activities"
	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/starter"
	"github.com/llmretry/llmretry/workflows"
)

func Batch(ctx workflow.Context, calls int) error {
	_, errs := workflows.ChatEach(ctx, slices.Repeat([]json.RawMessage{hello}, calls))
	return errors.Join(errs...)
}

func Urgent(ctx workflow.Context) error {
	_, err := workflows.Chat(workflow.WithPriority(ctx, temporal.Priority{PriorityKey: 1}), hello)
	return err
}

func fanOutSetup(patch string, limits ...activities.Limit) setup {
	return setup{
		policy: patch, options: llmretry.Options{Pacing: activities.Pacing{Limits: limits}},
		worker: worker.Options{MaxConcurrentActivityExecutionSize: 40},
		register: func(w worker.Worker) {
			w.RegisterWorkflow(Batch)
			w.RegisterWorkflow(Urgent)
		},
	}
}

func (r *rig) openCalls(state starter.State) []starter.Call {
	calls, _ := r.Inspect(r.ctx, r.id)
	return slices.DeleteFunc(calls, func(c starter.Call) bool { return c.State != state })
}

func TestFanOutParksTheCallsThatMustWait(t *testing.T) {
	const calls = 100
	s := fanOutSetup("", activities.Limit{RequestsPerMinute: 360})
	// The first limit is so slow that calls must wait however slowly a busy server hands them out.
	r := newRig(t, llmtest.NewProvider(ok), fanOutSetup("", activities.Limit{RequestsPerMinute: 20}))
	run := r.execute(Batch, calls)
	r.eventually("parked calls to be listed", func() bool { return len(r.openCalls(starter.Queued)) > 30 })
	r.worker.Stop()
	r.startWorker(s)
	r.eventually("half of the answers", func() bool { return r.requests() > calls/2 })
	r.worker.Stop()
	r.startWorker(s)

	require.NoError(t, run.Get(r.ctx, nil))
	assert.Equal(t, calls, r.requests())
	// Each call may be deferred once as the line finds its window, and once by the worker that stopped.
	assert.Less(t, len(r.history("").GetEvents()), 7*calls+6*calls)
	r.replays("", Batch)
}

func TestFanOutInAnOutageAsksThroughOneCall(t *testing.T) {
	const calls = 40
	provider, recovered := switchable(overloaded)
	r := newRig(t, provider, fanOutSetup(`{"retry":{"max_retries":0},"fallback":{"enabled":false,"initial_delay":"200ms"},"outage":{"timeout":"1h"}}`))
	run := r.execute(Batch, calls)
	r.eventually("five rounds", func() bool {
		return slices.ContainsFunc(r.openCalls(starter.Waiting), func(c starter.Call) bool { return c.Retry >= 5 })
	})
	assert.LessOrEqual(t, r.requests(), calls+6)
	recovered.Store(true)
	require.NoError(t, run.Get(r.ctx, nil))
	r.replays("", Batch)
}

func TestUrgentCallTakesTheNextTurn(t *testing.T) {
	r := newRig(t, llmtest.NewProvider(ok), fanOutSetup("", activities.Limit{RequestsPerMinute: 60}))
	r.execute(Batch, 30)
	r.eventually("a queue", func() bool { return r.requests() > 1 })
	before := r.requests()
	defer func() { _ = r.temporal.TerminateWorkflow(r.ctx, r.id, "", "") }()
	run, err := r.temporal.ExecuteWorkflow(r.ctx, client.StartWorkflowOptions{TaskQueue: r.id}, Urgent)
	require.NoError(t, err)
	require.NoError(t, run.Get(r.ctx, nil))
	assert.Less(t, r.requests()-before, 6, "of the twenty that wait in the worker")
}
