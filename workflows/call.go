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
	// route is zero outside a conversation.
	route route

	request transcript.Snapshot
	// conversation names the transcript, if it outlives the call.
	conversation string
	// newBytes is how much of the request's end no activity's input has had.
	newBytes int
}

// call is one call on its way through the stages.
type call struct {
	callSpec
	run    *run
	number int
	policy policy.Policy
	since  time.Time
	log    []policy.Attempt

	// first is where the call began, or where an operator resumed it. failures
	// has one for each target that was given up since, and backups are yet to be tried.
	first    policy.Target
	failures []*Error
	backups  []policy.Target
	targetState
	// pending is a background response that has been bought and has not ended.
	pending      *wire.Pending
	pendingSince time.Time

	progress   wire.Progress
	activities int
	// memoSlot is 0 while the call has no memo entry.
	memoSlot int
	// probe lets the next request pass a closed gate.
	probe  bool
	cancel workflow.CancelFunc
	// waking is set while the call waits on a timer.
	waking workflow.Settable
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
	deferrals
	// phantomBackup is set by [call.dropOwnTarget].
	phantomBackup bool
}

func (r *run) call(parent workflow.Context, spec callSpec) (reply, error) {
	p, err := r.policyFor(parent, spec.options)
	if err != nil {
		return reply{}, err
	}
	r.lastCall++
	c := &call{
		callSpec: spec, run: r, number: r.lastCall, policy: p,
		// The gate tells calls apart by this time, and a workflow task has only one.
		since:    workflow.Now(parent).UTC().Add(time.Duration(r.lastCall)),
		progress: wire.Progress{Call: r.lastCall, API: spec.api, Wrapped: spec.activity != ""},
	}
	var ctx workflow.Context
	ctx, c.cancel = workflow.WithCancel(parent)
	r.open[c.number] = c
	body, failure := c.goThroughStages(ctx)
	c.close(parent)

	if failure == nil {
		return c.reply(body), nil
	}
	failure.Attempts, failure.Targets = c.log, c.targetFailures()
	if parent.Err() != nil && failure.Stop == policy.Canceled {
		failure.cause = temporal.NewCanceledError(failure.report()) // closes the workflow as cancelled, not failed
	}
	return reply{}, failure.forTemporal()
}

// goThroughStages runs activities until one answers, and after each failure does
// what [stage.Next] says.
func (c *call) goThroughStages(ctx workflow.Context) (json.RawMessage, *Error) {
	c.start(ctx)
	for {
		body, failure := c.runStage(ctx)
		if failure == nil {
			c.run.wakeAfterOutage(c.progress.Target)
			return body, nil
		}
		step := c.nextStep(ctx, failure)
		if step.Action != stage.Retry {
			failure.Stop, failure.target = step.Stop, c.progress.Target
			c.failures = append(c.failures, failure)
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
			c.failOver(ctx)
		case stage.Hold:
			c.annotate(0, "held")
			if failure := c.hold(ctx, step); failure != nil {
				return nil, failure
			}
		case stage.Fail:
			if len(failure.Attempts) > 0 {
				c.annotate(0, step.Why())
			}
			return nil, c.errorOf(step.Cause)
		}
	}
}

func (c *call) nextStep(ctx workflow.Context, failure *Error) stage.Step {
	state := stage.State{
		Stage: c.stage, Made: c.made, Stopped: failure.Stop,
		HasBackup: len(c.backups) > 0 || c.phantomBackup, Redirected: c.first != c.ownTarget(),
		Away:           c.via == viaFailover || c.via == viaRecheck,
		InConversation: c.conversation != "", CanShrink: c.conversation != "" && c.shrink != nil,
	}
	state.TimeLeft, state.HasDeadline = c.timeLeft(ctx)
	for _, earlier := range c.failures {
		state.Earlier = append(state.Earlier, &earlier.Failure)
	}
	seed := c.since
	if len(c.log) > 0 {
		seed = c.log[len(c.log)-1].Time
	}
	return c.stepAsRecorded(ctx, state, &failure.Failure, c.random(seed))
}

// targetFailures lists how the call ended on each target, if it had several.
func (c *call) targetFailures() (each []policy.TargetFailure) {
	for _, e := range c.failures {
		each = append(each, policy.TargetFailure{Target: e.target, Code: e.Code, Status: e.Status, Message: wire.Clip(e.Message, 300), Stop: e.Stop})
	}
	if len(each) < 2 {
		return nil
	}
	return each
}

// errorOf returns the error that has a step's cause.
func (c *call) errorOf(cause *classify.Failure) *Error {
	return c.failures[slices.IndexFunc(c.failures, func(e *Error) bool { return &e.Failure == cause })]
}

// random draws from a time that is in history, so that replay draws the same.
func (c *call) random(seed time.Time) float64 {
	return rand.New(rand.NewPCG(uint64(seed.UnixMicro()), uint64(c.number))).Float64()
}

// budget is the number of retries that the current stage allows.
func (c *call) budget() int {
	if c.stage == policy.FallbackStage {
		return c.policy.Fallback.MaxRetries
	}
	return c.targetPolicy().Retry.MaxRetries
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
	delete(c.run.open, c.number)
	if c.conversation == "" {
		c.run.host.Cache.Remove(c.run.cacheKey(c.transcriptName()))
	}
	c.unpublish(ctx)
}

func (c *call) transcriptName() string {
	return cmp.Or(c.conversation, fmt.Sprintf("call-%d", c.number))
}
