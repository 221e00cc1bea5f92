package workflows

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/internal/transcript"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

// A log past logHead+logTail records loses its middle, so that it always fits
// in a payload beside the answer.
const logHead, logTail = 50, 150

// callSpec is what a caller asks for.
type callSpec struct {
	options
	// api is set for a call to a provider, and activity for a wrapped one.
	api      answer.API
	activity string
	model    string
	// movedTo, if set, is the target that an operator chose for an earlier call.
	movedTo policy.Target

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

	log []policy.Attempt
	// attempts counts those that a long log has dropped, too.
	attempts   int
	progress   wire.Progress
	activities int
	// memoSlot is 0 while the call has no memo entry.
	memoSlot int
	probe    bool
	// outage is set while the call waits for its target to come back.
	outage bool

	cancel workflow.CancelFunc
	// wake is set while the call waits on a timer.
	wake workflow.Settable
}

func (r *run) call(parent workflow.Context, spec callSpec) (reply, error) {
	p, err := r.snapshot(parent)
	if err == nil {
		p, err = spec.apply(parent, p)
	}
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
	got, failure := c.finish(ctx)
	c.close(parent)

	if failure == nil {
		return got, nil
	}
	failure.Attempts = c.log
	if parent.Err() != nil && failure.Stop == policy.Canceled {
		failure.cause = temporal.NewCanceledError(failure.report()) // closes the workflow as cancelled, not failed
	}
	return reply{}, failure.forTemporal()
}

// finish goes through the targets, and again each time a hold is resumed.
func (c *call) finish(ctx workflow.Context) (reply, *Error) {
	own := cmp.Or(c.movedTo, policy.Target{Provider: c.provider, Model: c.model})
	first, via := own, ""
	for {
		body, failures := c.tryTargets(ctx, first, via)
		if body != nil {
			got := reply{body: body, truncated: (c.api == answer.Chat || c.api == answer.Responses) && answer.Truncated(body), attempts: c.log, policy: c.policy}
			if first != own {
				got.resumedOn = first
			}
			return got, nil
		}
		last := failures[len(failures)-1]
		if overflow := c.shrinkable(failures); overflow != nil && last.Stop != policy.Canceled {
			return reply{}, overflow
		}
		cause := c.holdCause(failures)
		if cause == nil && first != own {
			cause = last // an operator's typo must not lose the call
		}
		if cause == nil || last.Stop == policy.Canceled || c.outOfTime(ctx, 0) {
			return reply{}, last
		}
		chosen, failure := c.hold(ctx, cause)
		if failure != nil {
			return reply{}, failure
		}
		via = "hold"
		if c.api != "" {
			first = policy.Target{Provider: cmp.Or(chosen.Provider, own.Provider), Model: cmp.Or(chosen.Model, own.Model)}
		}
	}
}

// tryTargets returns an answer, or the failure of each target that it tried.
func (c *call) tryTargets(ctx workflow.Context, first policy.Target, via string) (json.RawMessage, []*Error) {
	var failures []*Error
	for targets := c.targets(first); ; via = "failover" {
		l := &leg{call: c, target: targets[0], via: via, backups: targets[1:]}
		body, failure := l.stages(ctx)
		if failure == nil {
			c.run.recovered(c.progress.Target)
			return body, nil
		}
		failures = append(failures, failure)
		// By now the default provider has a name, which the list may use.
		targets = slices.DeleteFunc(targets[1:], func(t policy.Target) bool { return t == c.progress.Target })
		if len(targets) == 0 || !policy.FailsOver(&failure.Failure, l.stage) || c.outOfTime(ctx, 0) {
			return nil, failures
		}
		c.explain(0, fmt.Sprintf("%s, failover to %s", failure.Stop, targets[0]))
	}
}

func (c *call) targets(first policy.Target) []policy.Target {
	targets := []policy.Target{first}
	for _, t := range c.policy.Failover {
		t.Provider, t.Model = cmp.Or(t.Provider, c.provider), cmp.Or(t.Model, c.model)
		fits := c.api != "" && (c.api != answer.Embeddings || t.Model == c.model)
		if fits && !slices.Contains(targets, t) {
			targets = append(targets, t)
		}
	}
	return targets
}

// shrinkable returns an overflow on any target, if the caller has a hook for it.
func (c *call) shrinkable(failures []*Error) *Error {
	for _, f := range failures {
		if f.Code == classify.ContextWindowExceeded && c.conversation != "" && c.shrink != nil {
			return f
		}
	}
	return nil
}

// holdCause returns a failure to hold on. Any target's will do: a topped-up
// account rescues the call even if the backup failed for another reason.
func (c *call) holdCause(failures []*Error) *Error {
	if failures[len(failures)-1].Final {
		return nil
	}
	for _, f := range failures {
		if c.policy.Hold.Holds(&f.Failure) {
			return f
		}
	}
	return nil
}

// timeLeft returns what remains before the call's deadline, if it has one.
func (c *call) timeLeft(ctx workflow.Context) (left time.Duration, bounded bool) {
	limit := c.policy.Timeouts.Call.Std()
	return (limit - workflow.Now(ctx).Sub(c.since)).Truncate(time.Millisecond), limit > 0
}

func (c *call) outOfTime(ctx workflow.Context, after time.Duration) bool {
	left, bounded := c.timeLeft(ctx)
	return bounded && after >= left
}

func (c *call) record(attempts ...policy.Attempt) {
	c.log, c.attempts = append(c.log, attempts...), c.attempts+len(attempts)
	if len(c.log) > logHead+logTail {
		c.log = slices.Delete(c.log, logHead, len(c.log)-logTail)
	}
	if len(c.log) > 0 {
		c.progress.Attempts = c.log[len(c.log)-1:]
	}
}

// explain notes on the last attempt what the workflow decided after it.
func (c *call) explain(wait policy.Duration, why string) {
	if n := len(c.log); n > 0 && c.log[n-1].Target == c.progress.Target {
		c.log[n-1].Wait, c.log[n-1].Why = wait, wire.Clip(why, 150)
	}
}

func (c *call) close(ctx workflow.Context) {
	c.cancel()
	delete(c.run.open, c.number)
	if c.conversation == "" {
		c.run.worker.cache.Remove(c.run.cacheKey(c.transcriptName()))
	}
	c.withdraw(ctx)
}

func (c *call) transcriptName() string {
	return cmp.Or(c.conversation, fmt.Sprintf("call-%d", c.number))
}

func canceled() *Error {
	return &Error{Failure: classify.Failure{Code: classify.Aborted, Message: canceledMessage}, Stop: policy.Canceled}
}
