package e2e

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/workflows"
)

type overfilled struct {
	Answered int
	Refusal  string
	Warned   bool
}

// Overfill fills most of its history, and then asks at once for more than the rest can hold.
func Overfill(ctx workflow.Context) (result overfilled, err error) {
	for range 22 {
		if err := workflow.ExecuteActivity(workflow.WithStartToCloseTimeout(ctx, time.Minute), Ballast).Get(ctx, nil); err != nil {
			return result, err
		}
	}
	result.Warned = workflows.ShouldContinueAsNew(ctx)
	if _, err := workflows.Chat(ctx, hello); err != nil {
		return result, err
	}
	_, errs := workflows.ChatEach(ctx, slices.Repeat([]json.RawMessage{hello}, 60))
	for _, err := range errs {
		if err == nil {
			result.Answered++
		} else {
			result.Refusal = err.Error()
		}
	}
	return result, nil
}

func Ballast(context.Context) ([]byte, error) { return make([]byte, 2000<<10), nil }

func TestCallsStopBeforeHistoryIsFull(t *testing.T) {
	r := newRig(t, llmtest.NewProvider(llmtest.Answer(strings.Repeat("x", 200<<10))), setup{
		policy: `{"hold":{"codes":["REQUEST_TOO_LARGE"]}}`,
		register: func(w worker.Worker) {
			w.RegisterWorkflow(Overfill)
			w.RegisterActivity(Ballast)
		},
	})
	var result overfilled
	require.NoError(t, r.execute(Overfill).Get(r.ctx, &result))
	assert.True(t, result.Warned)
	assert.Regexp(t, "REQUEST_TOO_LARGE.*child workflows, or continue-as-new", result.Refusal)
	assert.Greater(t, result.Answered, 15, "it stopped with room to spare")
	assert.Equal(t, 1+result.Answered, r.requests(), "a refused call is not paid for")

	replayer, err := llmtest.NewReplayer(worker.WorkflowReplayerOptions{})
	require.NoError(t, err)
	replayer.RegisterWorkflow(Overfill)
	require.NoError(t, replayer.Replay(r.history("")))
}
