package workflows

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/internal/attempts"
	"github.com/llmretry/llmretry/internal/stage"
	"github.com/llmretry/llmretry/internal/transcript"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

// callSpec is what a caller asks for.
type callSpec struct {
	options
	// api is set for a call to a provider, and activity for a wrapped one.
	api      answer.API
	activity string
	model    string
	// route is the conversation's, if the call has one.
	route *route

	request transcript.Snapshot
	// conversation names the transcript, if it outlives the call.
	conversation string
	// newBytes is how much of the request's end no activity's input has had.
	newBytes    int
	asksForJSON bool
	// inBatch is true if the call can be suspended. See [batch].
	inBatch bool
	// pack is set for a part of an embeddings request.
	pack bool
	// answerSize is about how large the answer will be, or 0 if only other answers can tell.
	answerSize int
	// asksForMedia is true if the answer may be far larger than any text.
	asksForMedia bool
}

// call is one call on its way through the stages.
type call struct {
	callSpec
	run    *run
	number int
	policy policy.Policy
	// updateID is that of the Update in whose handler the call is made, if any.
	updateID string
	// apis has the providers that do not speak OpenAI's API.
	apis map[string]string
	// format1 is true if the policy was recorded by the first version, whose way of waiting the call keeps.
	format1 bool
	since   time.Time
	log     []policy.Attempt

	// own is the caller's target, unless an operator has moved its conversation. first is
	// where the call began, or where an operator resumed it. endings has one for each target
	// that was given up since, and backups are yet to be tried.
	own, first policy.Target
	endings    []*ending
	backups    []policy.Target
	// staying is true if the call began on its conversation's backup.
	staying bool
	targetState
	outage outageWait
	// pending is a background response that has been bought and has not ended.
	pending      *wire.Pending
	pendingSince time.Time

	progress   wire.Progress
	activities int
	// allRejections counts the unfit answers of every target.
	allRejections int
	// memoSlot is 0 while the call has no memo entry.
	memoSlot int
	// probe lets the next request pass a closed gate. reopened is set if another call's probe has woken this one.
	probe, reopened bool
	// ctx is that of the caller, which an operator can cancel too.
	callersCtx, ctx workflow.Context
	cancel          workflow.CancelFunc
	// scheduled is the activity that is under way, if any, and input is its input.
	scheduled *scheduled
	input     *wire.Call
	// room is what that activity has reserved of the run's history.
	room room
	// resumable tells when a suspended call can go on.
	resumable func() bool
	// waking is set while the call waits on a timer.
	waking workflow.Settable
	parked bool
	// delivered is an answer that a worker has brought after its activity timed out.
	delivered json.RawMessage
}

// targetState is the part of a call that starts afresh on each target.
type targetState struct {
	target policy.Target
	// via is what led here, if the call did not simply start here.
	via   string
	stage policy.Stage
	// made counts the attempts that the stage's budget has paid for, and mended the free ones.
	made, mended int
	keyword      string
	failures     failures
	// line is set while the call has a place in that line's window, and joined while it waits for one.
	line, joined *line
	wasParked    bool
	deferrals
	// phantomBackup is set by [call.dropOwnTarget].
	phantomBackup bool
}

func makeCall(ctx workflow.Context, spec callSpec) (reply, error) {
	c, err := newCall(ctx, spec)
	if err != nil {
		return reply{}, err
	}
	body, failure := c.goThroughStages(c.ctx)
	return c.end(ctx, body, failure)
}

func newCall(ctx workflow.Context, spec callSpec) (*call, error) {
	r, err := runOf(ctx)
	if err != nil {
		return nil, err
	}
	p, err := r.policyFor(ctx, spec.options)
	if err != nil {
		return nil, err
	}
	r.lastCall++
	c := &call{
		callSpec: spec, run: r, number: r.lastCall, policy: p, format1: r.hasFormat1Policy(), callersCtx: ctx,
		// The gate tells calls apart by this time, and a workflow task has only one.
		since: workflow.Now(ctx).UTC().Add(time.Duration(r.lastCall)),
		apis:  r.workerPolicy.value.apis,
	}
	c.progress = wire.Progress{Call: c.number, API: spec.api, Wrapped: !c.hasTarget()}
	c.updateID, _ = ctx.Value(updateKey{}).(string)
	c.route = cmp.Or(c.route, new(route))
	c.own = cmp.Or(c.route.MovedTo, c.callersTarget())
	c.ctx, c.cancel = workflow.WithCancel(ctx)
	r.open[c.number] = c
	c.start(c.ctx)
	return c, nil
}

// end closes the call, and returns what its caller gets.
func (c *call) end(ctx workflow.Context, body json.RawMessage, failure *Error) (reply, error) {
	c.close(ctx)
	if c.delivered != nil && failure != nil {
		body, failure = c.delivered, nil
	}
	if failure == nil {
		c.run.wakeCalls(ctx, wire.Steer{Target: c.progress.Target})
		return c.reply(body), nil
	}
	c.publishFailure(ctx, failure)
	failure.Attempts, failure.Targets = c.log, c.targetFailures()
	if c.callersCtx.Err() != nil && failure.Stop == policy.Canceled {
		failure.cause = temporal.NewCanceledError(failure.report()) // closes the workflow as cancelled, not failed
	}
	return reply{}, failure.forTemporal()
}

