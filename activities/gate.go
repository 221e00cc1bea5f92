package activities

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/internal/gate"
	"github.com/llmretry/llmretry/internal/provider"
	"github.com/llmretry/llmretry/internal/stage"
	"github.com/llmretry/llmretry/internal/transcript"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

const (
	// A deferred call stays away for half its age, within these bounds, unless it is woken.
	minDeferral, maxDeferral = 5 * time.Second, 5 * time.Minute
	reportInterval           = time.Second
	// maxConfirming is how long a request whose turn has come waits for Temporal, which may be away.
	maxConfirming = 3 * time.Second
	// maxTakeover is how long a client may keep a queued call paused while it tries to take it over.
	maxTakeover = 10 * time.Second
	// staleRefusal is the age at which a configured limit is the likelier cause of a queue.
	staleRefusal = 3 * time.Minute
	// recheckPatience is short, since a recheck has a backup that is known to work.
	recheckPatience = time.Second
)

// throughGate waits for the call's turn, sends its request, and tells the gate how that went.
func (e *execution) throughGate(ctx context.Context, body transcript.Body, send func(*gate.Pass) attempt) attempt {
	if !e.isPaced() {
		return send(nil)
	}
	e.probe = e.probe || e.call.Reopened && e.target.takeProbe()
	entered, isProbe := time.Now(), e.probe
	pass, deferral := e.enterGate(ctx, body)
	if deferral != nil {
		e.awaitReportTime(ctx)
		return attempt{deferral: deferral}
	}
	queued := time.Since(entered)
	made := send(pass)
	if isProbe && made.Failure == nil {
		e.target.noteReopened()
	}
	pass.Done(e.gateFeedback(ctx, made.Response))
	made.gateIsFull = e.gates.Spare(gate.Key(e.call.Target)) == 0
	e.metrics(ctx).Gauge("llmretry_gate_rate").Update(pass.Rate())
	if queued > reportInterval && made.Failure == nil {
		e.awaitReportTime(ctx)
	}
	return made
}

// awaitReportTime lets one workflow task take many of a crowded run's results. Each task
// costs three events, and a visit to every blocked coroutine in every replay.
func (e *execution) awaitReportTime(ctx context.Context) {
	if e.call.Crowded && !e.isStopping() {
		sleep(ctx, time.Until(time.Now().Truncate(reportInterval).Add(reportInterval)))
	}
}

// onAccepted takes nil for a request that is not paced.
func onAccepted(turn *gate.Pass) func() {
	if turn == nil {
		return func() {}
	}
	return turn.Answered
}

func (e *execution) isPaced() bool { return !e.config.Pacing.Disabled && e.env.RealTime() }

func (e *execution) enterGate(ctx context.Context, body transcript.Body) (*gate.Pass, *wire.Deferral) {
	waitLeft := e.waitLeft()
	if e.call.Via == wire.ViaRecheck {
		waitLeft = min(waitLeft, recheckPatience)
	}
	waiting, cancel := e.untilStop(ctx)
	defer cancel()
	defer time.AfterFunc(waitLeft, cancel).Stop()
	entered, cause := time.Now(), e.target.cause()
	e.update(func(p *wire.Progress) { p.State, p.Until, p.Hold = wire.Queued, time.Time{}, e.limitMet() })
	pass, err := e.gates.Enter(waiting, gate.Key(e.call.Target), e.ticket(body, waitLeft, cause))
	e.probe, e.call.Woken, e.call.Reopened = false, false, false
	if waited := time.Since(entered); waited > time.Millisecond {
		e.observeWait(ctx, "gate", waited)
	}
	switch deferred, isDeferred := errors.AsType[*gate.Deferred](err); {
	case isDeferred:
		return nil, e.deferralOf(ctx, deferred, cause)
	case err != nil:
		return nil, &wire.Deferral{ByGate: ctx.Err() == nil && !e.isStopping(), Cause: e.limitMet()}
	}
	if !e.isStillWanted(ctx) {
		pass.Done(gate.Feedback{})
		return nil, &wire.Deferral{}
	}
	return pass, nil
}

