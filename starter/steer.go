package starter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/api/common/v1"

	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/internal/attempts"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

// ErrWrongState means that a call has ended, or is not doing what an action needs.
var ErrWrongState = errors.New("nothing to do")

// RetryNow ends a call's wait. Its next request passes a closed gate as a probe.
// Like the other actions, it reads only the call's WorkflowID, RunID and Number.
func (c *Client) RetryNow(ctx context.Context, call Call) error {
	return c.act(ctx, RetryNow, call, SteerOptions{})
}

// Resume starts a held call again with fresh budgets. The fields that are set in
// target replace the call's own, and if the call fails there, it is held again.
// Embeddings cannot move to another model, and a wrapped activity without a target cannot move at all.
func (c *Client) Resume(ctx context.Context, call Call, target policy.Target) error {
	return c.act(ctx, Resume, call, SteerOptions{Target: target})
}

// Cancel fails a call with ABORTED. Its workflow goes on, and decides what follows.
func (c *Client) Cancel(ctx context.Context, call Call) error {
	return c.act(ctx, Cancel, call, SteerOptions{})
}

// act reads the call again before it acts, because the caller's copy may be old.
func (c *Client) act(ctx context.Context, action Action, call Call, options SteerOptions) error {
	call, err := c.refresh(ctx, call)
	for tries := 0; err == nil && action == RetryNow && call.isReportingFailure() && tries < 20; tries++ {
		time.Sleep(50 * time.Millisecond)
		call, err = c.refresh(ctx, call)
	}
	switch {
	case err != nil:
	case options.If != nil && !options.If(call):
		err = fmt.Errorf("%w: the call no longer matches", ErrWrongState)
	case action == RetryNow:
		err = c.retryNow(ctx, call)
	case action == Resume:
		err = c.resume(ctx, call, options.Target)
	case action == Cancel:
		err = c.cancel(ctx, call)
	default:
		err = fmt.Errorf("unknown action %q", action)
	}
	if isNotFound(err) { // The workflow or the activity is gone.
		return fmt.Errorf("%w: the call has moved on: %w", ErrWrongState, err)
	}
	return err
}

// isReportingFailure is true between the heartbeat that announces a wait and the start of that wait.
func (c Call) isReportingFailure() bool {
	return c.State == Waiting && c.activity != nil && c.activity.started
}

func (c *Client) retryNow(ctx context.Context, call Call) error {
	switch {
	case call.State == Held:
		return fmt.Errorf("%w: the call is held; resume it", ErrWrongState)
	case call.activity == nil:
		return c.signal(ctx, call, wire.Steer{Action: wire.RetryNow, NextID: call.nextID()})
	case call.activity.backoff:
		return c.skipBackoff(ctx, call)
	case call.State == Queued:
		return c.takeFromQueue(ctx, call)
	default:
		return fmt.Errorf("%w: a worker has the call, and has sent it or is about to", ErrWrongState)
	}
}

// nextID is that of the call's next attempt, or 0 if its log cannot tell.
func (c Call) nextID() int {
	if n := len(c.Attempts); n > 0 && c.Attempts[n-1].ID == 0 {
		return 0
	}
	return attempts.NextID(c.Attempts)
}

func (c *Client) resume(ctx context.Context, call Call, target policy.Target) error {
	if call.State != Held {
		return fmt.Errorf("%w: the call is %s, not held", ErrWrongState, call.State)
	}
	if err := call.canMoveTo(target); err != nil {
		return err
	}
	return c.signal(ctx, call, wire.Steer{Action: wire.Resume, Target: target})
}

func (c Call) canMoveTo(target policy.Target) error {
	otherModel := target.Model != "" && target.Model != c.Target.Model
	otherProvider := target.Provider != "" && target.Provider != c.Target.Provider
	switch {
	case c.wrapped && (otherModel || otherProvider):
		return errors.New("this wrapped activity has no target, and chooses its own provider and model; resume it without either")
	case c.api == answer.Embeddings && otherModel:
		return fmt.Errorf("embeddings stay on %s, since another model's vectors could not be compared with its own", c.Target.Model)
	default:
		return nil
	}
}

func (c *Client) cancel(ctx context.Context, call Call) error {
	steer := wire.Steer{Action: wire.Cancel}
	if call.activity == nil {
		return c.signal(ctx, call, steer)
	}
	steer.Attempts = call.logAtCancel()
	if err := c.signal(ctx, call, steer); err != nil || call.activity.started {
		return err
	}
	// Without the pause, a worker that comes later may send the next attempt before
	// the workflow has seen the signal. It comes second, so that no activity is ever
	// paused without a cancellation on its way. A server that cannot pause still cancels.
	_ = c.pause(ctx, call, Cancel)
	return nil
}

// logAtCancel is the activity's log, with what a cancellation ends: a wait or a request.
func (c Call) logAtCancel() []policy.Attempt {
	a := c.activity
	log := slices.Clone(a.progress.Attempts)
	switch {
	case a.backoff:
		attempts.EndWait(log, time.Until(c.Until), attempts.ByOperator)
	case a.started && c.State == Running && !a.progress.Polling:
		closed := attempts.Next(a.progress, a.since, wire.Canceled())
		closed.Duration, closed.Why = policy.Duration(time.Since(a.since).Round(time.Millisecond)), string(policy.Canceled)
		if a.progress.Execution == 0 { // There has been no heartbeat, so it may still have been queued.
			closed.Message = "the call was canceled, and its request was closed if it had been sent"
		}
		log = append(log, closed)
	}
	return log
}

func (c *Client) refresh(ctx context.Context, call Call) (Call, error) {
	d, err := c.describe(ctx, call.WorkflowID, call.RunID)
	if err != nil {
		return call, err
	}
	i, found := slices.BinarySearchFunc(d.calls, call, byNumber)
	if d.partial && (!found || d.calls[i].activity == nil) { // A parked call may have an old memo entry.
		c.askWorkflow(ctx, d)
		i, found = slices.BinarySearchFunc(d.calls, call, byNumber)
	}
	if !found {
		return call, fmt.Errorf("%w: the call has ended", ErrWrongState)
	}
	return d.calls[i], nil
}

func (c *Client) signal(ctx context.Context, call Call, steer wire.Steer) error {
	steer.Call = call.Number
	return c.temporal.SignalWorkflow(ctx, call.WorkflowID, call.RunID, wire.SteerSignal, steer)
}

func (c Call) workflowRun() *common.WorkflowExecution {
	return &common.WorkflowExecution{WorkflowId: c.WorkflowID, RunId: c.RunID}
}
