package console_test

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/llmretry/llmretry"
	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/console"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

// temporal is a namespace of open workflows, each idle or with one call on a timer.
type temporal struct {
	client.Client

	mu       sync.Mutex
	open     map[string]*workflow.WorkflowExecutionInfo
	requests int
	signals  map[string]wire.Steer
	down     error
}

// set opens or changes a workflow. An empty state leaves it idle.
func (f *temporal) set(id string, state wire.State, code classify.Code) {
	info := &workflow.WorkflowExecutionInfo{
		Execution: &common.WorkflowExecution{WorkflowId: id, RunId: "run"}, Status: enums.WORKFLOW_EXECUTION_STATUS_RUNNING,
		StartTime: timestamppb.New(time.Now().Add(-time.Hour).Truncate(time.Hour)),
	}
	if state != "" {
		progress, _ := converter.GetDefaultDataConverter().ToPayload(wire.Progress{
			Call: 1, RunID: "run", State: state, Target: policy.Target{Provider: "p", Model: "m"}, Until: time.Now().Add(time.Hour),
			Attempts: []policy.Attempt{{ID: 1, Code: code, Status: 429, Message: "Failure in " + id}},
		})
		info.Memo = &common.Memo{Fields: map[string]*common.Payload{wire.MemoKey(1): progress}}
	}
	f.with(func() { f.open[id] = info })
}

func (f *temporal) with(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

func (f *temporal) requestCount() (n int) {
	f.with(func() { n = f.requests })
	return n
}

func (f *temporal) ListWorkflow(context.Context, *workflowservice.ListWorkflowExecutionsRequest) (*workflowservice.ListWorkflowExecutionsResponse, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.requests++
	return &workflowservice.ListWorkflowExecutionsResponse{Executions: slices.Collect(maps.Values(f.open))}, f.down
}

func (f *temporal) DescribeWorkflowExecution(_ context.Context, id, _ string) (*workflowservice.DescribeWorkflowExecutionResponse, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.requests++; f.open[id] == nil {
		return nil, serviceerror.NewNotFound("no such workflow")
	}
	return &workflowservice.DescribeWorkflowExecutionResponse{WorkflowExecutionInfo: f.open[id]}, f.down
}

func (f *temporal) QueryWorkflow(context.Context, string, string, string, ...any) (converter.EncodedValue, error) {
	return nil, context.DeadlineExceeded
}

func (f *temporal) GetWorkflowHistory(context.Context, string, string, bool, enums.HistoryEventFilterType) client.HistoryEventIterator {
	return noEvents{}
}

type noEvents struct{ client.HistoryEventIterator }

func (noEvents) HasNext() bool { return false }

func (f *temporal) SignalWorkflow(_ context.Context, id, _, _ string, steer any) error {
	f.with(func() { f.signals[id] = steer.(wire.Steer) })
	return nil
}

// fixture is a console on a config file and a fake namespace.
type fixture struct {
	http.Handler
	*temporal
	plugin *llmretry.Plugin
	file   string
}

func newFixture(t *testing.T, config string, options console.Options) *fixture {
	t.Helper()
	s := &fixture{
		temporal: &temporal{open: map[string]*workflow.WorkflowExecutionInfo{}, signals: map[string]wire.Steer{}},
		file:     filepath.Join(t.TempDir(), "llmretry.yaml"),
	}
	s.write(t, config)
	quiet := slog.New(slog.DiscardHandler)
	var err error
	s.plugin, err = llmretry.New(llmretry.Options{ConfigFile: s.file, Logger: quiet})
	require.NoError(t, err)
	options.Plugin, options.Client, options.Logger = s.plugin, s.temporal, quiet
	s.Handler = console.New(options)
	return s
}

func (s *fixture) write(t *testing.T, config string) {
	t.Helper()
	require.NoError(t, os.WriteFile(s.file, []byte(config), 0o600))
}

func (s *fixture) read(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile(s.file)
	require.NoError(t, err)
	return string(text)
}

type reply struct{ *httptest.ResponseRecorder }

func (r reply) json(path string) string { return gjson.Get(r.Body.String(), path).String() }

// do sends what curl on this machine would. Headers are "Name: value"; "Host" and "Peer" set the request's own.
func (s *fixture) do(request, body string, headers ...string) reply {
	method, path, _ := strings.Cut(request, " ")
	r := httptest.NewRequest(method, fmt.Sprint("http://127.0.0.1:8080", path), strings.NewReader(body))
	r.RemoteAddr = "127.0.0.1:50000"
	for _, header := range headers {
		switch name, value, _ := strings.Cut(header, ": "); name {
		case "Host":
			r.Host = value
		case "Peer":
			r.RemoteAddr = value
		default:
			r.Header.Add(name, value)
		}
	}
	w := httptest.NewRecorder()
	s.ServeHTTP(w, r)
	return reply{w}
}
