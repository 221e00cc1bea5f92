package activities

import (
	"context"
	"encoding/json"
	"net/url"
	"time"

	"github.com/sashabaranov/go-openai"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
	"go.temporal.io/sdk/temporal"

	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

const (
	// submitGrace is how long a request for a background response outlives a
	// cancellation. Only with its id can the response be cancelled.
	submitGrace = 5 * time.Second

	minPollInterval, maxPollInterval = 250 * time.Millisecond, 10 * time.Second
	// maxRefusedPolls allows for a provider that does not know a new id everywhere at once.
	maxRefusedPolls = 5
)

func newPending(res result, target policy.Target, request []byte) *wire.Pending {
	return &wire.Pending{
		ID: res.PendingID, Target: target, Since: time.Now().Add(-res.took).UTC(),
		Request: json.RawMessage(gjson.GetBytes(request, "{stream,max_output_tokens,include}").Raw),
	}
}

// llmretryPoll is the activity that follows a background response to its end.
// A poll is free, so one that fails is sent again and is no attempt.
func (r *Runner) llmretryPoll(ctx context.Context, call wire.Call) (wire.Outcome, error) {
	return r.execute(ctx, call, func(ctx context.Context, e *execution) result {
		to, failure := e.endpoint()
		if failure != nil {
			return result{failure: failure}
		}
		ctx, cancel := e.untilStop(ctx)
		defer cancel()
		res := e.follow(ctx, to)
		res.took = time.Since(call.Pending.Since)
		return res
	})
}

// follow reads the response's stream for a sink, and polls if there is none or it breaks.
func (e *execution) follow(ctx context.Context, to *endpoint) result {
	tokens, stream := e.newTokenStream(ctx), retrieval(e.call.Pending, true)
	if tokens.sink == nil || !gjson.GetBytes(e.call.Pending.Request, "stream").Bool() {
		return e.poll(ctx, to)
	}
	if e.info.Attempt > 1 {
		tokens.void() // the stream starts again from its beginning
	}
	res := e.timed(ctx, func(ctx context.Context) result { return e.send(ctx, to, stream, tokens) })
	if !hasEnded(res) {
		res = e.poll(ctx, to)
	}
	if hasEnded(res) && res.failure == nil && !tokens.done {
		tokens.write(answer.Delta{Text: answer.Text(res.Body)})
		tokens.end(true)
	}
	return res
}

func (e *execution) poll(ctx context.Context, to *endpoint) result {
	req := retrieval(e.call.Pending, false)
	for refused, stated := 0, time.Duration(0); ; {
		interval := min(max(time.Since(e.call.Pending.Since)/10, minPollInterval), maxPollInterval)
		select {
		case <-time.After(max(interval, stated)):
		case <-ctx.Done():
			return result{deferral: &wire.Deferral{}}
		}
		res := e.timed(ctx, func(ctx context.Context) result { return e.send(ctx, to, req, &tokenStream{}) })
		switch stated = 0; {
		case hasEnded(res):
			return res
		case res.failure == nil:
			refused = 0
		case !res.failure.Code.Permanent():
			stated = e.call.Retry.Pause(res.failure.Wait)
		default:
			if refused++; refused == maxRefusedPolls {
				res.failure.Message = "cannot poll the background response: " + res.failure.Message
				return res
			}
		}
	}
}

// hasEnded tells the end of the response from a failure to ask about it.
func hasEnded(res result) bool {
	if res.failure != nil {
		return res.Ended || res.failure.Final
	}
	return res.Body != nil
}

func retrieval(pending *wire.Pending, stream bool) request {
	req := request{query: url.Values{}, route: func(ctx context.Context, router *openai.Client) error {
		_, err := router.RetrieveResponse(ctx, pending.ID)
		return err
	}}
	for _, extra := range gjson.GetBytes(pending.Request, "include").Array() {
		req.query.Add("include[]", extra.Str)
	}
	if stream {
		req.query.Set("stream", "true")
	}
	// The fields are an object, and these paths are valid.
	req.fields, _ = sjson.SetBytes(pending.Request, "stream", stream)
	req.fields, _ = sjson.SetBytes(req.fields, "background", !stream)
	return req
}

// llmretryCancel is the activity that cancels a background response.
func (r *Runner) llmretryCancel(ctx context.Context, call wire.Call) error {
	e := r.newExecution(ctx, call, nil)
	to, failure := e.endpoint()
	if failure == nil {
		failure = e.send(ctx, to, request{route: func(ctx context.Context, router *openai.Client) error {
			_, err := router.CancelResponse(ctx, call.Pending.ID)
			return err
		}}, &tokenStream{}).failure
	}
	if failure == nil || !failure.Code.Transient() { // cancelled, or past cancelling
		return nil
	}
	return temporal.NewApplicationError(e.redact(failure).Message, string(failure.Code))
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
