package starter

import (
	"context"
	"fmt"
	"time"

	activitypb "go.temporal.io/api/activity/v1"
	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/llmretry/llmretry/internal/wire"
)

// This file has what the actions ask of a call's pending activity.

// skipBackoff makes one request, so a client that dies leaves nothing half done.
// Updating an activity's options has the server work out its wait again, and keeps
// its number and its log. The activity states its later waits itself.
func (c *Client) skipBackoff(ctx context.Context, call Call) error {
	if call.activity.paused {
		return c.unpause(ctx, call)
	}
	atOnce := durationpb.New(time.Millisecond)
	_, err := c.temporal.WorkflowService().UpdateActivityOptions(ctx, &workflowservice.UpdateActivityOptionsRequest{
		Namespace: c.options.Namespace, Execution: call.workflowRun(),
		Activity:        &workflowservice.UpdateActivityOptionsRequest_Id{Id: call.activity.id},
		ActivityOptions: &activitypb.ActivityOptions{RetryPolicy: &common.RetryPolicy{InitialInterval: atOnce, MaximumInterval: atOnce}},
		UpdateMask:      &fieldmaskpb.FieldMask{Paths: []string{"retry_policy.initial_interval", "retry_policy.maximum_interval"}},
	})
	return err
}

// takeFromQueue completes the activity in which a call is queued, since nothing can reach that on
// its worker, and the workflow then sends the call at once. The pause settles the race with the call's
// own turn: the worker sends a heartbeat before its request, and either that shows here or it is refused.
func (c *Client) takeFromQueue(ctx context.Context, queued Call) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), steerTimeout) // Nothing may stay paused.
	defer cancel()
	if err := c.pause(ctx, queued, RetryNow); err != nil {
		return err
	}
	call, err := c.refresh(ctx, queued)
	if a := call.activity; err == nil && a != nil && a.id == queued.activity.id && (call.State == Queued || a.backoff) {
		err = c.temporal.CompleteActivityByIDWithOptions(ctx, client.CompleteActivityByIDOptions{
			Namespace: c.options.Namespace, WorkflowID: call.WorkflowID, RunID: call.RunID, ActivityID: a.id,
			ActivityType: a.context.ActivityType, WorkflowType: a.context.WorkflowType, TaskQueue: a.context.TaskQueue,
			Result: wire.Result{Deferred: &wire.Deferral{Target: call.Target, Probe: true}, Attempts: a.progress.Attempts},
		})
	} else if err == nil {
		err = fmt.Errorf("%w: the call's turn has just come", ErrWrongState)
	}
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), steerTimeout)
		defer cancel()
		if failed := c.unpause(ctx, queued); failed != nil && !isNotFound(failed) {
			return fmt.Errorf("the call is left paused; retry it again: %w", failed)
		}
	}
	return err
}

func (c *Client) pause(ctx context.Context, call Call, reason Action) error {
	_, err := c.temporal.WorkflowService().PauseActivity(ctx, &workflowservice.PauseActivityRequest{
		Namespace: c.options.Namespace, Execution: call.workflowRun(),
		Activity: &workflowservice.PauseActivityRequest_Id{Id: call.activity.id}, Reason: string(reason),
	})
	return err
}

func (c *Client) unpause(ctx context.Context, call Call) error {
	_, err := c.temporal.WorkflowService().UnpauseActivity(ctx, &workflowservice.UnpauseActivityRequest{
		Namespace: c.options.Namespace, Execution: call.workflowRun(),
		Activity: &workflowservice.UnpauseActivityRequest_Id{Id: call.activity.id},
	})
	return err
}
