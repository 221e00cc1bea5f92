package starter

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/sdk/converter"
	"google.golang.org/grpc/metadata"

	"github.com/llmretry/llmretry/internal/attempts"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

// description is a workflow's open calls as the server alone knows them: from
// its memo, and from the heartbeats of its pending activities.
type description struct {
	info  *workflowpb.WorkflowExecutionInfo
	calls []Call
	// partial is set if only the workflow can tell all of its calls: some are parked,
	// or its memo is full or was written by the run before a reset or a continue-as-new.
	partial bool
}

// pendingActivity is the activity that a call is in.
type pendingActivity struct {
	id                       string
	started, backoff, paused bool
	// since is when its current execution started.
	since time.Time
	// progress has the attempts that its workflow has not heard of yet.
	progress wire.Progress
	context  converter.ActivitySerializationContext
}

func (c *Client) describe(ctx context.Context, id, runID string) (*description, error) {
	if !wire.FitsHeader(id) {
		// gRPC refuses such an id in a header, so one workflow would fail a whole list.
		ctx = metadata.AppendToOutgoingContext(ctx, wire.RoutingHeader, url.PathEscape(id))
	}
	described, err := c.temporal.DescribeWorkflowExecution(ctx, id, runID)
	if err != nil {
		return nil, err
	}
	d := &description{info: described.GetWorkflowExecutionInfo()}
	if !d.running() {
		return d, nil
	}
	calls, err := c.readMemo(ctx, d)
	if err != nil {
		return nil, err
	}
	for _, pending := range described.GetPendingActivities() {
		if number, ours := wire.CallOf(pending.GetActivityId()); ours {
			if calls[number], err = c.readActivity(ctx, d, number, calls[number], pending); err != nil {
				return nil, err
			}
		}
	}
	d.calls = slices.SortedFunc(maps.Values(calls), byNumber)
	return d, nil
}

func (c *Client) readMemo(ctx context.Context, d *description) (map[int]Call, error) {
	calls := map[int]Call{}
	decoder := c.decoder(d.info.GetExecution().GetWorkflowId())
	for key, payload := range d.info.GetMemo().GetFields() {
		if !strings.HasPrefix(key, wire.MemoPrefix) {
			continue
		}
		var progress wire.Progress
		if err := c.decodeStored(ctx, d.info.GetExecution().GetWorkflowId(), decoder, &common.Payloads{Payloads: []*common.Payload{payload}}, &progress); err != nil {
			return nil, d.undecodable(err)
		}
		switch ours := progress.RunID == d.info.GetExecution().GetRunId(); {
		case ours && key != wire.ParkedMemo:
			calls[progress.Call] = d.call(progress)
		case progress.Call > 0:
			d.partial = true
		}
	}
	d.partial = d.partial || len(calls) == wire.MaxMemos
	return calls, nil
}

// decoder returns the data converter for a workflow's own payloads.
func (c *Client) decoder(workflowID string) converter.DataConverter {
	return converter.WithDataConverterSerializationContext(c.options.DataConverter,
		converter.WorkflowSerializationContext{Namespace: c.options.Namespace, WorkflowID: workflowID})
}

