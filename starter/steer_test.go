package starter_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/starter"
)

func firstCalls(workflowIDs ...string) (calls []starter.Call) {
	for _, id := range workflowIDs {
		calls = append(calls, starter.Call{WorkflowID: id, Number: 1, TaskQueue: "queue"})
	}
	return calls
}

func TestSteerActsOnEachCallThatStillMatches(t *testing.T) {
	f, c := newFake(map[string]*fakeWorkflow{
		"quota":   inMemo(wire.Held, classify.Quota),
		"auth":    inMemo(wire.Held, classify.Auth),
		"waiting": inMemo(wire.Waiting, classify.Quota),
	})
	calls, backup := firstCalls("gone", "auth", "waiting", "quota"), policy.Target{Model: "backup"}

	results := c.Steer(t.Context(), starter.Resume, calls, starter.SteerOptions{Target: backup, If: starter.Filter{Code: classify.Quota}.Matches})

	require.Len(t, results, 4)
	for i, result := range results[:3] {
		require.Equal(t, calls[i], result.Call)
		require.ErrorIs(t, result.Err, starter.ErrWrongState, result.Call.WorkflowID)
	}
	require.Equal(t, starter.SteerResult{Call: calls[3]}, results[3])
	require.Equal(t, map[string]wire.Steer{"quota": {Action: wire.Resume, Call: 1, Target: backup}}, f.signals)
}

func TestSteerStoresAnActionWhenThereIsNoWorker(t *testing.T) {
	f, c := newFake(map[string]*fakeWorkflow{"w": inMemo(wire.Waiting, classify.Server)})
	f.lastPoll = time.Now().Add(-time.Hour)

	results := c.Steer(t.Context(), starter.RetryNow, firstCalls("w", "gone"), starter.SteerOptions{})

	require.True(t, results[0].NoWorker)
	require.False(t, results[1].NoWorker, "nothing was stored for it")
	require.Equal(t, wire.Steer{Action: wire.RetryNow, Call: 1, NextID: 2}, f.signals["w"])
}

func TestAnActionInTheWrongStateSendsNothing(t *testing.T) {
	f, c := newFake(map[string]*fakeWorkflow{"held": inMemo(wire.Held, classify.Quota), "sent": inActivity(started, 1)})
	ctx := t.Context()

	require.ErrorIs(t, c.RetryNow(ctx, starter.Call{WorkflowID: "held", Number: 1}), starter.ErrWrongState)
	require.ErrorIs(t, c.RetryNow(ctx, starter.Call{WorkflowID: "sent", Number: 1}), starter.ErrWrongState)
	require.ErrorIs(t, c.Cancel(ctx, starter.Call{WorkflowID: "held", Number: 2}), starter.ErrWrongState)
	outdated := starter.Call{WorkflowID: "sent", Number: 1, State: starter.Held}
	require.ErrorIs(t, c.Resume(ctx, outdated, policy.Target{}), starter.ErrWrongState)
	require.Empty(t, f.signals)
}

func TestResumeRefusesATargetThatTheCallCannotUse(t *testing.T) {
	_, c := newFake(map[string]*fakeWorkflow{
		"embeddings": inMemo(wire.Held, classify.Quota, func(p *wire.Progress) { p.API = answer.Embeddings }),
		"wrapped":    inMemo(wire.Held, classify.Quota, func(p *wire.Progress) { p.Wrapped = true }),
	})
	resume := func(id string, target policy.Target) error { return c.Resume(t.Context(), firstCalls(id)[0], target) }

	require.ErrorContains(t, resume("embeddings", policy.Target{Model: "other"}), "embeddings stay on m")
	require.NoError(t, resume("embeddings", policy.Target{Provider: "other", Model: "m"}))
	require.ErrorContains(t, resume("wrapped", policy.Target{Provider: "other"}), "wrapped activity")
	require.NoError(t, resume("wrapped", policy.Target{}))
}

func TestCancelSavesTheLogThatOnlyTheHeartbeatHas(t *testing.T) {
	f, c := newFake(map[string]*fakeWorkflow{"w": inActivity(started, 2, failedOnce)})

	require.NoError(t, c.Cancel(t.Context(), firstCalls("w")[0]))
	log := f.signals["w"].Attempts
	require.Len(t, log, 2)
	require.Equal(t, failedOnce.Attempts, log[:1])
	require.Equal(t, classify.Aborted, log[1].Code, "the request in flight")
}
