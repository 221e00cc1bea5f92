package activities

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"go.temporal.io/sdk/temporal"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/internal/attempts"
	"github.com/llmretry/llmretry/internal/dialect"
	"github.com/llmretry/llmretry/internal/gate"
	"github.com/llmretry/llmretry/internal/provider"
	"github.com/llmretry/llmretry/internal/stage"
	"github.com/llmretry/llmretry/internal/transcript"
	"github.com/llmretry/llmretry/internal/vectors"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

// minServerRetry is about how long the server takes to retry an activity, however
// soon it is told to. A shorter stated wait is served without leaving the activity.
const minServerRetry = time.Second

// llmretryCall is the activity that sends a call's request to one target.
func (r *runner) llmretryCall(ctx context.Context, call wire.Call) (wire.Result, error) {
	return r.execute(ctx, call, (*execution).callProvider)
}

// attempt is how one attempt ended, or why none was made.
type attempt struct {
	provider.Response
	took time.Duration
	// deferral means that no request was sent.
	deferral *wire.Deferral
	// pending is a background response that has not ended.
	pending *wire.Pending
	// mends are the changes that a refusal calls for.
	mends      []dialect.Mend
	gateIsFull bool
	// byFunction marks a wrapped function's own failure, which may have come after a paid answer.
	byFunction bool
}

func failedWith(f *classify.Failure) attempt { return attempt{Response: provider.Response{Failure: f}} }

// callProvider makes one attempt: it loads the request, writes it as the target
// accepts it, waits at the gate, and sends it.
func (e *execution) callProvider(ctx context.Context) attempt {
	to, failure := e.endpoint()
	if failure != nil {
		return failedWith(failure)
	}
	loaded, deferral := e.loadRequest(ctx)
	if deferral != nil {
		return attempt{deferral: deferral}
	}
	recipient := e.recipient()
	body, err := e.body(loaded, to.ModelField(e.call.API, e.call.Target.Model), recipient)
	if err != nil {
		return attempt{deferral: &wire.Deferral{Unreadable: err.Error()}}
	}
	made := e.throughGate(ctx, body, func(turn *gate.Pass) attempt { return e.send(ctx, to, body, onAccepted(turn)) })
	if made.Failure != nil {
		made.mends = e.mendsFor(made, loaded, recipient)
	} else if made.deferral == nil {
		e.target.keepMends(recipient.Mends)
		if e.call.Pack {
			made.Body = vectors.Pack(made.Body)
		}
	}
	return made
}

func (e *execution) send(ctx context.Context, to *provider.Endpoint, body transcript.Body, onAccepted func()) attempt {
	req := e.providerRequest(ctx, provider.Streams(body.Head))
	if req.Body, req.OnAccepted = body, onAccepted; e.attemptID() > 1 {
		req.Tokens.Void()
	}
	var grace time.Duration
	if e.call.API == answer.Responses && answer.InBackground(body.Head) {
		grace = wire.SubmitGrace
	}
	made := e.timed(ctx, grace, func(ctx context.Context) provider.Response { return to.Create(ctx, req) })
	if made.PendingID != "" {
		made.pending = newPending(made, e.call.Target)
	}
	return made
}

// run makes attempts until there is something to tell Temporal. That is usually
// after the first, since the server waits between the activity's retries.
func (e *execution) run(ctx context.Context, try func(*execution, context.Context) attempt) (wire.Result, error) {
	if result, answered := e.awaitPredecessor(ctx); answered {
		return result, nil
	}
	if err := e.logLostAttempts(ctx); err != nil {
		return wire.Result{}, err
	}
	for {
		made := try(e, ctx)
		switch cause := context.Cause(ctx); {
		case made.Failure == nil && made.deferral == nil:
			result := wire.Result{Body: made.Body, Pending: made.pending, Full: made.gateIsFull}
			if made.pending == nil {
				result.Unfit = e.checkOutput(ctx, made.Body)
				e.logAnswer(ctx, made, result.Unfit)
			}
			result.Attempts = e.log()
			return result, nil
		case errors.Is(cause, errAbandoned):
			if made.Failure != nil {
				made.Failure = wire.Canceled()
				e.observeFailure(ctx, e.nextRecord(made), made.Failure)
			}
			return wire.Result{}, temporal.NewCanceledError()
		case made.deferral != nil && errors.Is(cause, errPaused): // completing would undo the operator's pause
			e.update(func(p *wire.Progress) { p.State = wire.Waiting })
			return wire.Result{}, e.toError(failedWith(errPaused), stage.Step{})
		case made.deferral != nil:
			return e.deferred(*made.deferral, made.pending), nil
		case len(made.mends) > 0:
			if e.logMended(ctx, made); e.isStopping() || e.waitLeft() == 0 {
				return e.deferred(wire.Deferral{}, nil), nil
			}
			continue
		}

		record := e.nextRecord(made)
		record.Free = e.isFree(ctx, made, record.Time)
		step := e.logFailure(ctx, record, made.Failure)
		if e.call.Stage == policy.OutageStage {
			e.expectBack(ctx, stage.MaxRoundWait.Std(), true)
		}
		switch {
		case step.Action == stage.Retry && e.call.Pending != nil: // a retry of this activity could only poll
			return e.deferred(wire.Deferral{Wait: step.Wait}, made.pending), nil
		case step.Action != stage.Retry || !e.canWaitHere(made.Failure.Wait, step.Wait.Std()):
			if keepsPartialAnswer(made.Failure) && !e.canStore(context.WithoutCancel(ctx), made.Body) {
				made.Body = nil
			}
			return wire.Result{}, e.toError(made, step)
		}
		if e.waitHere(ctx, step.Wait.Std()); e.isStopping() {
			return e.deferred(wire.Deferral{}, nil), nil
		}
	}
}

