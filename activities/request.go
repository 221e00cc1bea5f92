package activities

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/host"
	"github.com/llmretry/llmretry/internal/provider"
	"github.com/llmretry/llmretry/internal/transcript"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

// endpoint returns the provider of a built-in call, if the worker can send to it.
func (e *execution) endpoint() (*provider.Endpoint, *classify.Failure) {
	to, failure := e.findEndpoint()
	if failure == nil && to.Unready != nil {
		return nil, missingKey(to.Unready)
	}
	return to, failure
}

// findEndpoint returns the call's provider, if the worker has it and the call can talk to it.
func (e *execution) findEndpoint() (*provider.Endpoint, *classify.Failure) {
	to, err := e.config.Providers.Endpoint(e.call.Target.Provider)
	if err == nil && to.API != e.callersAPI(to) {
		err = fmt.Errorf("provider %q speaks the %s API, which this call does not", to.Name, cmp.Or(to.API, "openai"))
	}
	switch {
	case err == nil:
		return to, nil
	case e.call.Via == wire.ViaFailover: // the call itself is sound, so its other targets still count
		return nil, &classify.Failure{
			Code: classify.NotFound, Message: err.Error(),
			Rule: "unknown-provider", Reason: "The failover list names a provider that the worker lacks, or that the call cannot use.",
		}
	default:
		return nil, wire.Refused(classify.InvalidRequest, "%v", err)
	}
}

// callersAPI is the one that the call speaks. For a wrapped activity, it is that of its own provider.
func (e *execution) callersAPI(to *provider.Endpoint) string {
	if e.call.API != "" {
		return ""
	}
	if e.call.Own != nil {
		if own, err := e.config.Providers.Endpoint(e.call.Own.Provider); err == nil {
			return own.API
		}
	}
	return to.API
}

func missingKey(err error) *classify.Failure {
	return &classify.Failure{
		Code: classify.Auth, Message: err.Error(),
		Rule: "missing-key", Reason: "No request was sent, since the worker lacks a credential.",
	}
}

// loadRequest returns the call's request. Failing to get it is no fault of the
// provider's, so that defers the call rather than spend a retry.
func (e *execution) loadRequest(ctx context.Context) (request, *wire.Deferral) {
	ctx, cancel := context.WithDeadline(ctx, time.Now().Add(wire.Patience))
	defer cancel()
	loaded, err := e.loadTranscript(ctx, e.info.WorkflowExecution, e.call.Request, wire.PageRequest{Call: e.call.Number})
	if err != nil {
		return request{}, &wire.Deferral{Wait: policy.Duration(time.Second), Unreadable: err.Error()}
	}
	head, messages := transcript.Split(loaded.Data)
	return request{head, messages}, nil
}

// loadTranscript returns a transcript from the cache, and asks run for whatever is missing.
func (r *runner) loadTranscript(ctx context.Context, run workflow.Execution, ref transcript.Ref, query wire.PageRequest) (transcript.Snapshot, error) {
	key := transcript.Key{Namespace: activity.GetInfo(ctx).Namespace, WorkflowID: run.ID, Name: ref.Name}
	return r.host.Cache.Load(key, ref, func(offset int) ([]byte, error) {
		query.Offset = offset
		return host.EnvironmentOf(ctx).Page(ctx, run, query)
	})
}

// llmretryCopy is the activity that moves a carried transcript into a new run's
// history. It returns bytes, which are stored as they are, where JSON would add a third.
func (r *runner) llmretryCopy(ctx context.Context, in wire.Copy) ([]byte, error) {
	defer r.keepAlive(ctx, func() {})()
	from := workflow.Execution{ID: in.WorkflowID, RunID: in.RunID}
	carried, err := r.loadTranscript(ctx, from, in.Transcript, wire.PageRequest{Name: in.Transcript.Name})
	return carried.Page(in.Offset), err
}

// providerRequest returns what every request of this execution has. A streamed one feeds the sink.
func (e *execution) providerRequest(ctx context.Context, streamed bool) provider.Request {
	req := provider.Request{API: e.call.API, Model: e.call.Target.Model, Idle: e.call.Timeouts.Idle}
	if sink := e.host.Sink; streamed && sink != nil {
		run := e.info.WorkflowExecution
		req.Tokens = e.config.Providers.NewTokenStream(func(token provider.Token) {
			defer func() {
				if recover() != nil { // a broken display must not cost the answer
					logPanic(ctx)
				}
			}()
			sink(token)
		}, provider.Token{WorkflowID: run.ID, RunID: run.RunID, UpdateID: e.call.UpdateID, Call: e.call.Number, Attempt: e.attemptID()})
	}
	return req
}

// timed sends one request under timeouts.request and the call's deadline. Both end
// before the activity's own timeouts, after which the SDK would discard the result.
// With a grace, the request outlives the deadline or a cancellation by that long.
func (e *execution) timed(ctx context.Context, grace time.Duration, send func(context.Context) provider.Response) (made attempt) {
	e.update(func(p *wire.Progress) { p.State, p.Until = wire.Running, time.Time{} })
	if e.call.TimeLeft > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadlineCause(ctx, e.deadline(), wire.TooLate())
		defer cancel()
	}
	if grace > 0 {
		var cancel context.CancelFunc
		ctx, cancel = withGrace(ctx, grace)
		defer cancel()
	}
	start, limit := time.Now(), e.call.Timeouts.Request
	ctx, cancel := context.WithTimeoutCause(ctx, limit.Std(), wire.TimedOut(limit))
	defer cancel()
	e.setOverdue(start.Add(limit.Std() + wire.AttemptGrace))
	defer e.setOverdue(time.Time{})
	defer func() {
		// A wrapped function and a provider's Transport are the user's code.
		if cause := recover(); cause != nil {
			logPanic(ctx)
			made = failedWith(e.config.Providers.RedactFailure(wire.Refused(classify.Unknown, "the attempt panicked: %v", cause)))
		}
		made.took = time.Since(start)
	}()
	return attempt{Response: send(ctx)}
}

// withGrace returns a context that ends some time after its parent does.
func withGrace(parent context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(parent))
	stop := context.AfterFunc(parent, func() { time.AfterFunc(grace, func() { cancel(context.Cause(parent)) }) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}
