// Package e2e tests the library on the real Temporal server, which differs from
// the SDK's test environment in just the ways that matter to retries.
package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/llmretry/llmretry"
	"github.com/llmretry/llmretry/activities"
	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/embedded"
	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/starter"
	"github.com/llmretry/llmretry/workflows"
)

var (
	serverAddr string
	recordTo   = flag.String("record", "", "save the histories that are missing from this `folder`")
	hello      = json.RawMessage(`{"model":"m","messages":[{"role":"user","content":"hello"}]}`)
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more can run at once than there are cores. Too
	// many, and a starved server loses tasks, which shows as extra attempts.
	_ = flag.Set("test.parallel", "10")
	server, err := embedded.Start(context.Background(), embedded.Options{})
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	serverAddr = server.Addr()
	code := m.Run()
	_ = server.Close()
	os.Exit(code)
}

// rig is one test's provider, worker and client, on a task queue of its own.
type rig struct {
	*starter.Client
	t        *testing.T
	ctx      context.Context
	id       string
	temporal client.Client
	provider *llmtest.Provider
	plugin   *llmretry.Plugin
	worker   worker.Worker
	logs     syncBuffer
}

type setup struct {
	// policy is laid over quickPolicy.
	policy   string
	options  llmretry.Options
	register func(worker.Worker)
	worker   worker.Options
	codec    converter.PayloadCodec
	storage  converter.ExternalStorage
	// rpc sees each request of the rig's client and of its workers.
	rpc              grpc.UnaryClientInterceptor
	workerHeartbeats time.Duration
}

// quickPolicy lets a test reach the end of a call, and notice a dead worker, within seconds.
const quickPolicy = `{"retry":{"initial_delay":"10ms","max_delay":"40ms"},"fallback":{"initial_delay":"20ms","max_delay":"40ms"},
	"outage":{"timeout":"0s"},"timeouts":{"heartbeat":"8s"}}`

const quickHeartbeat = 8 * time.Second

func newRig(t *testing.T, provider *llmtest.Provider, s setup) *rig {
	t.Helper()
	t.Parallel()
	t.Cleanup(provider.Close)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	r := &rig{t: t, ctx: ctx, id: fmt.Sprint(t.Name(), "-", time.Now().UnixNano()), provider: provider}

	var err error
	logger := slog.New(slog.NewTextHandler(&r.logs, nil))
	options := client.Options{HostPort: serverAddr, Identity: "e2e", Logger: log.NewStructuredLogger(logger), ExternalStorage: s.storage}
	if options.WorkerHeartbeatInterval = s.workerHeartbeats; s.rpc != nil {
		options.ConnectionOptions.DialOptions = []grpc.DialOption{grpc.WithChainUnaryInterceptor(s.rpc)}
	}
	if s.codec != nil {
		options.DataConverter = converter.NewCodecDataConverter(converter.GetDefaultDataConverter(), s.codec)
	}
	r.temporal, err = client.Dial(options)
	require.NoError(t, err)
	t.Cleanup(r.temporal.Close)
	r.Client = starter.New(r.temporal, starter.Options{TaskQueue: r.id, DataConverter: options.DataConverter})
	s.options.Logger = logger
	r.plugin, r.worker = r.startWorker(s)
	return r
}

func (r *rig) startWorker(s setup) (*llmretry.Plugin, worker.Worker) {
	r.t.Helper()
	p, err := policy.Default().Patch([]byte(quickPolicy))
	if s.policy != "" && err == nil {
		p, err = p.Patch([]byte(s.policy))
	}
	require.NoError(r.t, err)
	s.options.Policy = &p
	if len(s.options.Providers) == 0 || s.options.Providers[0].Name != "default" {
		s.options.Providers = append([]activities.Provider{r.provider.Named("default")}, s.options.Providers...)
	}
	plugin, err := llmretry.New(s.options)
	require.NoError(r.t, err)

	s.worker.Plugins = []worker.Plugin{plugin}
	w := worker.New(r.temporal, r.id, s.worker)
	if s.register != nil {
		s.register(w)
	}
	require.NoError(r.t, w.Start())
	r.t.Cleanup(func() {
		r.provider.Close()
		w.Stop()
	})
	return plugin, w
}

func (r *rig) chat() (*workflows.ChatResult, error) {
	return r.Chat(r.ctx, hello, starter.CallOptions{ID: r.id})
}

func (r *rig) startChat() {
	r.t.Helper()
	_, err := r.Start(r.ctx, workflows.ChatWorkflow, hello, starter.CallOptions{ID: r.id})
	require.NoError(r.t, err)
}

func (r *rig) execute(workflow any, args ...any) client.WorkflowRun {
	r.t.Helper()
	run, err := r.temporal.ExecuteWorkflow(r.ctx, client.StartWorkflowOptions{ID: r.id, TaskQueue: r.id}, workflow, args...)
	require.NoError(r.t, err)
	return run
}

func (r *rig) eventually(what string, condition func() bool) {
	r.t.Helper()
	for !condition() {
		require.NoError(r.t, r.ctx.Err(), "waiting for %s", what)
		time.Sleep(50 * time.Millisecond)
	}
}

// await returns the workflow's first call once it is in this state, at this position.
func (r *rig) await(state starter.State, position string) (call starter.Call) {
	r.t.Helper()
	r.eventually(fmt.Sprint(state, " at ", position), func() bool {
		calls, err := r.Inspect(r.ctx, r.id)
		if err != nil || len(calls) == 0 {
			return false
		}
		call = calls[0]
		return call.State == state && call.Position() == position
	})
	return call
}

func (r *rig) requests() int { return len(r.provider.Requests()) }

func (r *rig) history(runID string) *history.History {
	r.t.Helper()
	var h history.History
	for events := r.temporal.GetWorkflowHistory(r.ctx, r.id, runID, false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		require.NoError(r.t, err)
		h.Events = append(h.Events, event)
	}
	return &h
}

func (r *rig) historyBytes() []byte {
	r.t.Helper()
	encoded, err := proto.Marshal(r.history(""))
	require.NoError(r.t, err)
	return encoded
}

// replays records the workflow's runs and replays them, under the default
// policy rather than the test's. A name also offers them to -record.
func (r *rig) replays(name string, own ...any) {
	r.t.Helper()
	dir := r.t.TempDir()
	require.NoError(r.t, llmtest.Record(r.ctx, r.temporal, r.id, filepath.Join(dir, "run.json")))
	llmtest.Replay(r.t, dir, own...)

	path := filepath.Join(*recordTo, name+".json")
	if _, missing := os.Stat(path); *recordTo != "" && name != "" && missing != nil {
		require.NoError(r.t, llmtest.Record(r.ctx, r.temporal, r.id, path))
	}
}

func requireFailure(t *testing.T, err error, code classify.Code, stop policy.Stop) *workflows.Error {
	t.Helper()
	failure, ok := workflows.AsError(err)
	require.True(t, ok, "not a call's failure: %v", err)
	require.Equal(t, code, failure.Code, "%v", err)
	require.Equal(t, stop, failure.Stop, "%v", err)
	return failure
}

// story abbreviates a log, as in "retry1:SERVER fallback1:OK".
func story(attempts []policy.Attempt) string {
	var parts []string
	for _, a := range attempts {
		if a.Code == "" {
			a.Code = "OK"
		}
		parts = append(parts, fmt.Sprintf("%s%d:%s", a.Stage, a.Number, string(a.Code)))
	}
	return strings.Join(parts, " ")
}

type syncBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

func logTo(w io.Writer) log.Logger {
	return log.NewStructuredLogger(slog.New(slog.NewTextHandler(w, nil)))
}
