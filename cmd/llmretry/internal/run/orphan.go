package run

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	activitypb "go.temporal.io/api/activity/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
)

// orphanTimeout also applies to the activity's later attempts, so it must be one that a worker can keep.
const orphanTimeout = 3 * time.Second

// timeOutOrphans shortens the heartbeat timeout of an attempt that was in flight when its
// process was killed. The embedded server's workers are on this machine, so that can be known.
func (c *Call) timeOutOrphans(ctx context.Context, described *workflowservice.DescribeWorkflowExecutionResponse) {
	for _, pending := range described.GetPendingActivities() {
		if pending.GetState() == enums.PENDING_ACTIVITY_STATE_STARTED && hasExited(pending.GetLastWorkerIdentity()) {
			// If this fails, the attempt only takes longer to time out.
			_, _ = c.server.Client.WorkflowService().UpdateActivityOptions(ctx, &workflowservice.UpdateActivityOptionsRequest{
				Namespace: client.DefaultNamespace, Execution: described.GetWorkflowExecutionInfo().GetExecution(),
				Activity:        &workflowservice.UpdateActivityOptionsRequest_Id{Id: pending.GetActivityId()},
				ActivityOptions: &activitypb.ActivityOptions{HeartbeatTimeout: durationpb.New(orphanTimeout)},
				UpdateMask:      &fieldmaskpb.FieldMask{Paths: []string{"heartbeat_timeout"}},
			})
		}
	}
}

// hasExited takes a worker's identity, which the SDK starts with its process's id.
func hasExited(identity string) bool {
	var pid int
	if _, err := fmt.Sscanf(identity, "%d@", &pid); err != nil {
		return false
	}
	process, err := os.FindProcess(pid)
	return err != nil || pid == os.Getpid() || errors.Is(process.Signal(syscall.Signal(0)), os.ErrProcessDone)
}
