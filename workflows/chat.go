// Package workflows makes LLM calls from inside a Temporal workflow.
//
// [Chat], [Responses] and [Embeddings] make one call, and [Do] runs an activity
// of your own. Each goes through the same stages: retry, fallback, failover and
// hold. A [Conversation] makes a series of calls without storing the prompt
// again for each, and [Agent] runs a tool loop on one.
//
// The worker, and any replayer, needs the plugin from the root package.
package workflows

import (
	"cmp"
	"encoding/json"

	"github.com/sashabaranov/go-openai"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/internal/output"
	"github.com/llmretry/llmretry/internal/transcript"
	"github.com/llmretry/llmretry/internal/wire"
)

// The requests that each API takes. Raw JSON reaches the provider as written.
type (
	// ChatRequest is a request for a chat completion.
	ChatRequest interface {
		openai.ChatCompletionRequest | json.RawMessage
	}
	// ResponsesRequest is a request to the Responses API.
	ResponsesRequest interface {
		openai.CreateResponseRequest | json.RawMessage
	}
	// EmbeddingsRequest is a request for embeddings.
	EmbeddingsRequest interface {
		openai.EmbeddingRequest | json.RawMessage
	}
)

// Chat asks for a chat completion. With Stream set, the worker streams it to
// its sink, and the result is still the whole answer. See [Error] for failures.
func Chat[R ChatRequest](ctx workflow.Context, request R, opts ...Option) (*ChatResult, error) {
	o := newOptions(opts)
	if o.shrink != nil && optionsAreChecked.applies(ctx) {
		return decoded[openai.ChatCompletionResponse](chatWithShrinking(ctx, request, o))
	}
	return decoded[openai.ChatCompletionResponse](callOnce(ctx, answer.Chat, request, o))
}

// Responses is [Chat] for the Responses API. A background response is polled to
// its end, and is cancelled if the call is.
func Responses[R ResponsesRequest](ctx workflow.Context, request R, opts ...Option) (*ResponsesResult, error) {
	return decoded[openai.CreateResponseResponse](callOnce(ctx, answer.Responses, request, newOptions(opts)))
}

// Embeddings is [Chat] for embeddings. It never fails over to another model,
// whose vectors could not be compared with this one's. A long list of inputs is
// sent in parts, each a call of its own, and the result has their answers joined.
func Embeddings[R EmbeddingsRequest](ctx workflow.Context, request R, opts ...Option) (*EmbeddingsResult, error) {
	var e embedding
	if err := e.send(ctx, request, newOptions(opts)); err != nil {
		return nil, err
	}
	return e.result(ctx)
}

// Do runs an activity that was added with activities.Register. The result's
// Response is what the function returned. With [WithProvider] or [WithModel] the
// call has a target, and so is paced and can fail over.
func Do[Out, In any](ctx workflow.Context, activity string, in In, opts ...Option) (*Result[Out], error) {
	spec, err := wrappedSpec(ctx, activity, in, newOptions(opts))
	if err != nil {
		return nil, err
	}
	return returned[Out](makeCall(ctx, spec))
}

func callOnce(ctx workflow.Context, api answer.API, request any, o options) (reply, error) {
	spec, err := requestSpec(ctx, api, request, o)
	if err != nil {
		return reply{}, err
	}
	return makeCall(ctx, spec)
}

func requestSpec(ctx workflow.Context, api answer.API, request any, o options) (callSpec, error) {
	return loneSpec(ctx, callSpec{api: api, options: o}, func() (json.RawMessage, string, error) {
		return wire.EncodeRequest(request, o.fields)
	})
}

func wrappedSpec(ctx workflow.Context, activity string, in any, o options) (callSpec, error) {
	return loneSpec(ctx, callSpec{activity: activity, options: o}, func() (json.RawMessage, string, error) {
		argument, err := transcript.Line(in)
		return argument, cmp.Or(o.wrappedModel, activity), err
	})
}

// loneSpec describes a call whose request is a transcript of its own.
func loneSpec(ctx workflow.Context, spec callSpec, encode func() (body json.RawMessage, model string, err error)) (callSpec, error) {
	_, err := runOf(ctx)
	if err == nil {
		err = spec.check(ctx, spec.api)
	}
	if err != nil {
		return spec, err
	}
	var log transcript.Log
	if err := withoutDeadlockDetection(ctx, func() error {
		body, model, err := encode()
		if err != nil {
			return invalid("%v", err)
		}
		spec.model, spec.asksForJSON, spec.asksForMedia = model, output.AsksForJSON(spec.api, body), asksForMedia(body)
		return appendLines(&log, body)
	}); err != nil {
		return spec, err
	}
	spec.request = log.Snapshot()
	if size := len(spec.request.Data); !spec.stored || size <= maxRepeated {
		spec.newBytes = size
	}
	return spec, nil
}

func appendLines(log *transcript.Log, lines ...json.RawMessage) error {
	if err := log.Append(lines...); err != nil {
		return refuse(classify.RequestTooLarge, "%v", err)
	}
	return nil
}
