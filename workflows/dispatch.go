package workflows

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/internal/attempts"
	"github.com/llmretry/llmretry/internal/stage"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

// deadlineGrace lets the activity, which keeps its own deadline, report before Temporal's.
const deadlineGrace = time.Second

// runStage runs activities on the call's target until there is an answer, or a
// failure that the activity does not retry itself.
func (c *call) runStage(ctx workflow.Context) (json.RawMessage, *Error) {
	for {
		if c.scheduled == nil {
			if failure := c.schedule(ctx); failure != nil {
				return nil, failure
			}
		}
		if activity := c.scheduled; c.suspendUntil(func() bool { return activity.IsReady() || ctx.Err() != nil }) {
			return nil, errSuspended
		}
		polled := c.pending != nil
		result, failure := c.collect(ctx)
		if c.line != nil {
			c.line.adjust(c.progress.Target, result)
		}
		if result.Body != nil {
			fault := c.faultOf(result)
			if fault == "" {
				return result.Body, nil
			}
			failure = c.reject(result.Body, fault)
		}
		c.dropOwnTarget(ctx)
		switch {
		case failure != nil || result.Deferred == nil: // the latter is asked again, or has bought a background response
		case polled:
			failure = c.awaitNextPoll(ctx, result)
		default:
			failure = c.awaitTurn(ctx, result.Deferred)
		}
		if failure != nil {
			return nil, failure
		}
	}
}

// schedule starts the call's next activity, once its line has room.
func (c *call) schedule(ctx workflow.Context) *Error {
	if !c.enterLine(ctx) {
		return errSuspended
	}
	if failure := c.awaitRoom(ctx); failure != nil {
		return failure
	}
	if c.outOfTime(ctx, 0) || c.pending != nil && c.pollingLeft(ctx) <= 0 {
		return c.timedOut(ctx)
	}
	if c.run.handleSignals(ctx); ctx.Err() != nil {
		return canceled()
	}
	c.setProgress(wire.Running, time.Time{})
	if c.format1 && c.run.reserve(ctx) != nil { // any other call has its place in a line
		return canceled()
	}
	c.reserveRoom()
	c.input = c.nextInput(ctx)
	c.activities++
	c.probe, c.reopened = false, false
	c.scheduled = c.run.schedule(ctx, c.activityOptions(ctx, c.input), c.activityType(), c.input)
	return nil
}

// collect waits for the activity, and adds its attempts to the log.
func (c *call) collect(ctx workflow.Context) (wire.Result, *Error) {
	var result wire.Result
	err := c.scheduled.await(ctx, &result)
	c.releaseRoom(len(result.Body))
	if c.scheduled = nil; c.format1 {
		c.run.load--
	}
	if err == nil && result.Deferred == nil && result.Pending == nil && (result.Body == nil || len(result.Attempts) == 0) {
		err = errors.New("its result is not llmretry's")
	}
	var failure *Error
	switch {
	case err == nil:
	case ctx.Err() != nil:
		return wire.Result{}, canceled()
	default:
		failure = c.failureOf(ctx, c.input, err)
		if result = (wire.Result{Attempts: failure.Attempts}); failure.stillPending {
			result.Pending = c.pending
		}
	}
	c.note(ctx, result)
	return result, failure
}

// note takes what an activity reported, which includes the default provider's name.
func (c *call) note(ctx workflow.Context, result wire.Result) {
	spent := attempts.Spent(result.Attempts)
	c.made, c.mended = c.made+spent, c.mended+len(result.Attempts)-spent
	c.failures.add(result.Attempts)
	c.record(result.Attempts)
	switch n := len(result.Attempts); {
	case result.Deferred != nil:
		c.progress.Target = result.Deferred.Target
	case result.Pending != nil:
		c.progress.Target = result.Pending.Target
	case n > 0:
		c.progress.Target = result.Attempts[n-1].Target
	}
	if c.pending == nil && result.Pending != nil {
		c.pendingSince = workflow.Now(ctx)
	}
	c.pending = result.Pending
}

// dropOwnTarget removes from the backups the target that the call is on, which the
// failover list may name by the default provider's name. Older histories counted
// it as a backup until the moment of failing over.
func (c *call) dropOwnTarget(ctx workflow.Context) {
	if i := slices.Index(c.backups, c.progress.Target); i >= 0 {
		c.backups = slices.Delete(c.backups, i, i+1)
		c.phantomBackup = len(c.backups) == 0 && !ownTargetIsNoBackup.applies(ctx)
	}
}