// goThroughStages runs activities until one answers, and after each failure does
// what [stage.Next] says.
func (c *call) goThroughStages(ctx workflow.Context) (json.RawMessage, *Error) {
	for {
		body, failure := c.runStage(ctx)
		if failure == errSuspended {
			return nil, failure
		}
		if c.leaveLine(); failure == nil {
			c.wakeFormat1Calls()
			return body, nil
		}
		failedAt := workflow.Now(ctx)
		c.outage.excuseQueueing(failure, failedAt)
		step := c.nextStep(ctx, failure, failedAt)
		if step.Action == stage.WaitOut {
			c.annotate(0, step.Why())
			c.noteEnding(failure, failedAt, step)
			if c.awaitTurnToAsk(ctx); ctx.Err() != nil {
				return nil, canceled()
			}
			step = c.nextStep(ctx, failure, failedAt) // time may have passed
		}
		if step.Action != stage.Retry {
			c.noteEnding(failure, failedAt, step)
		}
		switch step.Action {
		case stage.Retry:
			c.stage, c.made, c.keyword = step.Stage, step.Retry-1, step.Keyword
			c.annotate(step.Wait, step.Why())
			if !c.sleep(ctx, wire.Waiting, step.Wait.Std()) {
				return nil, canceled()
			}
		case stage.Failover:
			c.annotate(0, fmt.Sprintf("%s, failover to %s", step.Stop, c.backups[0]))
			c.failOver(ctx, failure)
		case stage.WaitOut:
			if !c.awaitRound(ctx, step) {
				return nil, canceled()
			}
		case stage.Hold:
			c.annotate(0, "held")
			if failure := c.hold(ctx, step); failure != nil {
				return nil, failure
			}
		case stage.Fail:
			if len(failure.Attempts) > 0 {
				c.annotate(0, step.Why())
			}
			return nil, c.errorOf(step)
		}
	}
}

func (c *call) nextStep(ctx workflow.Context, failure *Error, failedAt time.Time) stage.Step {
	now, canShrink := workflow.Now(ctx), c.canShrink()
	if c.staying && canShrink && failure.Code == classify.ContextWindowExceeded {
		// Shrinking is quicker than asking a target that was down a moment ago.
		c.backups = slices.DeleteFunc(c.backups, func(t policy.Target) bool { return t == c.own })
	}
	state := stage.State{
		Stage: c.stage, Made: c.made, Stopped: failure.Stop,
		HasBackup: len(c.backups) > 0 || c.phantomBackup, Earlier: c.otherEndings(now), Redirected: c.first != c.own,
		Away:           c.target != c.first || c.via == wire.ViaFailover || c.via == wire.ViaRecheck,
		InConversation: c.conversation != "", CanShrink: canShrink,
		Tally: c.failures.Tally, Ago: now.Sub(failedAt), Round: c.outage.round, Waited: now.Sub(cmp.Or(c.outage.since, now)),
		Woken: c.outage.woken && c.progress.State == wire.Waiting,
	}
	state.TimeLeft, state.HasDeadline = c.timeLeft(ctx)
	seed := c.since
	if len(c.log) > 0 {
		seed = c.log[len(c.log)-1].Time
	}
	return c.stepAsRecorded(ctx, state, &failure.Failure, c.random(seed))
}

func (c *call) canShrink() bool { return c.conversation != "" && c.shrink != nil }

// random draws from a time that is in history, so that replay draws the same.
func (c *call) random(seed time.Time) float64 {
	return rand.New(rand.NewPCG(uint64(seed.UnixMicro()), uint64(c.number))).Float64()
}

// budget is the number of retries that the current stage allows.
func (c *call) budget() int {
	switch c.stage {
	case policy.RetryStage:
		return c.targetPolicy().Retry.MaxRetries
	case policy.FallbackStage:
		return c.policy.Fallback.MaxRetries
	default:
		return 0 // the outage wait is bounded by time
	}
}

// timeLeft returns what remains before the call's deadline, if it has one.
func (c *call) timeLeft(ctx workflow.Context) (left time.Duration, hasDeadline bool) {
	limit := c.policy.Timeouts.Call.Std()
	return (limit - workflow.Now(ctx).Sub(c.since)).Truncate(time.Millisecond), limit > 0
}

func (c *call) outOfTime(ctx workflow.Context, after time.Duration) bool {
	left, hasDeadline := c.timeLeft(ctx)
	return hasDeadline && after >= left
}

func (c *call) record(later []policy.Attempt) {
	if c.log = attempts.Append(c.log, later); len(c.log) > 0 {
		c.progress.Attempts = c.log[len(c.log)-1:]
	}
}

// annotate notes on the last attempt what the workflow decided after it.
func (c *call) annotate(wait policy.Duration, why string) {
	if n := len(c.log); n > 0 && c.log[n-1].Target == c.progress.Target {
		c.log[n-1].Wait, c.log[n-1].Why = wait, wire.Clip(why, 150)
	}
}

func (c *call) reply(body json.RawMessage) reply {
	got := reply{body: body, call: c}
	got.truncated = (c.api == answer.Chat || c.api == answer.Responses) && answer.Truncated(body)
	return got
}

func (c *call) close(ctx workflow.Context) {
	c.cancelResponse(ctx)
	c.cancel()
	c.leaveOutage()
	delete(c.run.open, c.number)
	if c.conversation == "" {
		c.run.host.Cache.Remove(c.run.cacheKey(c.transcriptName()))
	}
	c.unpublish(ctx)
}

func (c *call) transcriptName() string {
	return cmp.Or(c.conversation, fmt.Sprintf("call-%d", c.number))
}
