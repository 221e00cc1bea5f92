package workflows

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/sashabaranov/go-openai"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/internal/attempts"
	"github.com/llmretry/llmretry/internal/vectors"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

// usualDimensions is taken for the length of vectors when reserving room in history.
const usualDimensions = 1536

// embedding is one embeddings request. If its answer may not fit a payload, it is sent in parts,
// each a call of its own. The first goes alone, and shows how long the vectors are.
type embedding struct {
	*vectors.Request
	whole callSpec
	// admit, if set, may refuse the request once the length of its vectors is known.
	admit func(workflow.Context, *vectors.Request) error
	// listSize, in a list of requests, is the size that history will have after all that were
	// admitted. promised is this one's part of it.
	listSize *int
	promised int

	// parts is empty if the request is sent whole. Then sent is its answer.
	parts []*part
	sent  reply
	err   error
}

// part is the inputs of a request from start up to end, and their answer.
type part struct {
	of         *embedding
	start, end int
	reply
}

// firstSpec describes the request's first call, which is often its only one.
func (e *embedding) firstSpec(ctx workflow.Context, request any, o options) (_ callSpec, err error) {
	if e.whole, err = requestSpec(ctx, answer.Embeddings, request, o); err != nil {
		return callSpec{}, err
	}
	slowStep(ctx, func() { e.Request = vectors.Parse(e.whole.request.Data) })
	if !e.MayExceed(wire.AlwaysFits) || !embeddingsAreSplit.applies(ctx) {
		e.whole.answerSize = e.AnswerSize(usualDimensions)
		return e.whole, nil
	}
	if e.Dimensions > 0 {
		if err := e.foresee(ctx, e.Inputs); err != nil {
			return callSpec{}, err
		}
	}
	e.parts = []*part{{of: e, end: e.PartEnd(0)}}
	return e.parts[0].spec(ctx)
}

// foresee refuses a request whose remaining vectors would be paid for and then lost.
func (e *embedding) foresee(ctx workflow.Context, remaining int) error {
	info, size, listSize := workflow.GetInfo(ctx), e.PackedSize(remaining), cmp.Or(e.listSize, new(0))
	*listSize, e.promised = *listSize-e.promised, 0
	if others := max(*listSize-info.GetCurrentHistorySize(), 0); !hasRoom(info, room{bytes: size + others}) {
		return refuse(classify.RequestTooLarge, "%d more vectors need about %d bytes, and %s", remaining, size+others, historyIsFull(info))
	}
	e.promised = e.PackedSize(e.Inputs)
	*listSize += e.promised
	if e.admit == nil {
		return nil
	}
	return e.admit(ctx, e.Request)
}

func (p *part) spec(ctx workflow.Context) (callSpec, error) {
	e := p.of
	spec := callSpec{api: answer.Embeddings, options: e.whole.options, pack: true, answerSize: e.PackedSize(p.end - p.start)}
	return loneSpec(ctx, spec, func() (json.RawMessage, string, error) { return e.Part(p.start, p.end), e.whole.model, nil })
}

// accept takes the outcome of the request's first call.
func (e *embedding) accept(got reply, err error) {
	if e.sent, e.err = got, err; err == nil && len(e.parts) > 0 {
		e.parts[0].accept(got, nil)
	}
}

// accept refuses an answer that would put vectors at the wrong inputs, or mix two models' vectors.
func (p *part) accept(got reply, err error) {
	e := p.of
	if p.reply = got; err == nil {
		count, dimensions := vectors.Shape(got.body)
		if _, expected := vectors.Shape(e.parts[0].body); count != p.end-p.start {
			err = refuse(classify.Unknown, "%s gave %d vectors for %d inputs", got.call.progress.Target, count, p.end-p.start)
		} else if dimensions != expected {
			err = refuse(classify.Unknown, "%s gave vectors of %d floats, and those before had %d", got.call.progress.Target, dimensions, expected)
		}
	}
	e.err = cmp.Or(e.err, err)
}

// planRest returns the parts that follow the first, if there are any to send.
func (e *embedding) planRest(ctx workflow.Context) []*part {
	if e.err != nil || len(e.parts) == 0 {
		return nil
	}
	first, assumed := e.parts[0], e.Dimensions
	if _, e.Dimensions = vectors.Shape(first.body); e.Dimensions != assumed {
		if e.err = e.foresee(ctx, e.Inputs-first.end); e.err != nil {
			return nil
		}
	}
	for start := first.end; start < e.Inputs; start = e.PartEnd(start) {
		e.parts = append(e.parts, &part{of: e, start: start, end: e.PartEnd(start)})
	}
	return e.parts[1:]
}

// sendRest sends the remaining parts of requests whose first calls have ended.
func sendRest(ctx workflow.Context, requests ...*embedding) {
	var rest []*part
	var split []*embedding
	for _, e := range requests {
		if parts := e.planRest(ctx); len(parts) > 0 {
			rest, split = append(rest, parts...), append(split, e)
		}
	}
	if len(rest) == 0 {
		return
	}
	ctx, cancel := workflow.WithCancel(ctx)
	defer cancel()
	eachCall(ctx, len(rest), func(ctx workflow.Context, i int) (callSpec, error) {
		if err := rest[i].of.err; err != nil {
			return callSpec{}, err
		}
		return rest[i].spec(ctx)
	}, func(i int, got reply, err error) {
		rest[i].accept(got, err)
		if !slices.ContainsFunc(split, func(e *embedding) bool { return e.err == nil }) {
			cancel() // nobody can use the other parts
		}
	})
}

// send makes all the calls of one request.
func (e *embedding) send(ctx workflow.Context, request any, o options) error {
	spec, err := e.firstSpec(ctx, request, o)
	if err != nil {
		return err
	}
	e.accept(makeCall(ctx, spec))
	sendRest(ctx, e)
	return e.err
}

func (e *embedding) join(asBase64 bool) json.RawMessage {
	bodies := make([]json.RawMessage, len(e.parts))
	for i, p := range e.parts {
		bodies[i] = p.body
	}
	return vectors.Join(bodies, asBase64)
}

// log returns the parts' logs as one.
func (e *embedding) log() (log []policy.Attempt) {
	for _, p := range e.parts {
		for _, a := range p.call.log {
			a.ID = 0 // which Append replaces
			log = append(log, a)
		}
	}
	return attempts.Append(nil, log)
}

func (e *embedding) result(ctx workflow.Context) (result *EmbeddingsResult, err error) {
	if e.err != nil || len(e.parts) == 0 {
		return decoded[openai.EmbeddingResponse](e.sent, e.err)
	}
	result = undecoded[openai.EmbeddingResponse](e.sent)
	slowStep(ctx, func() {
		packed := e.join(true) // far quicker to decode than text
		if result.Raw, result.Attempts = packed, e.log(); !e.Base64 {
			result.Raw = e.join(false)
		}
		if err = decodeResponse(packed, &result.Response); err != nil {
			err = decodeResponse(result.Raw, &result.Response) // an older worker has not packed its part
		}
	})
	return result, err
}
