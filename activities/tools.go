package activities

import (
	"context"
	"errors"
	"fmt"
	"time"

	activitypb "go.temporal.io/api/activity/v1"
	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/activity"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/llmretry/llmretry/internal/wire"
)

// runTool runs an agent's tool, and sends its heartbeats.
func runTool(ctx context.Context, tool func(context.Context) (any, error)) (any, error) {
	running, cancel := context.WithCancel(ctx)
	defer cancel()
	defer every(running, heartbeatInterval, func(ctx context.Context) {
		if isAbandoned(sendHeartbeat(ctx)) {
			cancel()
		}
	})()
	result, err := tool(running)
	if errors.Is(err, activity.ErrResultPending) && activity.GetInfo(ctx).Namespace != testNamespace {
		awaitCompletion(context.WithoutCancel(ctx))
	}
	return result, err
}

// awaitCompletion keeps a tool alive that someone else will complete. Without
// its heartbeat timeout it outlives this worker too. Where the server will not
// change that, the worker goes on sending heartbeats.
func awaitCompletion(ctx context.Context) {
	if err := dropHeartbeatTimeout(ctx); err == nil || isAbandoned(err) {
		return
	}
	go func() {
		for deadline := activity.GetInfo(ctx).Deadline; time.Now().Before(deadline) && !isAbandoned(sendHeartbeat(ctx)); {
			select {
			case <-time.After(heartbeatInterval):
			case <-activity.GetWorkerStopChannel(ctx):
				return
			}
		}
	}()
}

func dropHeartbeatTimeout(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, wire.HeartbeatTimeout)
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

// llmretryHasPollers is the activity that tells a busy tool queue from one with
// no worker. It returns nil if the server cannot tell.
//
// A worker whose slots are full stops polling, and the server forgets a poller
// after five minutes. Newer workers also report to the server each minute.
func llmretryHasPollers(ctx context.Context, queue string) (*bool, error) {
	c, namespace := activity.GetClient(ctx), activity.GetInfo(ctx).Namespace
	polling, err := c.DescribeTaskQueue(ctx, queue, enums.TASK_QUEUE_TYPE_ACTIVITY)
	if err != nil || len(polling.GetPollers()) > 0 {
		return new(true), err
	}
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
