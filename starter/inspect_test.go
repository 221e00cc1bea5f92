package starter_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/starter"
)

const (
	scheduled = enums.PENDING_ACTIVITY_STATE_SCHEDULED
	started   = enums.PENDING_ACTIVITY_STATE_STARTED
)

// failedOnce is the heartbeat that an activity leaves after its first attempt has failed.
var failedOnce = wire.Progress{
	Call: 1, State: wire.Waiting, Stage: policy.RetryStage, Retry: 1, Of: 5, Execution: 1,
	Attempts: []policy.Attempt{{ID: 1, Number: 1, Code: classify.Server}},
}

func TestInspectSaysWhereACallIs(t *testing.T) {
	resumed := inActivity(started, 1)
	resumed.memo = inMemo(wire.Held, classify.Quota).memo
	for name, test := range map[string]struct {
		workflow *fakeWorkflow
		want     string
	}{
		"before any heartbeat": {inActivity(started, 1), "running, first attempt, []"},
		"between executions":   {inActivity(scheduled, 2, failedOnce), "waiting, retry 1 of 5, [SERVER]"},
		"in the next one":      {inActivity(started, 2, failedOnce), "running, retry 1 of 5, [SERVER]"},
		"after a crash":        {inActivity(scheduled, 3, failedOnce), "waiting, retry 2 of 5, [SERVER TIMEOUT]"},
		"held":                 {inMemo(wire.Held, classify.Quota), "held, hold, [QUOTA]"},
		"newer than its memo":  {resumed, "running, first attempt, [QUOTA]"},
	} {
		t.Run(name, func(t *testing.T) {
			_, c := newFake(map[string]*fakeWorkflow{"w": test.workflow})
			calls, err := c.Inspect(t.Context(), "w")
			require.NoError(t, err)
			require.Len(t, calls, 1)
			var codes []string
			for _, attempt := range calls[0].Attempts {
				codes = append(codes, string(attempt.Code))
			}
			require.Equal(t, test.want, fmt.Sprintf("%s, %s, %v", calls[0].State, calls[0].Position(), codes))
		})
	}
}

func TestTheServerSaysWhenABackoffEnds(t *testing.T) {
	due := time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	w := inActivity(scheduled, 2, failedOnce)
	w.activities[0].NextAttemptScheduleTime = timestamppb.New(due)
	_, c := newFake(map[string]*fakeWorkflow{"w": w})

	calls, err := c.Inspect(t.Context(), "w")
	require.NoError(t, err)
	require.Equal(t, due, calls[0].Until)
}

func TestInspectIgnoresEarlierRunsAndOtherActivities(t *testing.T) {
	w := inActivity(scheduled, 2)
	w.activities[0].ActivityId = "7"
	w.memo = inMemo(wire.Held, classify.Quota, func(p *wire.Progress) { p.RunID = "earlier" }).memo
	_, c := newFake(map[string]*fakeWorkflow{"w": w})

	calls, err := c.Inspect(t.Context(), "w")
	require.NoError(t, err)
	require.Empty(t, calls)
}

func TestStatusSaysWhenThereIsNoWorker(t *testing.T) {
	for name, test := range map[string]struct {
		sincePoll time.Duration
		ping      bool
		queryErr  error
		noWorker  bool
	}{
		"a recent poll":   {sincePoll: time.Minute, queryErr: context.DeadlineExceeded},
		"an old poll":     {sincePoll: 2 * time.Minute, noWorker: true},
		"no answer":       {ping: true, queryErr: context.DeadlineExceeded, noWorker: true},
		"a rejected ping": {ping: true, queryErr: serviceerror.NewQueryFailed("unknown query")},
	} {
		t.Run(name, func(t *testing.T) {
			f, _ := newFake(map[string]*fakeWorkflow{"w": {}})
			f.lastPoll, f.queryErr = time.Now().Add(-test.sincePoll), test.queryErr

			status, err := starter.New(f, starter.Options{PingWorkers: test.ping}).Status(t.Context(), "w")
			require.NoError(t, err)
			require.Equal(t, "running", status.Status)
			require.Equal(t, test.noWorker, status.NoWorker)
		})
	}
}

func TestListFindsTheStuckCallsThatMatch(t *testing.T) {
	_, c := newFake(map[string]*fakeWorkflow{
		"healthy":  inActivity(started, 1),
		"held":     inMemo(wire.Held, classify.Quota),
		"retrying": inActivity(started, 2, failedOnce),
		"waiting":  inMemo(wire.Waiting, classify.Server),
		"gone":     nil, // The index lags, so it can list a workflow that the server has dropped.
	})
	for filter, want := range map[starter.Filter][]string{
		{}:                      {"held", "retrying", "waiting"},
		{Code: classify.Server}: {"retrying", "waiting"},
		{State: starter.Held}:   {"held"},
		{WorkflowID: "waiting"}: {"waiting"},
		{Provider: "other"}:     nil,
		{Model: "other"}:        nil,
	} {
		calls, err := c.List(t.Context(), filter)
		require.NoError(t, err)
		require.Equal(t, want, workflowIDs(calls), "%+v", filter)
	}
}

func TestListGoesOnPastAWorkflowThatItCannotDecode(t *testing.T) {
	encrypted := inMemo(wire.Held, classify.Quota)
	encrypted.memo[wire.MemoKey(1)].Metadata["encoding"] = []byte("binary/encrypted")
	_, c := newFake(map[string]*fakeWorkflow{"encrypted": encrypted, "plain": inMemo(wire.Held, classify.Quota)})

	calls, err := c.List(t.Context(), starter.Filter{})
	require.ErrorIs(t, err, starter.ErrUndecodable)
	require.Equal(t, []string{"plain"}, workflowIDs(calls))
}

func workflowIDs(calls []starter.Call) (ids []string) {
	for _, call := range calls {
		ids = append(ids, call.WorkflowID)
	}
	return ids
}
