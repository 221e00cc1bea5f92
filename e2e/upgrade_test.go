package e2e

import (
	"compress/gzip"
	"context"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"

	"github.com/llmretry/llmretry/internal/embedded"
	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/starter"
	"github.com/llmretry/llmretry/workflows"
)

// The database stands for those that users have, so it is never made again. Each
// call's model is its workflow's id. The hold lasts 50 years, past the policy's
// limit, so that it is still open whenever this runs.
func TestCallsLeftOpenInAFormat1DatabaseFinish(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	server, err := embedded.Start(ctx, embedded.Options{File: unpack(t, "testdata/format-1.db.gz")})
	require.NoError(t, err)
	defer server.Close()
	temporal, err := client.Dial(client.Options{HostPort: server.Addr(), Logger: logTo(io.Discard)})
	require.NoError(t, err)
	defer temporal.Close()

	provider := llmtest.NewProvider(ok)
	defer provider.Close()
	w := worker.New(temporal, starter.DefaultTaskQueue, worker.Options{Plugins: []worker.Plugin{provider.Plugin()}})
	require.NoError(t, w.Start())
	defer w.Stop()

	calls := starter.New(temporal, starter.Options{})
	require.NoError(t, calls.Resume(ctx, starter.Call{WorkflowID: "held", Number: 1}, policy.Target{}))
	for id, want := range map[string]string{
		"held":      "retry1:QUOTA retry1:OK",
		"retry":     "retry1:RATE_LIMIT retry2:OK",
		"fallback":  "retry1:RATE_LIMIT fallback1:OK",
		"in-flight": "retry1:TIMEOUT retry2:OK",
	} {
		var result workflows.ChatResult
		require.NoError(t, calls.Wait(ctx, id, &result, nil), id)
		assert.Equal(t, want, story(result.Attempts), id)
	}
	var agent workflows.AgentResult
	require.NoError(t, calls.Wait(ctx, "agent", &agent, nil))
	assert.Equal(t, 3, agent.Turns)

	messagesSent := map[string]int64{}
	for _, request := range provider.Requests() {
		messagesSent[gjson.GetBytes(request.Body, "model").Str] += gjson.GetBytes(request.Body, "messages.#").Int()
	}
	assert.Equal(t, map[string]int64{"held": 1, "retry": 1, "fallback": 1, "in-flight": 1, "agent": 5}, messagesSent)
}

func unpack(t *testing.T, path string) (unpacked string) {
	t.Helper()
	packed, err := os.Open(path)
	require.NoError(t, err)
	defer packed.Close()
	reader, err := gzip.NewReader(packed)
	require.NoError(t, err)
	data, err := io.ReadAll(reader)
	require.NoError(t, err)
	unpacked = filepath.Join(t.TempDir(), "temporal.db")
	require.NoError(t, os.WriteFile(unpacked, data, 0o600))
	return unpacked
}
