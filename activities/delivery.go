package activities

import (
	"context"
	"slices"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/llmretry/llmretry/internal/host"
	"github.com/llmretry/llmretry/internal/wire"
)

// The SDK tries for ten seconds to report a result, and then drops it without a word.
// An answer has been paid for, so the worker keeps it until the server is known to have it.

const (
	// largeAnswer is a size that a payload codec might grow past Temporal's limit.
	largeAnswer = 768 << 10
	// maxKeeping bounds how long an answer waits for Temporal to come back.
	maxKeeping = 24 * time.Hour
	// sdkReportTime is a little longer than the SDK tries to report a result.
	sdkReportTime = 12 * time.Second
	// retryLag is how long after a timeout the activity's retry is expected.
	retryLag = time.Minute
)

// report returns an execution's result to the SDK, or reports it without the SDK in two
// cases. A stopping worker waits for the SDK's report only briefly, while Drain waits for
// this one. And the SDK would turn a result that is too large into a retry, which pays again.
func (e *execution) report(ctx context.Context, result wire.Result, failure error) (wire.Result, error) {
	if !e.isStopping() && len(result.Body) <= largeAnswer {
		return result, failure
	}
	if !e.canStore(ctx, result.Body) {
		return wire.Result{}, e.unstorable(ctx, result)
	}
	switch err := e.env.Complete(ctx, result, failure); {
	case err == nil:
		return wire.Result{}, activity.ErrResultPending
	case result.Body != nil && wire.IsTooLarge(err):
		return wire.Result{}, e.unstorable(ctx, result)
	default:
		return result, failure
	}
}

// unstorable turns the attempt that gave a result into a final failure.
func (e *execution) unstorable(ctx context.Context, result wire.Result) error {
	e.update(func(p *wire.Progress) { p.Attempts = slices.Clone(result.Attempts[:len(result.Attempts)-1]) })
	made := failedWith(wire.Unstorable("the answer", len(result.Body)))
	return e.toError(made, e.logFailure(ctx, e.nextRecord(made), made.Failure))
}

// keep holds a result that the SDK has been given until it has arrived, or ctx ends. If the
// workflow is on this worker, it says so. Otherwise one more heartbeat finds out.
func (e *execution) keep(ctx context.Context, result wire.Result, beats heartbeats) {
	wait, stopping, giveUp := min(beats.interval(), sdkReportTime), e.stopping, time.After(maxKeeping)
	if e.hasTimedOut() {
		wait = 0
	}
	for warned := false; ; {
		select {
		case news := <-beats.news:
			if news == host.Received && !e.hasTimedOut() {
				return
			}
		case <-stopping:
			stopping, giveUp = nil, time.After(e.info.HeartbeatTimeout)
		case <-time.After(wait):
		case <-giveUp:
			return
		case <-ctx.Done():
			return
		}
		late, err := e.deliver(ctx, result)
		if late {
			e.awaitRetry(ctx)
		}
		if err == nil || ctx.Err() != nil {
			return
		}
		if wait = time.Second; !warned {
			warned = true
			activity.GetLogger(ctx).Warn("Temporal cannot store an answer; the worker keeps it and goes on trying", "error", err)
		}
	}
}

// deliver returns an error if the result may still be needed. It is late if the execution has timed out.
func (e *execution) deliver(ctx context.Context, result wire.Result) (late bool, err error) {
	err = e.heartbeat(ctx)
	if err == nil || isPaused(err) {
		err = e.env.Complete(ctx, result, nil)
	}
	// A signal ends the call, so an unfit answer is left for the activity's retry to report.
	if late = isGone(err) && e.hasTimedOut(); late && result.Body != nil && result.Unfit == "" {
		err = e.env.Steer(ctx, wire.Steer{Action: wire.Deliver, Call: e.call.Number, Attempts: result.Attempts, Answer: result.Body})
	}
	if isUnanswered(err) && !wire.IsTooLarge(err) {
		return false, err
	}
	return late, nil
}

// awaitRetry leaves a late result where awaitPredecessor finds it. The server may start the activity's
// retry before the workflow has read the signal, and no signal carries a background response.
func (e *execution) awaitRetry(ctx context.Context) {
	select {
	case <-time.After(retryLag):
	case <-e.stopping:
	case <-ctx.Done():
	}
}

// hasTimedOut is true once the server has not heard from the execution for its heartbeat
// timeout, or its deadline has come. Both have a margin for the server's earlier start.
func (e *execution) hasTimedOut() bool {
	soonAfter := time.Now().Add(e.info.HeartbeatTimeout / 10)
	return !e.heardSince(soonAfter.Add(-e.info.HeartbeatTimeout)) || soonAfter.After(e.began.Add(e.info.StartToCloseTimeout))
}

func (e *execution) heardSince(t time.Time) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.lastHeard.After(t)
}

// awaitPredecessor returns the answer of an earlier execution of the same call, which has timed
// out on the server but not on this worker. If that is still in flight, it waits for it.
func (e *execution) awaitPredecessor(ctx context.Context) (wire.Result, bool) {
	if e.info.Attempt == 1 && e.call.FirstID <= 1 || e.call.Pending != nil {
		return wire.Result{}, false
	}
	for _, earlier := range e.running() {
		sameCall := earlier.info.WorkflowExecution == e.info.WorkflowExecution && earlier.call.Number == e.call.Number
		if sameCall && earlier.began.Before(e.began) && earlier.call.Rejections == e.call.Rejections {
			select {
			case <-earlier.ran:
				if earlier.result.Body != nil || earlier.submittedFor(e) {
					return earlier.result, true
				}
			case <-ctx.Done():
			}
		}
	}
	return wire.Result{}, false
}

// submittedFor is true if e has started a background response that its own retry, next, would buy again.
func (e *execution) submittedFor(next *execution) bool {
	return e.result.Pending != nil && e.result.Deferred == nil && e.info.ActivityID == next.info.ActivityID
}