// isStillWanted follows a wait at the gate. While the server shows a call as queued, an operator
// may cancel it or hand it to another activity, so the server is asked before the request goes.
func (e *execution) isStillWanted(ctx context.Context) bool {
	e.update(func(p *wire.Progress) { p.State, p.Hold = wire.Running, nil })
	if !e.isShownAsQueued() {
		return true
	}
	answer := make(chan error, 1)
	go func() { answer <- e.heartbeat(ctx) }()
	select {
	case err := <-answer:
		if e.interruptIfAsked(err); isGone(err) {
			e.interrupt(errAbandoned)
		}
	case <-time.After(maxConfirming):
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.confirmedAt = time.Now()
	return ctx.Err() == nil
}

// limitMet names what keeps calls queued at the target's gate, if that is known.
func (e *execution) limitMet() *policy.Attempt {
	refusal, limit := e.target.refusal(), e.config.Pacing.LimitOf(e.call.Target)
	configured := limit.RequestsPerMinute+limit.TokensPerMinute+limit.MaxConcurrent > 0
	if configured && (refusal == nil || time.Since(refusal.Time) > staleRefusal) {
		return &policy.Attempt{Target: e.call.Target, Code: classify.RateLimit, Message: "the limit that pacing.limits sets"}
	}
	return refusal
}

func (e *execution) ticket(body transcript.Body, waitLeft time.Duration, cause *policy.Attempt) gate.Ticket {
	limit, priority := e.config.Pacing.LimitOf(e.call.Target), e.info.Priority
	// Providers count the answer's limit too when they admit a request.
	_, answerLimit := answer.TokenLimit(body.Head)
	t := gate.Ticket{
		Limits:   gate.Limits{RequestsPerMinute: limit.RequestsPerMinute, TokensPerMinute: limit.TokensPerMinute, MaxConcurrent: limit.MaxConcurrent},
		Tokens:   body.Tokens() + min(answerLimit, 1<<20),
		Since:    e.call.Since,
		Priority: priority.PriorityKey, FairnessKey: priority.FairnessKey, FairnessWeight: float64(priority.FairnessWeight),
		Patience: wire.Patience, MaxStatedWait: min(waitLeft, stage.LongestWait(e.call.Retry)),
		Probe: e.probe, AvoidOutage: !e.call.Woken && (e.call.HasBackup || e.wouldWaitOut(cause)),
	}
	if e.call.Patient {
		t.Patience = waitLeft
	} else {
		t.MaxStatedWait = min(t.MaxStatedWait, wire.Patience)
	}
	return t
}

// wouldWaitOut reports whether the call would reach the outage wait if it met this
// failure itself. Any other call makes its own attempts, as it would if it were alone.
func (e *execution) wouldWaitOut(failure *policy.Attempt) bool {
	return !e.call.NoOutageWait && failure != nil && failure.Free &&
		stage.Retries(policy.Policy{Retry: e.call.Retry}, stage.State{}, &classify.Failure{Code: failure.Code})
}

func (e *execution) deferralOf(ctx context.Context, deferred *gate.Deferred, cause *policy.Attempt) *wire.Deferral {
	backoff := min(max(time.Since(e.call.Since)/2, minDeferral), maxDeferral)
	wait := cmp.Or(deferred.StatedWait, backoff/2+rand.N(backoff/2))
	if deferred.Outage {
		e.expectBack(ctx, stage.MaxRoundWait.Std(), true)
	} else {
		e.expectBack(ctx, wait, deferred.StatedWait > 0)
	}
	switch latest := e.target.cause(); {
	case !deferred.Outage:
		cause = e.limitMet()
	case e.call.HasBackup || e.wouldWaitOut(latest):
		cause = latest
	}
	return &wire.Deferral{
		Wait: policy.Duration(wait.Round(time.Millisecond)), StatedWait: policy.Duration(deferred.StatedWait), Outage: deferred.Outage,
		ByGate: true, Spare: deferred.Spare, Cause: cause,
	}
}

func (e *execution) gateFeedback(ctx context.Context, made provider.Response) gate.Feedback {
	feedback := gate.Feedback{Header: made.Header, Tokens: made.Usage.TotalTokens}
	switch f := made.Failure; {
	case f == nil:
		feedback.Kind = gate.Success
	case ctx.Err() != nil || e.pastDeadline(0): // our doing, not the provider's
	case f.Code == classify.RateLimit:
		feedback.Kind, feedback.Wait, feedback.Message = gate.Throttled, stage.SharedWait(e.call.Retry, f.Wait), f.Message
	case f.Code == classify.Server || f.Code == classify.Timeout || f.Code == classify.Transport:
		feedback.Kind, feedback.Wait = gate.Down, stage.SharedWait(e.call.Retry, f.Wait)
	}
	if made.Failure != nil && feedback.Wait < made.Failure.Wait {
		feedback.Header = http.Header{} // its reset times would undo the policy's cap
	}
	return feedback
}