// logLostAttempts logs the executions that died. The server has already waited
// after each, so only a spent budget is left to act on.
func (e *execution) logLostAttempts(ctx context.Context) error {
	lost := attempts.Lost(e.snapshot(), e.info.Attempt, time.Now())
	e.update(func(p *wire.Progress) { p.Execution = e.info.Attempt })
	for _, record := range lost {
		if step := e.logFailure(ctx, record, wire.Lost()); step.Action != stage.Retry {
			return e.toError(failedWith(wire.Lost()), step)
		}
	}
	e.update(func(p *wire.Progress) { p.State, p.Until, p.Due = wire.Running, time.Time{}, time.Time{} })
	return nil
}

func (e *execution) nextRecord(made attempt) policy.Attempt {
	record := attempts.Next(e.snapshot(), time.Now().Add(-made.took), made.Failure)
	record.Duration, record.Usage = policy.Duration(made.took.Round(time.Millisecond)), made.Usage
	return record
}

// logAnswer logs an attempt that was answered. If the answer is unfit, the workflow decides what follows.
func (e *execution) logAnswer(ctx context.Context, made attempt, unfit string) {
	record := e.nextRecord(made)
	record.Status, record.RequestID = made.Status, wire.Clip(made.RequestID, 100)
	e.record(record)
	if unfit == "" {
		e.observeSuccess(ctx, record, made.Body)
		return
	}
	record.Code = classify.InvalidOutput
	e.observeFailure(ctx, record, wire.Unfit(unfit))
}

// logMended logs a refusal that spends no retry, since the next request will differ.
func (e *execution) logMended(ctx context.Context, made attempt) {
	record := e.nextRecord(made)
	record.Mend = dialect.Spell(made.mends)
	record.Why = wire.Clip("mended: "+record.Mend, 150)
	e.record(record)
	e.observeFailure(ctx, record, made.Failure)
}

// logFailure logs a failed attempt, and returns what follows it. The activity has
// only the retry stage's part of the policy, so any later step is the workflow's.
func (e *execution) logFailure(ctx context.Context, record policy.Attempt, f *classify.Failure) stage.Step {
	step := stage.Next(policy.Policy{Retry: e.call.Retry}, stage.State{
		Stage: e.call.Stage, Made: record.Number, HasBackup: e.call.HasBackup, InConversation: e.call.InConversation,
		TimeLeft: time.Until(e.deadline()), HasDeadline: e.call.TimeLeft > 0,
	}, f, rand.Float64())
	record.Wait, record.Why = step.Wait, step.Why()
	e.record(record)
	e.update(func(p *wire.Progress) {
		p.State, p.Retry = wire.Waiting, step.Retry
		p.Until = time.Now().Add(step.Wait.Std()).UTC()
		p.Due = e.info.StartedTime.Add(time.Since(e.began) + step.Wait.Std()).UTC()
	})
	e.observeFailure(ctx, record, f)
	return step
}

func (e *execution) canWaitHere(stated, wait time.Duration) bool {
	return stated > 0 && stated < minServerRetry && wait < e.waitLeft() && e.env.RealTime()
}

// waitHere spends a short wait saving the log, so that a crash cannot refund the
// budget. The call is not marked as waiting, because a crash may well come after
// its next request has left.
func (e *execution) waitHere(ctx context.Context, wait time.Duration) {
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	e.update(func(p *wire.Progress) { p.State = wire.Running })
	err := e.heartbeat(ctx) // even if that takes longer than the wait
	e.update(func(p *wire.Progress) { p.State = wire.Queued })
	e.interruptIfAsked(err)
	<-waiting.Done()
}

func (e *execution) deferred(deferral wire.Deferral, pending *wire.Pending) wire.Result {
	deferral.Target = e.call.Target
	return wire.Result{Deferred: &deferral, Pending: pending, Attempts: e.log()}
}

func keepsPartialAnswer(f *classify.Failure) bool {
	return f.Code == classify.OutputLimit || f.Code == classify.ContentFilter
}

// toError returns the activity's error: retryable with the step's wait, or final.
// It has no cause, since Temporal would store a cause's text unredacted.
func (e *execution) toError(made attempt, step stage.Step) error {
	f := made.Failure
	details, message := wire.NewReport(f, step.Stop, nil), f.Message
	// While the server will retry, the log travels in heartbeats alone, because
	// the server truncates a retried failure that is over 4 KiB.
	if step.Stop != "" || e.call.TimeLeft > 0 || e.info.Attempt >= e.call.AttemptsLeft() {
		details.Attempts, details.StillPending = e.log(), made.pending != nil
		if keepsPartialAnswer(f) {
			details.Response = made.Body
		}
	} else if e.call.Crowded {
		message = wire.Clip(message, briefMessage)
	}
	return temporal.NewApplicationErrorWithOptions(message, string(f.Code), temporal.ApplicationErrorOptions{
		NonRetryable:   step.Stop != "",
		NextRetryDelay: step.Wait.Std(),
		Details:        []any{details},
		// The failure has had its log line, and the SDK's would repeat the provider's text.
		Category: temporal.ApplicationErrorCategoryBenign,
	})
}
