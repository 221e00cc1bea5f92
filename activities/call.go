package activities

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/tidwall/sjson"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/internal/gate"
	"github.com/llmretry/llmretry/internal/transcript"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

// bytesPerToken is rough on purpose: the gate corrects it from real usage.
const bytesPerToken = 4

// llmretryCall is the activity that talks to providers.
func (r *Runner) llmretryCall(ctx context.Context, call wire.Call) (wire.Outcome, error) {
	return r.execute(ctx, call, func(ctx context.Context, e *execution) result {
		to, failure := e.endpoint()
		if failure != nil {
			return result{failure: failure}
		}
		body, deferral := e.body(ctx, to.modelField(call.API, call.Target.Model))
		if deferral != nil {
			return result{deferral: deferral}
		}
		if e.settings.pacing.Disabled || e.simulated() { // a gate keeps real time, and tests skip it
			return e.ask(ctx, to, body, func() {})
		}

		pass, deferral := e.enterGate(ctx, body)
		if deferral != nil {
			return result{deferral: deferral}
		}
		res := e.ask(ctx, to, body, pass.Answered)
		pass.Done(e.gateOutcome(ctx, res))
		e.metrics(ctx).Gauge("llmretry_gate_rate").Update(pass.Rate())
		return res
	})
}

// endpoint returns the call's provider, if the worker can send to it.
func (e *execution) endpoint() (*endpoint, *classify.Failure) {
	to, err := e.settings.endpoint(e.call.Target.Provider)
	switch {
	case err != nil && e.call.Via == "failover": // the call itself is sound, so its other targets still count
		return nil, &classify.Failure{
			Code: classify.NotFound, Message: err.Error(),
			Rule: "unknown-provider", Reason: "The failover list names a provider that the worker lacks.",
		}
	case err != nil:
		return nil, wire.Refused(classify.InvalidRequest, "%v", err)
	case to.unready != nil:
		return nil, &classify.Failure{
			Code: classify.Auth, Message: to.unready.Error(),
			Rule: "missing-key", Reason: "No request was sent, since the worker lacks a credential.",
		}
	}
	return to, nil
}

// ask sends the call's request once. answered is called once it is accepted.
func (e *execution) ask(ctx context.Context, to *endpoint, body transcript.Body, answered func()) result {
	if e.call.API == answer.Responses && answer.InBackground(body.Head) {
		var release context.CancelFunc
		ctx, release = withGrace(ctx, submitGrace)
		defer release()
	}
	req := request{route: createRoute(e.call.API), body: body, fields: body.Head, answered: answered}
	tokens := e.newTokenStream(ctx)
	if req.streamed() && tokens.from.Attempt > 1 {
		tokens.void()
	}
	res := e.timed(ctx, func(ctx context.Context) result { return e.send(ctx, to, req, tokens) })
	if res.PendingID != "" {
		res.pending = newPending(res, e.call.Target, body.Head)
	}
	return res
}

// body returns the request to send, with model as its model. Failing to get it is no fault of the
// provider's, so that defers the call rather than spend a retry.
func (e *execution) body(ctx context.Context, model string) (transcript.Body, *wire.Deferral) {
	ctx, cancel := context.WithDeadline(ctx, e.began.Add(wire.Patience))
	defer cancel()
	loaded, err := e.runner.load(ctx, e.info.WorkflowExecution, e.call.Request, wire.PageRequest{Call: e.call.Number})
	if err != nil {
		return transcript.Body{}, &wire.Deferral{Wait: policy.Duration(time.Second), Unreadable: err.Error()}
	}
	body, err := transcript.NewBody(loaded.Data, func(head []byte) ([]byte, error) {
		if !e.call.SwapModel && model == e.call.Target.Model {
			return head, nil
		}
		return sjson.SetBytes(head, "model", model)
	})
	if err != nil {
		return transcript.Body{}, &wire.Deferral{Unreadable: err.Error()}
	}
	return body, nil
}

func (e *execution) enterGate(ctx context.Context, body transcript.Body) (*gate.Pass, *wire.Deferral) {
	ctx, cancel := e.untilStop(ctx)
	defer cancel()
	target, entered := e.call.Target, time.Now()
	e.update(func(p *wire.Progress) { p.State, p.Until = wire.Queued, time.Time{} })
	pass, err := e.runner.gates.Enter(ctx, gate.Key(target), gate.Ticket{
		Limits:      e.settings.limits(target),
		Tokens:      estimateTokens(body),
		Since:       e.call.Since,
		Spent:       e.call.Made + len(e.log()),
		Patience:    e.patience(),
		Probe:       e.probe,
		CanFailOver: e.call.CanFailOver,
	})
	e.probe = false
	if waited := time.Since(entered); waited > time.Millisecond {
		e.observeWait(ctx, "gate", waited)
	}
	if deferred, ok := errors.AsType[*gate.Deferred](err); ok {
		return nil, &wire.Deferral{Wait: policy.Duration(deferred.Wait), Shut: policy.Duration(deferred.Shut), Outage: deferred.Outage}
	}
	if err != nil {
		return nil, &wire.Deferral{}
	}
	return pass, nil
}

// estimateTokens counts the prompt and the answer's cap, as providers do when
// they admit a request.
func estimateTokens(body transcript.Body) int {
	_, limit := answer.TokenLimit(body.Head)
	return body.Len()/bytesPerToken + min(limit, 1<<20)
}

func (e *execution) gateOutcome(ctx context.Context, res result) gate.Outcome {
	outcome := gate.Outcome{Header: res.header, Tokens: res.Usage.TotalTokens}
	switch f := res.failure; {
	case f == nil:
		outcome.Kind = gate.Success
	case ctx.Err() != nil || e.pastDeadline(0): // our doing, not the provider's
	case f.Code == classify.RateLimit:
		outcome.Kind, outcome.Wait, outcome.Message = gate.Throttled, e.call.Retry.Pause(f.Wait), f.Message
	case f.Code == classify.Server || f.Code == classify.Timeout || f.Code == classify.Transport:
		outcome.Kind, outcome.Wait = gate.Down, e.call.Retry.Pause(f.Wait)
	}
	if res.failure != nil && outcome.Wait < res.failure.Wait {
		outcome.Header = http.Header{} // its reset times would undo the policy's cap
	}
	return outcome
}
