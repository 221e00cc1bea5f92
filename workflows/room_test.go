package workflows_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/llmtest"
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
	const size, room = 100 << 10, 5 << 20
	provider := scripted(t, llmtest.Answer(strings.Repeat("x", size)))
	env, stored := provider.Environment(), 47<<20-room
	env.SetCurrentHistorySize(stored)
	env.SetOnActivityCompletedListener(func(*activity.Info, converter.EncodedValue, error) {
		stored += size
		env.SetCurrentHistorySize(stored)
	})
	require.ErrorContains(t, run(env, func(ctx workflow.Context) error { return Batch(ctx, 200) }), "REQUEST_TOO_LARGE")
	require.InDelta(t, room/size-5, len(provider.Requests()), 5)
}
