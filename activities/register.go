package activities

import (
	"context"
	"encoding/json"
	"net/http"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/wire"
)

// Register adds fn to a worker as an activity with llmretry's retry stages.
// Workflows run it with workflows.Do, and the worker needs the plugin. In and
// Out travel as JSON. Its activity type is "llmretry.Do." and then name, so fn
// can stay registered as a plain activity too.
//
// fn makes one attempt, best through the client that [TargetOf] gives it. With any
// other, turn off the client's retries. Its error is classified: it may be a network
// error, one from the SDK of OpenAI, Anthropic or Google or from go-openai, a
// [classify.Response], a [classify.Failure], or anything that wraps a
// [classify.Code]. Heartbeats are sent for it, and its own are dropped.
func Register[In, Out any](registry Registry, name string, fn func(context.Context, In) (Out, error)) {
	try := func(e *execution, ctx context.Context) attempt {
		to, failure := e.findEndpoint()
		if failure != nil {
			return failedWith(failure)
		}
		argument, deferral := e.loadRequest(ctx)
		if deferral != nil {
			return attempt{deferral: deferral}
		}
		var in In
		if err := json.Unmarshal(argument.head, &in); err != nil {
			return failedWith(wire.Refused(classify.InvalidRequest, "%s cannot take this argument: %v", name, err))
		}
		return e.callFunction(ctx, to, name, argument.head, func(ctx context.Context) (any, error) { return fn(ctx, in) })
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
// body are classified; go-openai's own errors lose Retry-After. The client
// that [TargetOf] gives does not need it.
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
