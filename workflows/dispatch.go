package workflows

import (
	"cmp"
	"errors"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

// The activity keeps its own deadlines, and Temporal's come this much later so
// that it has time to report.
const attemptGrace, deadlineGrace = 30 * time.Second, time.Second

// dispatch runs one activity and adds its attempts to the log.
func (l *leg) dispatch(ctx workflow.Context) (wire.Outcome, *Error) {
	if l.run.heedOperator(); ctx.Err() != nil {
		return wire.Outcome{}, canceled()
	}
	l.setProgress(wire.Running, time.Time{})
	if l.run.slots.Acquire(ctx, 1) != nil {
		return wire.Outcome{}, canceled()
	}
	input := l.input(ctx)
	l.activities++
	l.probe = false
	var outcome wire.Outcome
	err := workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, l.activityOptions(ctx, input)), l.activityType(), input).Get(ctx, &outcome)
	l.run.slots.Release(1)

	if err == nil && outcome.Deferred == nil && outcome.Pending == nil && (outcome.Body == nil || len(outcome.Attempts) == 0) {
		err = errors.New("its result is not llmretry's")
	}
	var failure *Error
	switch {
	case err == nil:
	case ctx.Err() != nil:
		return wire.Outcome{}, canceled()
	default:
		failure = l.failureOf(ctx, input, err)
		outcome = wire.Outcome{Attempts: failure.Attempts}
	}
	if n := len(outcome.Attempts); n > 0 {
		l.made += n
		l.progress.Target = outcome.Attempts[n-1].Target
		l.record(outcome.Attempts...)
	}
	if outcome.Deferred != nil {
		l.progress.Target = outcome.Deferred.Target
	}
	return outcome, failure
}

func (l *leg) input(ctx workflow.Context) *wire.Call {
	if !l.run.inline(l.newBytes) {
		l.newBytes = 0
	}
	if l.conversation != "" || l.newBytes == 0 {
		l.run.share(ctx, l.transcriptName(), l.request)
	}
	input := &wire.Call{
		Number: l.number, API: l.api, Target: l.target, SwapModel: l.target.Model != l.model,
		Request: l.request.Ref(l.transcriptName(), l.newBytes),
		Stage:   l.stage, Made: l.made, Of: l.budget(), Retry: l.policy.Retry, Timeouts: l.policy.Timeouts,
		StopOn: l.stopOn(), CanFailOver: len(l.backups) > 0, Via: l.via,
		Since: l.since, Probe: l.probe, Earlier: l.attempts, Pending: l.pending,
	}
	if l.newBytes = 0; l.pending != nil {
		input.Target = l.pending.Target // only that provider knows the id
	}
	if left, bounded := l.timeLeft(ctx); bounded {
		input.TimeLeft = policy.Duration(max(left, time.Millisecond))
	}
	return input
}

func (l *leg) activityOptions(ctx workflow.Context, input *wire.Call) workflow.ActivityOptions {
	retry := l.policy.Retry
	options := workflow.ActivityOptions{
		// Named, or the activity would follow the caller's own to their queue.
		TaskQueue:           cmp.Or(l.taskQueue, l.run.info.TaskQueueName),
		ActivityID:          wire.ActivityID(l.number, l.activities),
		Summary:             l.summary(),
		Priority:            workflow.GetActivityOptions(ctx).Priority,
		StartToCloseTimeout: wire.Patience + l.policy.Timeouts.Request.Std() + attemptGrace,
		HeartbeatTimeout:    wire.HeartbeatTimeout,
		// The activity states each delay itself; these apply after a crash.
		RetryPolicy: &temporal.RetryPolicy{
			InitialInterval:    retry.InitialDelay.Std(),
			BackoffCoefficient: retry.Multiplier,
			MaximumInterval:    retry.MaxDelay.Std(),
			MaximumAttempts:    input.AttemptsLeft(),
		},
	}
	if input.TimeLeft > 0 {
		options.ScheduleToCloseTimeout = input.TimeLeft.Std() + deadlineGrace
	}
	// A request for a background response may be accepted as the cancellation arrives.
	options.WaitForCancellation = l.pending == nil && l.api == answer.Responses &&
		answer.InBackground(l.request.Data) && backgroundIsAwaited.applies(ctx)
	if l.pending != nil {
		return pollOptions(options)
	}
	return options
}

// failureOf reads an activity's error. The result has at least one attempt,
// unless the deadline came first.
func (l *leg) failureOf(ctx workflow.Context, input *wire.Call, err error) *Error {
	// A timeout's cause is the attempt before, so it must be looked for first.
	if timeout, ok := errors.AsType[*temporal.TimeoutError](err); ok {
		return l.failureOfTimeout(ctx, input, timeout)
	}
	failure, ours := AsError(err)
	if !ours {
		failure = &Error{Failure: *l.foreignFailure(err), Stop: policy.NotRetried}
	}
	failure.cause = nil
	if len(failure.Attempts) == 0 {
		failure.Attempts = []policy.Attempt{input.Record(0, workflow.Now(ctx), &failure.Failure)}
	}
	// Without a reason, it was the server that would not retry.
	if wait := failure.Attempts[len(failure.Attempts)-1].Wait; failure.Stop == "" && l.outOfTime(ctx, wait.Std()) {
		failure.Stop = policy.Deadline
	}
	failure.Stop = cmp.Or(failure.Stop, policy.BudgetSpent)
	return failure
}

// foreignFailure explains an error that our activity's code did not make.
func (l *leg) foreignFailure(err error) *classify.Failure {
	switch {
	case wire.IsTooLarge(err):
		return wire.Unstorable()
	case !isNotRegistered(err):
		return wire.Refused(classify.Unknown, "%s failed: %s", l.activityType(), wire.Clip(rootMessage(err), 500))
	case l.activity != "":
		return wire.Refused(classify.NotFound, "the worker has no activity %q; add it with activities.Register", l.activity)
	default:
		return wire.Refused(classify.NotFound, "a worker on the task queue lacks the llmretry plugin")
	}
}

func (l *leg) activityType() string {
	switch {
	case l.activity != "":
		return wire.WrappedPrefix + l.activity
	case l.pending != nil:
		return wire.PollActivity
	default:
		return wire.CallActivity
	}
}

func isNotRegistered(err error) bool {
	application, ok := errors.AsType[*temporal.ApplicationError](err)
	return ok && application.Type() == "ActivityNotRegisteredError"
}

func (l *leg) failureOfTimeout(ctx workflow.Context, input *wire.Call, timeout *temporal.TimeoutError) *Error {
	if l.pending != nil {
		return l.unfinished(ctx, input)
	}
	var last wire.Progress
	_ = timeout.LastHeartbeatDetails(&last) // there are none if no attempt lived to send any
	failure := &Error{Failure: *wire.Lost(), Stop: policy.BudgetSpent, Attempts: last.Attempts}
	budget := input.AttemptsLeft()
	lost := max(1, min(last.LostBefore(budget+1), int(budget)-len(last.Attempts)))

	kind := timeout.TimeoutType()
	if kind == enums.TIMEOUT_TYPE_SCHEDULE_TO_CLOSE || kind == enums.TIMEOUT_TYPE_SCHEDULE_TO_START || l.outOfTime(ctx, 0) {
		failure.Failure, failure.Stop, lost = *wire.TooLate(), policy.Deadline, 0
		if last.State == wire.Running {
			lost = 1
		}
	}
	for range lost {
		failure.Attempts = append(failure.Attempts, input.Record(len(failure.Attempts), workflow.Now(ctx), &failure.Failure))
	}
	return failure
}
