package activities

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/wire"
)

const (
	reportTimeout = 10 * time.Second
	// largeAnswer is a size that a payload codec might grow past Temporal's limit.
	largeAnswer = 768 << 10
	// testNamespace is where the SDK's test environment runs activities. Its
	// client is a mock, and its clock skips.
	testNamespace = "default-test-namespace"
)

var (
	errAbandoned = errors.New("nobody waits for this activity any more")
	errPaused    = interrupted("an operator paused or reset it")
)

func interrupted(because string) *classify.Failure {
	return &classify.Failure{
		Code: classify.Transport, Message: "the attempt's connection was closed because " + because,
		Rule: "interrupted", Reason: "The attempt was interrupted; nobody cancelled the call.",
	}
}

// execute runs the attempts of one execution, and keeps Temporal informed.
func (r *Runner) execute(ctx context.Context, call wire.Call, try tryFunc) (wire.Outcome, error) {
	// The SDK cancels its context when the worker stops or a heartbeat fails.
	// Neither is a reason to drop a request that is being paid for.
	detached := context.WithoutCancel(ctx)
	work, interrupt := context.WithCancelCause(detached)
	defer interrupt(nil)
	e := r.newExecution(ctx, call, interrupt)
	defer r.track(e)()
	defer context.AfterFunc(ctx, func() { e.heed(context.Cause(ctx)) })()

	// Most attempts end before the first heartbeat, and so cost the server nothing extra.
	stopHeartbeats := every(detached, heartbeatInterval, e.heartbeat)
	outcome, err := e.attempts(work, try)
	stopHeartbeats()

	if failure, ok := errors.AsType[*temporal.ApplicationError](err); ok && !failure.NonRetryable() {
		e.heartbeat(detached) // hands the log to the next execution
	}
	if e.isStopping() || len(outcome.Body) > largeAnswer && !e.simulated() {
		return e.complete(detached, outcome, err)
	}
	return outcome, err
}

func (r *Runner) newExecution(ctx context.Context, call wire.Call, interrupt context.CancelCauseFunc) *execution {
	e := &execution{
		runner: r, settings: r.options.Settings(), call: call, info: activity.GetInfo(ctx), began: time.Now(),
		stopping: activity.GetWorkerStopChannel(ctx), interrupt: interrupt, done: make(chan struct{}),
	}
	if to, err := e.settings.endpoint(call.Target.Provider); err == nil && call.API != "" {
		e.call.Target.Provider = to.name
	}
	if e.progress.Polling = call.Pending != nil; !e.progress.Polling && activity.HasHeartbeatDetails(ctx) {
		// Without details, earlier executions count as lost, which keeps the budget.
		_ = activity.GetHeartbeatDetails(ctx, &e.progress)
	}
	p := &e.progress
	e.probe = call.Probe && e.info.Attempt == 1 || p.Due.Sub(e.info.StartedTime) > time.Second
	p.Call, p.Target, p.Stage, p.Of = call.Number, e.call.Target, call.Stage, call.Of
	p.Retry = wire.RetryNumber(call.Stage, call.Made+len(p.Attempts))
	return e
}

func (e *execution) heartbeat(ctx context.Context) { e.heed(sendHeartbeat(ctx, e.snapshot())) }

// heed interrupts the execution if err says that the server wants that.
func (e *execution) heed(err error) {
	switch {
	case isAbandoned(err):
		e.interrupt(errAbandoned)
	case errors.Is(err, activity.ErrActivityPaused) || errors.Is(err, activity.ErrActivityReset):
		e.interrupt(errPaused)
	}
}

func isAbandoned(err error) bool {
	_, gone := errors.AsType[*serviceerror.NotFound](err)
	return gone || temporal.IsCanceledError(err)
}

// complete reports the result itself, in two cases. A stopping worker waits for
// the SDK's report only briefly, while Drain waits for this one. And where the
// SDK turns a result that is too large into a retry, the server ends the activity.
func (e *execution) complete(ctx context.Context, outcome wire.Outcome, failure error) (wire.Outcome, error) {
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	err := activity.GetClient(ctx).CompleteActivityWithOptions(ctx, client.CompleteActivityOptions{
		TaskToken: e.info.TaskToken, Result: outcome, Err: failure,
		Namespace: e.info.Namespace, WorkflowID: e.info.WorkflowExecution.ID,
		ActivityType: e.info.ActivityType.Name, WorkflowType: e.info.WorkflowType.Name, TaskQueue: e.info.TaskQueue,
	})
	switch {
	case err == nil:
		return wire.Outcome{}, activity.ErrResultPending
	case outcome.Body != nil && wire.IsTooLarge(err):
		refusal := wire.Unstorable()
		e.update(func(p *wire.Progress) { p.Attempts = p.Attempts[:len(p.Attempts)-1] })
		return wire.Outcome{}, e.report(refusal, e.failed(ctx, refusal, 0), nil)
	default:
		return outcome, failure
	}
}

func (e *execution) simulated() bool { return e.info.Namespace == testNamespace }

func (e *execution) isStopping() bool {
	select {
	case <-e.stopping:
		return !e.simulated()
	default:
		return false
	}
}

// untilStop returns a context that also ends when the worker starts to stop,
// for waits that another worker can take over at no cost.
func (e *execution) untilStop(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		select {
		case <-e.stopping:
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}