func (c *call) nextInput(ctx workflow.Context) *wire.Call {
	if !c.run.canInline(c.newBytes) {
		c.newBytes = 0
	}
	if c.conversation != "" || c.newBytes == 0 {
		c.run.cache(ctx, c.transcriptName(), c.request)
	}
	input := &wire.Call{
		Number: c.number, API: c.api, HasTarget: c.api == "" && c.hasTarget(), Target: c.target, SwapModel: c.target.Model != c.model,
		Request: c.request.Ref(c.transcriptName(), c.newBytes), Pending: c.pending, FirstID: attempts.NextID(c.log),
		Stage: c.stage, Made: c.made, Of: c.budget(), Retry: c.targetPolicy().Retry, Timeouts: c.targetPolicy().Timeouts,
		HasBackup: len(c.backups) > 0, InConversation: c.conversation != "", Via: c.via,
		Since: c.since, Probe: c.probe, Patient: c.wasParked, Crowded: len(c.run.open) >= crowd,
		NoOutageWait: stage.OutageTimeout(c.policy) == 0 && !c.format1, Woken: c.outage.woken, Reopened: c.reopened,
		CheckOutput: c.checksOutput(), Rejected: c.failures.rejected, Rejections: c.allRejections, UpdateID: c.updateID,
		FailingSince: c.failures.since, WasRefused: c.failures.Free > 0,
		Authors: c.route.Authors, Learned: c.route.Learned.With(c.log), Mended: c.mended, Pack: c.pack,
	}
	c.newBytes = 0
	if c.target != c.callersTarget() {
		input.Own = new(c.callersTarget())
	}
	if len(c.backups) == 1 {
		input.LastBackup = c.backups[0]
	}
	if c.pending != nil {
		input.Target = c.pending.Target // only that provider knows the id
	}
	if left, hasDeadline := c.timeLeft(ctx); hasDeadline {
		input.TimeLeft = policy.Duration(max(left, time.Millisecond))
	}
	return input
}

func (c *call) activityOptions(ctx workflow.Context, input *wire.Call) workflow.ActivityOptions {
	retry := c.policy.Retry
	options := workflow.ActivityOptions{
		TaskQueue:           c.activityQueue(),
		ActivityID:          wire.ActivityID(c.number, c.activities),
		Summary:             c.summary(),
		Priority:            workflow.GetActivityOptions(ctx).Priority,
		StartToCloseTimeout: wire.MaxQueued + input.Timeouts.Request.Std() + wire.AttemptGrace,
		HeartbeatTimeout:    c.policy.Timeouts.Heartbeat.Std(),
		// Woken calls spread to other workers, whose answers wake the calls that wait for those.
		DisableEagerExecution: input.Woken || input.Reopened,
		// The activity states each delay itself; these apply after a crash.
		RetryPolicy: &temporal.RetryPolicy{
			InitialInterval:    retry.InitialDelay.Std(),
			BackoffCoefficient: retry.Multiplier,
			MaximumInterval:    retry.MaxDelay.Std(),
			MaximumAttempts:    input.AttemptsLeft(),
			// The SDK would have an answer that it cannot store bought again.
			NonRetryableErrorTypes: []string{wire.SizeErrorType},
		},
	}
	if input.TimeLeft > 0 {
		options.ScheduleToCloseTimeout = input.TimeLeft.Std() + deadlineGrace
	}
	switch {
	case c.pending != nil:
		return c.pollOptions(ctx, options)
	case c.api == answer.Responses && answer.InBackground(c.request.Data) && backgroundIsAwaited.applies(ctx):
		return submitOptions(options)
	default:
		return options
	}
}

// activityQueue is never empty, or the activity would follow the caller's own to their queue.
func (c *call) activityQueue() string { return cmp.Or(c.taskQueue, c.run.info.TaskQueueName) }

func (c *call) activityType() string {
	switch {
	case c.activity != "":
		return wire.WrappedPrefix + c.activity
	case c.pending != nil:
		return wire.PollActivity
	default:
		return wire.CallActivity
	}
}
