package e2e

import (
	"context"
	"encoding/json"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry"
	"github.com/llmretry/llmretry/activities"
	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/embedded"
	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/starter"
	"github.com/llmretry/llmretry/workflows"
)

// overAPayload is also over what gRPC takes in one message when it is doubled.
var overAPayload = strings.Repeat("x", 3<<20)

// onFiles is a team's external storage, at the SDK's own threshold.
func onFiles(t *testing.T) converter.ExternalStorage {
	return converter.ExternalStorage{Drivers: embedded.Storage(t.TempDir()).Drivers}
}

func TestStorageTakesALargeRequestAndAnswer(t *testing.T) {
	storage := onFiles(t)
	r := newRig(t, llmtest.NewProvider(overloaded, llmtest.Answer(overAPayload)), setup{storage: storage, options: llmretry.Options{CacheBytes: 1}})
	for range 2 { // the second joins
		result, err := r.Chat(r.ctx, prompt(overAPayload), starter.CallOptions{ID: r.id})
		require.NoError(t, err)
		assert.Len(t, result.Text(), len(overAPayload))
	}
	require.Equal(t, 2, r.requests())
	assert.Len(t, gjson.GetBytes(r.provider.Requests()[1].Body, "messages.0.content").Str, len(overAPayload))
	_, err := r.Chat(r.ctx, prompt(overAPayload+"?"), starter.CallOptions{ID: r.id})
	require.ErrorIs(t, err, starter.ErrDifferentRequest)
	status, err := r.Status(r.ctx, r.id)
	require.NoError(t, err)
	assert.Equal(t, "retry1:SERVER retry2:OK", story(status.Attempts))

	path := filepath.Join(t.TempDir(), "run.json")
	require.NoError(t, llmtest.Record(r.ctx, r.temporal, r.id, path))
	replayer, err := llmtest.NewReplayer(worker.WorkflowReplayerOptions{ExternalStorage: storage})
	require.NoError(t, err)
	require.NoError(t, replayer.ReplayFile(path))
}

func TestStatusReadsCallsThatAreInStorage(t *testing.T) {
	storage := onFiles(t)
	storage.PayloadSizeThreshold = 1
	r := newRig(t, llmtest.NewProvider(llmtest.Fail(401, "bad key"), ok), setup{storage: storage, policy: `{"hold":{"codes":["AUTH"]}}`})
	r.startChat()
	assert.Equal(t, "retry1:AUTH", story(r.await(starter.Held, "hold").Attempts))
}

func TestWithoutStorageALargeRequestStartsNothing(t *testing.T) {
	r := newRig(t, llmtest.NewProvider(), setup{})
	for _, text := range []string{overAPayload, overAPayload + overAPayload} {
		_, err := r.Chat(r.ctx, prompt(text), starter.CallOptions{ID: r.id})
		assert.Regexp(t, `request is \d{7} bytes.*ExternalStorage`, requireFailure(t, err, classify.RequestTooLarge, policy.NotRetried).Message)
	}
	assert.Zero(t, r.requests())
}

func TestLargePartialAnswerIsKeptOnlyWithStorage(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		storage converter.ExternalStorage
		kept    int
	}{"with": {onFiles(t), 2 * len(overAPayload)}, "without": {}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, llmtest.NewProvider(llmtest.Step{Text: overAPayload + overAPayload, FinishReason: "content_filter"}), setup{storage: tt.storage})
			_, err := r.chat()
			assert.Equal(t, tt.kept, len(requireFailure(t, err, classify.ContentFilter, policy.NotRetried).Text()))
			assert.Equal(t, 1, r.requests())
		})
	}
}

func TestStorageTakesALateLargeAnswer(t *testing.T) {
	l := lateRetry{refused: make(chan struct{})}
	l.refuse = sync.OnceFunc(func() { close(l.refused) })
	r := newRig(t, llmtest.NewProvider(llmtest.Answer(overAPayload)), setup{storage: onFiles(t), policy: `{"timeouts":{"heartbeat":"3s"}}`, rpc: l.intercept})
	_, err := r.chat()
	require.NoError(t, err)
	assert.Equal(t, 1, r.requests())
}

func LengthOfDocument(ctx workflow.Context) (int, error) {
	result, err := workflows.Do[string](ctx, "document", 0)
	if err != nil {
		return 0, err
	}
	return len(result.Response), nil
}

func TestStorageTakesALargeWrappedResult(t *testing.T) {
	r := newRig(t, llmtest.NewProvider(), setup{storage: onFiles(t), register: func(w worker.Worker) {
		w.RegisterWorkflow(LengthOfDocument)
		activities.Register(w, "document", func(context.Context, int) (string, error) { return overAPayload, nil })
	}})
	var length int
	require.NoError(t, r.execute(LengthOfDocument).Get(r.ctx, &length))
	assert.Equal(t, len(overAPayload), length)
}

func TestLargeToolResult(t *testing.T) {
	t.Parallel()
	request := json.RawMessage(`{"model":"m","messages":[],"tools":[{"type":"function","function":{"name":"read"}}]}`)
	for name, tt := range map[string]struct {
		storage  converter.ExternalStorage
		ownQueue bool
		told     string
	}{
		"with storage":      {storage: onFiles(t), told: overAPayload},
		"without":           {told: "Error: read ran, but its result is too large to store: it is 3145730 bytes. Ask it for less"},
		"on a plain worker": {ownQueue: true, told: "Error: read ran, but its result is too large to store: it is over the server's limit"},
	} {
		t.Run(name, func(t *testing.T) {
			var runs atomic.Int32
			register := func(w worker.Worker) {
				w.RegisterActivityWithOptions(func(context.Context, struct{}) (string, error) {
					runs.Add(1)
					return overAPayload, nil
				}, activity.RegisterOptions{Name: "read"})
			}
			r := newRig(t, llmtest.NewProvider(llmtest.CallTool("read", "{}"), ok), setup{storage: tt.storage, register: register})
			loop := workflows.AgentOptions{ToolAttempts: 3}
			if tt.ownQueue {
				loop.ToolTaskQueue = r.id + "-tools"
				plain := worker.New(r.temporal, loop.ToolTaskQueue, worker.Options{})
				register(plain)
				require.NoError(t, plain.Start())
				defer plain.Stop()
			}
			_, err := r.Agent(r.ctx, request, starter.CallOptions{ID: r.id, Agent: loop})
			require.NoError(t, err)
			told := gjson.GetBytes(r.provider.Requests()[1].Body, "messages.1.content").Str
			assert.True(t, strings.HasPrefix(told, tt.told), "%.300s", told)
			assert.EqualValues(t, 1, runs.Load())
		})
	}
}
