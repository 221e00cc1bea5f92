package workflows_test

import (
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/workflows"
)

func TestOlderRunThatCalledWithAFullHistoryReplays(t *testing.T) {
	for _, name := range []string{"success", "embeddings-sent-whole"} { // with and without a format 1 policy
		file, err := os.Open("testdata/" + name + ".json")
		require.NoError(t, err)
		recorded, err := client.HistoryFromJSON(file, client.HistoryJSONOptions{})
		require.NoError(t, err)
		require.NoError(t, file.Close())
		for _, event := range recorded.GetEvents() {
			if started := event.GetWorkflowTaskStartedEventAttributes(); started != nil {
				started.HistorySizeBytes = 49 << 20
			}
		}
		replayer, err := llmtest.NewReplayer(worker.WorkflowReplayerOptions{})
		require.NoError(t, err)
		require.NoError(t, replayer.Replay(recorded), name)
	}
}

func TestAFanOutOfLargeAnswersStopsBeforeHistoryIsFull(t *testing.T) {
	const room = 5 << 20
	for fields, size := range map[string]int{
		`"modalities":["text"]`:                 100 << 10,
		`"modalities":["text","audio"]`:         1 << 20,
		`"tools":[{"type":"image_generation"}]`: 1 << 20,
		`"logprobs":true`:                       1 << 20,
	} {
		provider := scripted(t, llmtest.Answer(strings.Repeat("x", size)))
		env, stored := provider.Environment(), 47<<20-room
		env.SetCurrentHistorySize(stored)
		env.SetOnActivityCompletedListener(func(*activity.Info, converter.EncodedValue, error) {
			stored += size
			env.SetCurrentHistorySize(stored)
		})
		request := json.RawMessage(`{"model":"m","messages":[{"role":"user","content":"hello"}],` + fields + `}`)
		require.ErrorContains(t, run(env, func(ctx workflow.Context) error {
			_, errs := workflows.ChatEach(ctx, slices.Repeat([]json.RawMessage{request}, 200))
			return errors.Join(errs...)
		}), "REQUEST_TOO_LARGE", fields)
		require.LessOrEqual(t, len(provider.Requests())*size, room, fields)
		require.GreaterOrEqual(t, len(provider.Requests())*size, room*3/5, fields)
	}
}
