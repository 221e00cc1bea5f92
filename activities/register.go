package activities

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/internal/provider"
	"github.com/llmretry/llmretry/internal/transcript"
	"github.com/llmretry/llmretry/internal/wire"
)

// Register adds fn to a worker as an activity with llmretry's retry stages.
// Workflows run it with workflows.Do, and the worker needs the plugin. In and
// Out travel as JSON. Its activity type is "llmretry.Do." and then name, so fn
// can stay registered as a plain activity too.
//
// fn makes one attempt, so turn off the retries of any client that it uses.
// Its error is classified: it may be a network error, one of go-openai's, a
// [classify.Response], a [classify.Failure], or anything that wraps a
// [classify.Code]. Heartbeats are sent for it, and its own are dropped.
func Register[In, Out any](registry Registry, name string, fn func(context.Context, In) (Out, error)) {
	try := func(e *execution, ctx context.Context) attempt {
		if _, err := e.config.Providers.Endpoint(e.call.Target.Provider); err != nil {
			return failedWith(wire.Refused(classify.InvalidRequest, "%v", err))
		}
		argument, deferral := e.loadRequest(ctx)
		if deferral != nil {
			return attempt{deferral: deferral}
		}
		var in In
		if err := json.Unmarshal(argument.head, &in); err != nil {
			return failedWith(wire.Refused(classify.InvalidRequest, "%s cannot take this argument: %v", name, err))
		}
		return e.timed(context.WithValue(ctx, wrappedKey{}, true), 0, func(ctx context.Context) provider.Response {
			body, failure := e.invoke(ctx, func() (any, error) { return fn(ctx, in) })
			providers := e.config.Providers
			// Without an error status, a server's failure may have come in the middle of a stream.
			free := failure != nil && answer.IsRefusal(failure) && (failure.Status >= http.StatusBadRequest || failure.Status == 0 && failure.Code == classify.RateLimit)
			return provider.Response{Answer: answer.Answer{Body: providers.RedactAnswer(body), Free: free}, Failure: providers.RedactFailure(failure)}
		})
	}
	registry.RegisterActivityWithOptions(func(ctx context.Context, call wire.Call) (wire.Result, error) {
		r, ok := ctx.Value(runnerKey{}).(*runner)
		if !ok {
			return wire.Result{}, temporal.NewNonRetryableApplicationError(name+" needs the llmretry plugin on its worker", "", nil)
		}
		return r.execute(ctx, call, try)
	}, activity.RegisterOptions{Name: wire.WrappedPrefix + name})
}

// Registry is a worker, or the SDK's test environment.
type Registry interface {
	RegisterActivityWithOptions(fn any, options activity.RegisterOptions)
}

// HTTPClient is the Do method of [http.Client], which go-openai and most other
// SDKs accept in its place.
type HTTPClient interface {
	Do(*http.Request) (*http.Response, error)
}

// KeepFailures returns a client for the SDK inside a wrapped activity. It turns
// each error status into a [classify.Response], so that the headers and the
// body are classified; go-openai's own errors lose Retry-After.
//
//	config.HTTPClient = activities.KeepFailures(config.HTTPClient)
func KeepFailures(next HTTPClient) HTTPClient { return failureKeeper{next} }

type failureKeeper struct{ next HTTPClient }

func (k failureKeeper) Do(req *http.Request) (*http.Response, error) {
	resp, err := k.next.Do(req)
	if err == nil && resp.StatusCode >= http.StatusBadRequest {
		return nil, classify.ReadResponse(resp)
	}
	return resp, err
}

func (e *execution) invoke(ctx context.Context, fn func() (any, error)) (json.RawMessage, *classify.Failure) {
	out, err := fn()
	if err != nil {
		return nil, e.classifyWrapped(cmp.Or(context.Cause(ctx), err))
	}
	body, err := transcript.Line(out)
	switch {
	case err != nil:
		return nil, wire.Refused(classify.InvalidRequest, "the result cannot be stored as JSON: %v", err)
	case len(body) > answer.MaxSize:
		return nil, wire.Refused(classify.RequestTooLarge, "the result is %d bytes, and Temporal can store %d", len(body), answer.MaxSize)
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
