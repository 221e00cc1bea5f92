package activities

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/internal/attempts"
	"github.com/llmretry/llmretry/internal/gate"
	"github.com/llmretry/llmretry/internal/stage"
	"github.com/llmretry/llmretry/internal/transcript"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

// bytesPerToken is rough on purpose: the gate corrects it from real usage.
const bytesPerToken = 4

// throughGate waits for the call's turn, sends its request, and tells the gate how that went.
func (e *execution) throughGate(ctx context.Context, body transcript.Body, send func(onAccepted func()) attempt) attempt {
	if e.config.Pacing.Disabled || !e.env.RealTime() {
		return send(nil)
	}
	pass, deferral := e.enterGate(ctx, body)
	if deferral != nil {
		return attempt{deferral: deferral}
	}
	made := send(pass.Answered)
	pass.Done(e.gateFeedback(ctx, made))
	e.metrics(ctx).Gauge("llmretry_gate_rate").Update(pass.Rate())
	return made
}

func (e *execution) enterGate(ctx context.Context, body transcript.Body) (*gate.Pass, *wire.Deferral) {
	ctx, cancel := e.untilStop(ctx)
	defer cancel()
	e.update(func(p *wire.Progress) { p.State, p.Until = wire.Queued, time.Time{} })
	limit, entered := e.config.Pacing.LimitOf(e.call.Target), time.Now()
	pass, err := e.gates.Enter(ctx, gate.Key(e.call.Target), gate.Ticket{
		Limits:      gate.Limits{RequestsPerMinute: limit.RequestsPerMinute, TokensPerMinute: limit.TokensPerMinute, MaxConcurrent: limit.MaxConcurrent},
		Tokens:      estimateTokens(body),
		Since:       e.call.Since,
		Spent:       e.call.Made + attempts.Spent(e.log()),
		Patience:    e.waitLeft(),
		Probe:       e.probe,
		CanFailOver: e.call.HasBackup,
	})
	e.probe = false
	if waited := time.Since(entered); waited > time.Millisecond {
		e.observeWait(ctx, "gate", waited)
	}
	if deferred, ok := errors.AsType[*gate.Deferred](err); ok {
		return nil, &wire.Deferral{Wait: policy.Duration(deferred.Wait), StatedWait: policy.Duration(deferred.Shut), Outage: deferred.Outage}
	}
	if err != nil {
		return nil, &wire.Deferral{}
	}
	return pass, nil
}

// estimateTokens counts the prompt and the answer's limit, as providers do when they admit a request.
func estimateTokens(body transcript.Body) int {
	_, limit := answer.TokenLimit(body.Head)
	return body.Len()/bytesPerToken + min(limit, 1<<20)
}

func (e *execution) gateFeedback(ctx context.Context, made attempt) gate.Outcome {
	feedback := gate.Outcome{Header: made.Header, Tokens: made.Usage.TotalTokens}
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
