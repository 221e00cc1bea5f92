package workflows

import (
	"cmp"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

const (
	// maxPolling is how long a background response may stay unfinished.
	maxPolling = 24 * time.Hour
	// maxCanceling is how long a call that has ended tries to cancel its response.
	maxCanceling = time.Minute
)

// poll follows a background response to its end. The id is in history by now, so
// any worker can take over. A deferral is the wait before the response is bought again.
func (l *leg) poll(ctx workflow.Context, pending *wire.Pending) (wire.Outcome, *Error) {
	l.pending, l.progress.Target = pending, pending.Target
	defer func() { l.pending = nil }()
	outcome, failure := l.dispatch(ctx)
	if failure != nil && (failure.Stop == policy.Canceled || failure.Code == classify.Timeout) {
		l.cancelResponse(ctx)
	}
	return outcome, failure
}

// pollOptions lets polling outlive any number of workers, since it costs nothing.
func pollOptions(options workflow.ActivityOptions) workflow.ActivityOptions {
	options.ScheduleToCloseTimeout = min(cmp.Or(options.ScheduleToCloseTimeout, maxPolling), maxPolling)
	options.StartToCloseTimeout = options.ScheduleToCloseTimeout
	options.RetryPolicy = &temporal.RetryPolicy{InitialInterval: time.Second, MaximumInterval: 10 * time.Second}
	return options
}

// unfinished is the failure of polling that ran out of time.
func (l *leg) unfinished(ctx workflow.Context, input *wire.Call) *Error {
	failure := &Error{Failure: *wire.Unfinished(policy.Duration(maxPolling)), Stop: policy.NotRetried}
	if l.outOfTime(ctx, 0) {
		failure = &Error{Failure: *wire.TooLate(), Stop: policy.Deadline}
	}
	failure.Attempts = []policy.Attempt{input.Record(0, l.pending.Since, &failure.Failure)}
	return failure
}

func (l *leg) cancelResponse(ctx workflow.Context) {
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		TaskQueue:              cmp.Or(l.taskQueue, l.run.info.TaskQueueName),
		Summary:                "cancel " + literal(l.pending.ID, 80),
		StartToCloseTimeout:    wire.HeartbeatTimeout,
		ScheduleToCloseTimeout: maxCanceling,
	})
	input := wire.Call{Number: l.number, API: l.api, Target: l.pending.Target, Pending: l.pending}
	if err := workflow.ExecuteActivity(ctx, wire.CancelActivity, input).Get(ctx, nil); err != nil {
		workflow.GetLogger(ctx).Warn("Cannot cancel the background response", "id", l.pending.ID)
	}
}
