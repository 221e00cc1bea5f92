package activities

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"go.temporal.io/sdk/temporal"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/internal/gate"
	"github.com/llmretry/llmretry/internal/provider"
	"github.com/llmretry/llmretry/internal/transcript"
	"github.com/llmretry/llmretry/internal/wire"
)

// callFunction makes one attempt of a wrapped activity. A call with a target has its
// turn at the gate before the function starts, so that it can be deferred like any other.
func (e *execution) callFunction(ctx context.Context, to *provider.Endpoint, name string, argument []byte, fn func(context.Context) (any, error)) attempt {
	model := e.call.Target.Model
	if model == name { // which stands in for a model in the log
		model = ""
	}
	body, _ := transcript.NewBody(argument) // without messages it cannot fail
	invoke := func(turn *gate.Pass) attempt {
		t := &transport{execution: e, to: to, argument: body, turn: turn}
		made := e.timed(ctx, 0, func(ctx context.Context) provider.Response {
			target := Target{Provider: to.Name, Model: to.ModelField(answer.Chat, model), BaseURL: to.BaseURL(model), HTTPClient: &http.Client{Transport: t}}
			return t.invoke(context.WithValue(ctx, targetKey{}, target), fn)
		})
		if made.byFunction = t.failedItself; made.KeyChanged && made.Failure != nil {
			made.mends = e.mendsFor(made, request{}, e.recipient())
		}
		return made
	}
	if !e.call.HasTarget {
		return invoke(nil)
	}
	return e.throughGate(ctx, body, invoke)
}

// invoke runs the function, and weighs what it returns against what its requests got.
func (t *transport) invoke(ctx context.Context, fn func(context.Context) (any, error)) (resp provider.Response) {
	var end context.CancelFunc
	t.attemptCtx, end = context.WithCancel(ctx)
	defer end()
	out, err := fn(ctx)
	if err != nil {
		err = cmp.Or(context.Cause(ctx), err)
	}
	end()
	resp = t.finish()

	switch seen := resp.Failure; {
	case err == nil && (seen == nil || resp.Status >= http.StatusBadRequest || resp.Status == 0): // the function has dealt with it
		resp.Body, resp.Failure = encodeResult(out)
	case err == nil, seen != nil && !isDeclared(err, seen):
		resp.Body = nil
	default:
		f := t.classifyWrapped(err)
		t.failedItself = true
		// Without an error status, a server's failure may have come in the middle of a stream.
		free := answer.IsRefusal(f) && (f.Status >= http.StatusBadRequest || f.Status == 0 && f.Code == classify.RateLimit)
		resp = provider.Response{Answer: answer.Answer{Usage: resp.Usage, Free: free && resp.Usage.TotalTokens == 0}, Failure: f}
	}
	providers := t.config.Providers
	resp.Body, resp.Failure, resp.PendingID = providers.RedactAnswer(resp.Body), providers.RedactFailure(resp.Failure), ""
	return resp
}

// isDeclared is true if the function has itself given its error a code, other than that of its request.
func isDeclared(err error, seen *classify.Failure) bool {
	if failure, found := errors.AsType[*classify.Failure](err); found {
		return failure == nil || failure.Code != seen.Code
	}
	_, hasCode := errors.AsType[classify.Code](err)
	_, isTemporals := errors.AsType[*temporal.ApplicationError](err)
	return hasCode || isTemporals
}

func encodeResult(out any) (json.RawMessage, *classify.Failure) {
	body, err := transcript.Line(out)
	switch {
	case err != nil:
		return nil, wire.Refused(classify.InvalidRequest, "the result cannot be stored as JSON: %v", err)
	case len(body) > answer.MaxSize:
		return nil, wire.Refused(classify.RequestTooLarge, "the result is %d bytes, over the limit of %d MiB; store it elsewhere and return its key", len(body), answer.MaxSize>>20)
	}
	return body, nil
}

// classifyWrapped keeps the meaning of the application errors that a function
// returned before it was wrapped.
func (e *execution) classifyWrapped(err error) *classify.Failure {
	failure := *e.config.Providers.Classifier.Error(err)
	if stated, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		if code, err := classify.ParseCode(stated.Type()); err == nil {
			failure.Code, failure.Message = code, stated.Message()
		}
		if failure.Code == classify.Unknown && stated.NextRetryDelay() > 0 {
			failure.Code = classify.Server // naming a time to retry says that it is transient
		}
		failure.Final = failure.Final || stated.NonRetryable()
		failure.Wait = max(failure.Wait, stated.NextRetryDelay())
	}
	return &failure
}
