package workflows

import (
	"cmp"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/internal/wire"
)

// A background response takes two activities. The first buys it and returns its
// id, which puts the id in history. The second polls, and any worker can take it over.

const (
	// maxPolling is how long a background response may stay unfinished.
	maxPolling = 24 * time.Hour
	// maxCanceling is how long a call tries to cancel a response that it has given up.
	maxCanceling = time.Minute
)

// submitOptions has the workflow wait for the response's id even if the call is
// ended meanwhile, since the response cannot be cancelled without it.
func submitOptions(options workflow.ActivityOptions) workflow.ActivityOptions {
	if options.WaitForCancellation = true; options.ScheduleToCloseTimeout > 0 {
		options.ScheduleToCloseTimeout += wire.SubmitGrace
	}
	return options
}

// pollOptions lets polling outlive any number of workers, since it costs nothing.
func (c *call) pollOptions(ctx workflow.Context, options workflow.ActivityOptions) workflow.ActivityOptions {
	options.ScheduleToCloseTimeout = min(cmp.Or(options.ScheduleToCloseTimeout, maxPolling), c.pollingLeft(ctx))
	options.StartToCloseTimeout = options.ScheduleToCloseTimeout
	options.RetryPolicy = &temporal.RetryPolicy{InitialInterval: time.Second, MaximumInterval: 10 * time.Second}
	return options
}

func (c *call) pollingLeft(ctx workflow.Context) time.Duration {
	return maxPolling - workflow.Now(ctx).Sub(c.pendingSince)
}

// awaitNextPoll waits before polling again or, if the response has failed, before buying another.
func (c *call) awaitNextPoll(ctx workflow.Context, result wire.Result) *Error {
	state, wait := wire.Running, result.Deferred.Wait.Std()
	if len(result.Attempts) > 0 {
		state = wire.Waiting
	}
	if left, hasDeadline := c.timeLeft(ctx); hasDeadline {
		wait = min(wait, left)
	}
	if wait > 0 && !c.sleep(ctx, state, wait) {
		return canceled()
	}
	return nil
}

// cancelResponse gives up the call's background response, if it has one.
func (c *call) cancelResponse(ctx workflow.Context) {
	if c.pending == nil {
		return
	}
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		TaskQueue:              c.activityQueue(),
		Summary:                "cancel " + escapeMarkdown(c.pending.ID, 80),
		StartToCloseTimeout:    quickTimeout,
		ScheduleToCloseTimeout: maxCanceling,
	})
	if err := workflow.ExecuteActivity(ctx, wire.CancelActivity, c.pending).Get(ctx, nil); err != nil {
		workflow.GetLogger(ctx).Warn("Cannot cancel the background response", "id", c.pending.ID)
	}
	c.pending = nil
}
