package host

import (
	"context"
	"errors"
	"fmt"
	"time"

	activitypb "go.temporal.io/api/activity/v1"
	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/llmretry/llmretry/internal/wire"
)

const rpcTimeout = 10 * time.Second

// Environment is what an activity needs from Temporal beyond the SDK's usual
// calls. Each method takes the activity's context.
type Environment interface {
	// RealTime is false if Temporal's clock skips waits. Then a wait on the
	// worker's own clock, such as at the gate, would only make a test slow.
	RealTime() bool
	// Heartbeat records the activity's details at once.
	Heartbeat(ctx context.Context, details ...any) error
	// Complete reports the activity's result or failure at once.
	Complete(ctx context.Context, result any, failure error) error
	// CheckSize returns the error with which Temporal would refuse a value as a payload, if any.
	CheckSize(ctx context.Context, value any) error
	// Steer signals the activity's workflow.
	Steer(ctx context.Context, steer wire.Steer) error
	// DropHeartbeatTimeout lets the activity stay open without heartbeats.
	DropHeartbeatTimeout(ctx context.Context) error
	// Page asks a workflow for a page of a transcript.
	Page(ctx context.Context, run workflow.Execution, request wire.PageRequest) ([]byte, error)
	// HasWorker reports whether a task queue has an activity worker, even a busy
	// one. It returns nil if that cannot be told.
	HasWorker(ctx context.Context, queue string) (*bool, error)
}

// EnvironmentOf returns the environment of an activity. Package llmtest replaces
// it as it is initialised, to supply what the SDK's test environment lacks.
var EnvironmentOf = func(context.Context) Environment { return Server{} }

// Server is the [Environment] of a worker that is connected to a Temporal server.
type Server struct{}

// RealTime implements [Environment].
func (Server) RealTime() bool { return true }

// Heartbeat goes around the SDK's throttle, which would delay the log, and news of a cancellation, by most of the timeout.
func (Server) Heartbeat(ctx context.Context, details ...any) error {
	ctx, cancel := context.WithTimeout(ctx, rpcTimeout)
	defer cancel()
	info := activity.GetInfo(ctx)
	return activity.GetClient(ctx).RecordActivityHeartbeatWithOptions(ctx, client.RecordActivityHeartbeatOptions{
		TaskToken: info.TaskToken, Details: details,
		Namespace: info.Namespace, WorkflowID: info.WorkflowExecution.ID,
		ActivityType: info.ActivityType.Name, WorkflowType: info.WorkflowType.Name, TaskQueue: info.TaskQueue,
	})
}

// Complete implements [Environment].
func (Server) Complete(ctx context.Context, result any, failure error) error {
	ctx, cancel := context.WithTimeout(ctx, rpcTimeout)
	defer cancel()
	info := activity.GetInfo(ctx)
	return activity.GetClient(ctx).CompleteActivityWithOptions(ctx, client.CompleteActivityOptions{
		TaskToken: info.TaskToken, Result: result, Err: failure,
		Namespace: info.Namespace, WorkflowID: info.WorkflowExecution.ID,
		ActivityType: info.ActivityType.Name, WorkflowType: info.WorkflowType.Name, TaskQueue: info.TaskQueue,
	})
}

// CheckSize sends the value to a run that does not exist, which changes nothing. Only that takes in
// the client's codec, its external storage and the server's limit, none of which the SDK tells.
func (Server) CheckSize(ctx context.Context, value any) error {
	const noRun = "00000000-0000-4000-8000-000000000000"
	ctx, cancel := context.WithTimeout(ctx, rpcTimeout)
	defer cancel()
	_, err := activity.GetClient(ctx).QueryWorkflow(ctx, activity.GetInfo(ctx).WorkflowExecution.ID, noRun, wire.CallsQuery, value)
	if _, passed := errors.AsType[*serviceerror.NotFound](err); passed {
		return nil
	}
	return err
}

// Steer implements [Environment].
func (Server) Steer(ctx context.Context, steer wire.Steer) error {
	ctx, cancel := context.WithTimeout(ctx, rpcTimeout)
	defer cancel()
	run := activity.GetInfo(ctx).WorkflowExecution
	return activity.GetClient(ctx).SignalWorkflow(ctx, run.ID, run.RunID, wire.SteerSignal, steer)
}

// DropHeartbeatTimeout implements [Environment].
func (Server) DropHeartbeatTimeout(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, rpcTimeout)
	defer cancel()
	info := activity.GetInfo(ctx)
	_, err := activity.GetClient(ctx).WorkflowService().UpdateActivityOptions(ctx, &workflowservice.UpdateActivityOptionsRequest{
		Namespace:       info.Namespace,
		Execution:       &common.WorkflowExecution{WorkflowId: info.WorkflowExecution.ID, RunId: info.WorkflowExecution.RunID},
		Activity:        &workflowservice.UpdateActivityOptionsRequest_Id{Id: info.ActivityID},
		ActivityOptions: &activitypb.ActivityOptions{HeartbeatTimeout: durationpb.New(0)},
		UpdateMask:      &fieldmaskpb.FieldMask{Paths: []string{"heartbeat_timeout"}},
	})
	return err
}

// Page implements [Environment].
func (Server) Page(ctx context.Context, run workflow.Execution, request wire.PageRequest) (page []byte, err error) {
	value, err := activity.GetClient(ctx).QueryWorkflow(ctx, run.ID, run.RunID, wire.PageQuery, request)
	if err == nil {
		err = value.Get(&page)
	}
	return page, err
}

// HasWorker looks beyond the queue's pollers, because a worker whose slots are
// full stops polling and the server forgets a poller after five minutes.
func (Server) HasWorker(ctx context.Context, queue string) (*bool, error) {
	c, namespace := activity.GetClient(ctx), activity.GetInfo(ctx).Namespace
	polling, err := c.DescribeTaskQueue(ctx, queue, enums.TASK_QUEUE_TYPE_ACTIVITY)
	if err != nil || len(polling.GetPollers()) > 0 {
		return new(true), err
	}
	// Workers on newer SDKs report to the server each minute.
	listed, err := c.WorkflowService().ListWorkers(ctx, &workflowservice.ListWorkersRequest{
		Namespace: namespace, Query: fmt.Sprintf("TaskQueue = %q", queue),
	})
	if err != nil {
		return nil, nil
	}
	for _, worker := range listed.GetWorkers() {
		described, err := c.WorkflowService().DescribeWorker(ctx, &workflowservice.DescribeWorkerRequest{
			Namespace: namespace, WorkerInstanceKey: worker.GetWorkerInstanceKey(),
		})
		if err == nil && described.GetWorkerInfo().GetWorkerHeartbeat().GetActivityTaskSlotsInfo().GetCurrentUsedSlots() > 0 {
			return new(true), nil
		}
	}
	// An older worker that is busy with activities may still poll for workflow tasks.
	polling, err = c.DescribeTaskQueue(ctx, queue, enums.TASK_QUEUE_TYPE_WORKFLOW)
	if err != nil || len(polling.GetPollers()) > 0 {
		return nil, nil
	}
	return new(false), nil
}
