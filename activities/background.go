package activities

import (
	"context"
	"encoding/json"
	"time"

	"github.com/tidwall/gjson"
	"go.temporal.io/sdk/temporal"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/provider"
	"github.com/llmretry/llmretry/internal/stage"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

const (
	minPollInterval, maxPollInterval = 250 * time.Millisecond, 10 * time.Second
	// maxRefusedPolls allows for a provider that does not know a new id everywhere at once.
	maxRefusedPolls = 5
)

func newPending(made attempt, target policy.Target) *wire.Pending {
	return &wire.Pending{
		ID: made.PendingID, Target: target, Since: time.Now().Add(-made.took).UTC(),
		Request: json.RawMessage(gjson.GetBytes(made.Sent, "{stream,max_output_tokens,include}").Raw),
	}
}

// llmretryPoll is the activity that follows a background response to its end.
func (r *runner) llmretryPoll(ctx context.Context, call wire.Call) (wire.Result, error) {
	return r.execute(ctx, call, func(e *execution, ctx context.Context) attempt {
		ctx, cancel := e.untilStop(ctx)
		defer cancel()
		made := e.follow(ctx)
		if !hasEnded(made) && (made.Failure == nil || made.Failure.Code != classify.NotFound) {
			made.pending = call.Pending
		}
		made.took = time.Since(call.Pending.Since)
		return made
	})
}

// follow reads the response's stream for a sink, and polls if there is none or it breaks.
func (e *execution) follow(ctx context.Context) attempt {
	to, failure := e.endpoint()
	if failure != nil {
		return failedWith(failure)
	}
	stream := e.providerRequest(ctx, provider.Streams(e.call.Pending.Request))
	if stream.Tokens == nil {
		return e.poll(ctx, to)
	}
	if e.info.Attempt > 1 {
		stream.Tokens.Void() // a worker died, and the stream starts again from its beginning
	}
	made := e.retrieve(ctx, to, stream)
	if !hasEnded(made) {
		made = e.poll(ctx, to)
	}
	if hasEnded(made) && made.Failure == nil {
		stream.Tokens.Finish(made.Body)
	}
	return made
}

// poll asks until the response has ended. A poll is free, so one that fails is no attempt.
func (e *execution) poll(ctx context.Context, to *provider.Endpoint) attempt {
	wait := minPollInterval
	for refused := 0; ; {
		if e.env.RealTime() && !sleep(ctx, wait) {
			return attempt{deferral: &wire.Deferral{}}
		}
		made := e.retrieve(ctx, to, e.providerRequest(ctx, false))
		var stated time.Duration
		switch f := made.Failure; {
		case hasEnded(made):
			return made
		case f != nil && f.Code.Permanent():
			if refused++; refused == maxRefusedPolls {
				f.Message = "cannot poll the background response: " + f.Message
				return made
			}
			continue
		case f != nil:
			stated = stage.SharedWait(e.call.Retry, f.Wait)
		}
		if !e.env.RealTime() {
			return attempt{deferral: &wire.Deferral{Wait: policy.Duration(max(stated, maxPollInterval))}}
		}
		refused, wait = 0, max(stated, minPollInterval, min(time.Since(e.call.Pending.Since)/10, maxPollInterval))
	}
}

func (e *execution) retrieve(ctx context.Context, to *provider.Endpoint, req provider.Request) attempt {
	return e.timed(ctx, 0, func(ctx context.Context) provider.Response { return to.Retrieve(ctx, e.call.Pending, req) })
}

// hasEnded tells the end of the response from a failure to ask about it.
func hasEnded(made attempt) bool {
	if made.Failure != nil {
		return made.Ended || made.Failure.Final
	}
	return made.Body != nil
}

// llmretryCancel is the activity that cancels a background response.
func (r *runner) llmretryCancel(ctx context.Context, pending *wire.Pending) error {
	to, err := r.host.Config.Latest().Providers.Endpoint(pending.Target.Provider)
	if err != nil {
		return err
	}
	if f := to.Cancel(ctx, pending).Failure; f != nil && f.Code.Transient() {
		return temporal.NewApplicationError(f.Message, string(f.Code))
	}
	return nil // it is cancelled, or past cancelling
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, wait time.Duration) bool {
	select {
	case <-time.After(wait):
		return true
	case <-ctx.Done():
		return false
	}
}
