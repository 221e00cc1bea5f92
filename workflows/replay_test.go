package workflows_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/worker"

	"github.com/llmretry/llmretry"
	"github.com/llmretry/llmretry/activities"
	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/policy"
)

// The histories in testdata stand for those that users have stored, so they are
// never recorded again. To add the ones that new tests name:
//
//	go test ./e2e -record ../workflows/testdata
func TestStoredHistoriesReplayUnderAnyPolicy(t *testing.T) {
	for _, patch := range []string{
		`{}`,
		`{"enabled":false}`,
		`{"retry":{"mode":"any","max_retries":0},"fallback":{"keywords":["e"],"max_retries":9},"failover":[{"model":"x"}],"hold":{"codes":"SERVER AUTH"}}`,
	} {
		changed, err := policy.Default().Patch([]byte(patch))
		require.NoError(t, err)
		plugin, err := llmretry.New(llmretry.Options{Policy: &changed, Providers: []activities.Provider{{BaseURL: "http://127.0.0.1"}}})
		require.NoError(t, err)
		replayer, err := llmtest.NewReplayer(worker.WorkflowReplayerOptions{Plugins: []worker.Plugin{plugin}})
		require.NoError(t, err)
		for _, fn := range storedWorkflows {
			replayer.RegisterWorkflow(fn)
		}
		require.NoError(t, replayer.ReplayDir("testdata"), patch)
	}
}
