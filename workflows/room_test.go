package workflows_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"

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
