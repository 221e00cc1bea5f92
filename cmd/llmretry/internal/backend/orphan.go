package backend

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	activitypb "go.temporal.io/api/activity/v1"
	"go.temporal.io/api/enums/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/llmretry/llmretry/internal/wire"
)

// orphanTimeout also applies to the activity's later attempts, so it must be one that a worker can keep.
const orphanTimeout = 3 * time.Second

var processStart = time.Now()

// TimeOutOrphans shortens the heartbeat timeout of a workflow's attempts that were in flight when
// their process was killed. That can be known on the embedded server, whose workers are on this machine.
func TimeOutOrphans(ctx context.Context, c client.Client, described *workflowservice.DescribeWorkflowExecutionResponse) {
	for _, pending := range described.GetPendingActivities() {
		if isOrphan(pending) {
			// If this fails, the attempt only takes longer to time out.
			_, _ = c.WorkflowService().UpdateActivityOptions(ctx, &workflowservice.UpdateActivityOptionsRequest{
				Namespace: client.DefaultNamespace, Execution: described.GetWorkflowExecutionInfo().GetExecution(),
				Activity:        &workflowservice.UpdateActivityOptionsRequest_Id{Id: pending.GetActivityId()},
				ActivityOptions: &activitypb.ActivityOptions{HeartbeatTimeout: durationpb.New(orphanTimeout)},
				UpdateMask:      &fieldmaskpb.FieldMask{Paths: []string{"heartbeat_timeout"}},
			})
		}
	}
}

// TimeOutOrphansOn is [TimeOutOrphans] for every open workflow of a task queue. It looks
// twice, since a server that has just started may not yet list the calls that began last.
func TimeOutOrphansOn(ctx context.Context, c client.Client, queue string) {
	timeOutListed(ctx, c, queue)
	select {
	case <-time.After(orphanTimeout):
		timeOutListed(ctx, c, queue)
	case <-ctx.Done():
	}
}

func timeOutListed(ctx context.Context, c client.Client, queue string) {
	request := &workflowservice.ListWorkflowExecutionsRequest{Query: fmt.Sprintf("TaskQueue = %q AND ExecutionStatus = 'Running'", queue)}
	for {
		page, err := c.ListWorkflow(ctx, request)
		for _, open := range page.GetExecutions() {
			if described, err := c.DescribeWorkflowExecution(ctx, open.GetExecution().GetWorkflowId(), ""); err == nil {
				TimeOutOrphans(ctx, c, described)
			}
		}
		if request.NextPageToken = page.GetNextPageToken(); err != nil || len(request.NextPageToken) == 0 {
			return
		}
	}
}

// isOrphan leaves a user's own activities alone, since they may not heartbeat that often.
func isOrphan(pending *workflowpb.PendingActivityInfo) bool {
	name, state := pending.GetActivityType().GetName(), pending.GetState()
	return (name == wire.CallActivity || name == wire.PollActivity) &&
		(state == enums.PENDING_ACTIVITY_STATE_STARTED || state == enums.PENDING_ACTIVITY_STATE_CANCEL_REQUESTED) &&
		pending.GetActivityOptions().GetHeartbeatTimeout().AsDuration() > orphanTimeout &&
		hasExited(pending.GetLastWorkerIdentity(), pending.GetLastStartedTime().AsTime())
}

// hasExited takes the identity of a worker, which the SDK starts with "pid@host@", and a time
// when it was alive. A container's process ids mean nothing here, and its host name differs.
func hasExited(identity string, alive time.Time) bool {
	id, rest, _ := strings.Cut(identity, "@")
	pid, err := strconv.Atoi(id)
	if host, _ := os.Hostname(); err != nil || !strings.HasPrefix(rest, host+"@") {
		return false
	}
	if pid == os.Getpid() { // a restarted container gives its process the same id
		return alive.Before(processStart)
	}
	process, err := os.FindProcess(pid)
	if err != nil {
		return !errors.Is(err, os.ErrPermission)
	}
	defer func() { _ = process.Release() }()
	return errors.Is(process.Signal(syscall.Signal(0)), os.ErrProcessDone)
}