// readActivity updates a call from its pending activity, which is newer than its memo.
func (c *Client) readActivity(ctx context.Context, d *description, number int, earlier Call, pending *workflowpb.PendingActivityInfo) (Call, error) {
	progress := wire.Progress{
		Call: number, Target: earlier.Target, Stage: cmp.Or(earlier.Stage, policy.RetryStage), Retry: earlier.Retry, Of: earlier.Of,
		Polling: pending.GetActivityType().GetName() == wire.PollActivity,
	}
	if earlier.Stage == "" && !progress.Polling {
		progress.Of = max(int(pending.GetMaximumAttempts())-1, 0)
	}
	serialization := converter.ActivitySerializationContext{
		Namespace: c.options.Namespace, WorkflowID: d.info.GetExecution().GetWorkflowId(), WorkflowType: d.info.GetType().GetName(),
		ActivityType: pending.GetActivityType().GetName(), TaskQueue: pending.GetActivityOptions().GetTaskQueue().GetName(),
	}
	decoder := converter.WithDataConverterSerializationContext(c.options.DataConverter, serialization)
	if err := c.decodeStored(ctx, d.info.GetExecution().GetWorkflowId(), decoder, pending.GetHeartbeatDetails(), &progress); err != nil {
		return Call{}, d.undecodable(err)
	}

	// Only the server knows of crashes, and whether the next execution has begun.
	lostAt := time.Now().UTC() // The server does not always record when an execution ended.
	if known := cmp.Or(pending.GetLastAttemptCompleteTime(), pending.GetLastHeartbeatTime()); known != nil {
		lostAt = known.AsTime()
	}
	if pending.GetActivityId() == wire.ActivityID(number, 1) {
		progress.FirstID = 1
	}
	lost := attempts.Lost(progress, pending.GetAttempt(), lostAt)
	progress.Attempts, progress.Retry = append(progress.Attempts, lost...), progress.Retry+len(lost)
	backoff := pending.GetState() == enums.PENDING_ACTIVITY_STATE_PAUSED ||
		pending.GetState() == enums.PENDING_ACTIVITY_STATE_SCHEDULED && pending.GetAttempt() > 1
	switch {
	case backoff:
		progress.State, progress.Until = wire.Waiting, time.Time{}
		if next := pending.GetNextAttemptScheduleTime(); next != nil {
			progress.Until = next.AsTime()
		}
	case progress.Execution != pending.GetAttempt():
		progress.State, progress.Until, progress.Hold = wire.Running, time.Time{}, nil
	}

	activity := &pendingActivity{
		id: pending.GetActivityId(), progress: progress, context: serialization, since: pending.GetLastStartedTime().AsTime(),
		started: !backoff && pending.GetState() != enums.PENDING_ACTIVITY_STATE_SCHEDULED, backoff: backoff, paused: pending.GetPaused(),
	}
	progress.Attempts = attempts.Merge(progress.Attempts, earlier.Attempts)
	if progress.Stage == policy.FallbackStage {
		progress.Keyword = earlier.Keyword
	}
	call := d.call(progress)
	call.activity = activity
	return call, nil
}

func (d *description) call(p wire.Progress) Call {
	call := Call{
		WorkflowID: d.info.GetExecution().GetWorkflowId(), RunID: d.info.GetExecution().GetRunId(), WorkflowType: d.info.GetType().GetName(),
		TaskQueue: d.info.GetTaskQueue(), Number: p.Call, State: State(p.State), Target: p.Target, Stage: p.Stage, Retry: p.Retry, Of: p.Of,
		Until: p.Until, Keyword: p.Keyword, Cause: p.Hold, Attempts: append([]policy.Attempt{}, p.Attempts...),
		ResumesOn: p.ResumesOn, api: p.API, wrapped: p.Wrapped,
	}
	if n := len(p.Attempts); call.Cause == nil && n > 0 && p.Attempts[n-1].Code != "" {
		call.Cause = &p.Attempts[n-1]
	}
	if p.State == wire.Held && p.Hold != nil {
		call.Target = cmp.Or(p.Hold.Target, p.Target)
	}
	return call
}

func (d *description) running() bool {
	return d.info.GetStatus() == enums.WORKFLOW_EXECUTION_STATUS_RUNNING
}

// neverPickedUp reports whether the history has only the start and its first task.
func (d *description) neverPickedUp() bool {
	return d.running() && d.info.GetHistoryLength() <= 2 && d.info.GetFirstRunId() == d.info.GetExecution().GetRunId()
}

func (d *description) undecodable(err error) error {
	return fmt.Errorf("%w: workflow %s: %w", ErrUndecodable, d.info.GetExecution().GetWorkflowId(), err)
}

func byNumber(a, b Call) int { return a.Number - b.Number }
