package starter_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/taskqueue/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/starter"
)

// fakeTemporal stands for a server whose workflows never advance.
type fakeTemporal struct {
	client.Client
	workflows map[string]*fakeWorkflow
	// lastPoll is when a worker last polled, and queryErr is its answer to any query.
	lastPoll time.Time
	queryErr error

	mu sync.Mutex
	// signals are by workflow id.
	signals map[string]wire.Steer
}

type fakeWorkflow struct {
	memo       map[string]*common.Payload
	activities []*workflowpb.PendingActivityInfo
	started    *history.WorkflowExecutionStartedEventAttributes
}

func newFake(workflows map[string]*fakeWorkflow) (*fakeTemporal, *starter.Client) {
	f := &fakeTemporal{workflows: workflows, lastPoll: time.Now(), queryErr: errors.New("no answer"), signals: map[string]wire.Steer{}}
	return f, starter.New(f, starter.Options{})
}

// inMemo returns a workflow whose first call waits in the workflow after one failure.
func inMemo(state wire.State, code classify.Code, edits ...func(*wire.Progress)) *fakeWorkflow {
	progress := wire.Progress{
		RunID: "run", Call: 1, State: state, Target: policy.Target{Provider: "p", Model: "m"},
		Attempts: []policy.Attempt{{ID: 1, Code: code}},
	}
	for _, edit := range edits {
		edit(&progress)
	}
	return &fakeWorkflow{memo: map[string]*common.Payload{wire.MemoKey(1): encode(progress).Payloads[0]}}
}

// inActivity returns a workflow whose first call is in the given execution of its activity.
func inActivity(state enums.PendingActivityState, execution int32, heartbeat ...any) *fakeWorkflow {
	return &fakeWorkflow{activities: []*workflowpb.PendingActivityInfo{{
		ActivityId: wire.ActivityID(1, 1), State: state, Attempt: execution, MaximumAttempts: 6, HeartbeatDetails: encode(heartbeat...),
	}}}
}

func encode(values ...any) *common.Payloads {
	payloads, err := converter.GetDefaultDataConverter().ToPayloads(values...)
	if err != nil {
		panic(err)
	}
	return payloads
}

func (f *fakeTemporal) DescribeWorkflowExecution(_ context.Context, id, _ string) (*workflowservice.DescribeWorkflowExecutionResponse, error) {
	w := f.workflows[id]
	if w == nil {
		return nil, serviceerror.NewNotFound("no such workflow")
	}
	return &workflowservice.DescribeWorkflowExecutionResponse{
		PendingActivities: w.activities,
		WorkflowExecutionInfo: &workflowpb.WorkflowExecutionInfo{
			Execution: &common.WorkflowExecution{WorkflowId: id, RunId: "run"}, TaskQueue: "queue",
			Status: enums.WORKFLOW_EXECUTION_STATUS_RUNNING, Memo: &common.Memo{Fields: w.memo},
		},
	}, nil
}

// ListWorkflow returns one workflow a page, in reverse order.
func (f *fakeTemporal) ListWorkflow(_ context.Context, r *workflowservice.ListWorkflowExecutionsRequest) (*workflowservice.ListWorkflowExecutionsResponse, error) {
	ids := slices.Sorted(maps.Keys(f.workflows))
	i := len(ids) - 1 - len(r.NextPageToken)
	page := &workflowservice.ListWorkflowExecutionsResponse{
		Executions: []*workflowpb.WorkflowExecutionInfo{{Execution: &common.WorkflowExecution{WorkflowId: ids[i]}}},
	}
	if i > 0 {
		page.NextPageToken = make([]byte, len(r.NextPageToken)+1)
	}
	return page, nil
}

func (f *fakeTemporal) DescribeTaskQueue(context.Context, string, enums.TaskQueueType) (*workflowservice.DescribeTaskQueueResponse, error) {
	return &workflowservice.DescribeTaskQueueResponse{Pollers: []*taskqueue.PollerInfo{{LastAccessTime: timestamppb.New(f.lastPoll)}}}, nil
}

func (f *fakeTemporal) QueryWorkflow(context.Context, string, string, string, ...any) (converter.EncodedValue, error) {
	return nil, f.queryErr
}

func (f *fakeTemporal) SignalWorkflow(_ context.Context, id, _, _ string, steer any) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.signals[id] = steer.(wire.Steer)
	return nil
}

func (f *fakeTemporal) ExecuteWorkflow(_ context.Context, options client.StartWorkflowOptions, workflowType any, args ...any) (client.WorkflowRun, error) {
	if f.workflows[options.ID] != nil {
		return nil, serviceerror.NewWorkflowExecutionAlreadyStarted("taken", "", "run")
	}
	f.workflows[options.ID] = &fakeWorkflow{started: &history.WorkflowExecutionStartedEventAttributes{
		WorkflowType: &common.WorkflowType{Name: workflowType.(string)}, Input: encode(args...),
	}}
	return fakeRun{id: options.ID}, nil
}

func (f *fakeTemporal) GetWorkflow(_ context.Context, id, _ string) client.WorkflowRun {
	return fakeRun{id: id}
}

func (f *fakeTemporal) GetWorkflowHistory(_ context.Context, id, _ string, _ bool, _ enums.HistoryEventFilterType) client.HistoryEventIterator {
	return &fakeHistory{f.workflows[id].started}
}

type fakeRun struct {
	client.WorkflowRun
	id string
}

func (r fakeRun) GetID() string { return r.id }

// fakeHistory has at most the workflow's first event.
type fakeHistory struct {
	started *history.WorkflowExecutionStartedEventAttributes
}

func (h *fakeHistory) HasNext() bool { return h.started != nil }

func (h *fakeHistory) Next() (*history.HistoryEvent, error) {
	event := &history.HistoryEvent_WorkflowExecutionStartedEventAttributes{WorkflowExecutionStartedEventAttributes: h.started}
	h.started = nil
	return &history.HistoryEvent{Attributes: event}, nil
}
