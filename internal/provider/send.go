package provider

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/sashabaranov/go-openai"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/internal/transcript"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

// Request is one request to a provider.
type Request struct {
	API   answer.API
	Model string
	Body  transcript.Body
	// Idle bounds the silence within a stream.
	Idle policy.Duration
	// Tokens, if set, gets a stream's text as it arrives.
	Tokens *TokenStream
	// OnAccepted, if set, is called once the provider has answered with a success status.
	OnAccepted func()
}

// Response is an answer, or a classified failure with as much of an answer as came.
type Response struct {
	answer.Answer
	Failure *classify.Failure
	Status  int
	Header  http.Header
	// Unconnected means that no connection could be made.
	Unconnected bool
	// KeyChanged means that the provider refused the key, and that its source now gives another.
	KeyChanged bool
	// Sent has the request's fields after the provider's rewrites. Its messages may be left out.
	Sent []byte
}

// Create asks for a completion, a response or embeddings, with the provider's rewrites.
func (e *Endpoint) Create(ctx context.Context, req Request) Response {
	var err error
	if req.Body, err = e.rewriter.body(req.API, req.Body); err != nil {
		return Response{Failure: e.set.RedactFailure(e.unrewritable(err))}
	}
	return e.send(ctx, req, req.Body.Head, nil, func(ctx context.Context, router *openai.Client) (err error) {
		switch req.API {
		case answer.Responses:
			_, err = router.CreateResponse(ctx, openai.CreateResponseRequest{})
		case answer.Embeddings:
			_, err = router.CreateEmbeddings(ctx, openai.EmbeddingRequest{})
		default:
			_, err = router.CreateChatCompletion(ctx, openai.ChatCompletionRequest{})
		}
		return err
	})
}

// Retrieve asks about a background response. With req.Tokens it reads the response's stream from its start.
func (e *Endpoint) Retrieve(ctx context.Context, pending *wire.Pending, req Request) Response {
	query, stream := url.Values{}, req.Tokens != nil
	for _, extra := range gjson.GetBytes(pending.Request, "include").Array() {
		query.Add("include[]", extra.Str)
	}
	if stream {
		query.Set("stream", "true")
	}
	// The fields are an object, so setting a key cannot fail.
	fields, _ := sjson.SetBytes(pending.Request, "stream", stream)
	fields, _ = sjson.SetBytes(fields, "background", !stream)
	return e.send(ctx, req, fields, query, func(ctx context.Context, router *openai.Client) error {
		_, err := router.RetrieveResponse(ctx, pending.ID)
		return err
	})
}

// Cancel cancels a background response.
func (e *Endpoint) Cancel(ctx context.Context, pending *wire.Pending) Response {
	return e.send(ctx, Request{API: answer.Responses}, nil, nil, func(ctx context.Context, router *openai.Client) error {
		_, err := router.CancelResponse(ctx, pending.ID)
		return err
	})
}

// send makes one request with the current key. fields are those of the
// rewritten request, which say what kind of answer to expect.
func (e *Endpoint) send(ctx context.Context, req Request, fields []byte, query url.Values, to route) Response {
	as, failure := e.credential(ctx)
	if failure != nil {
		return Response{Answer: answer.Answer{Free: failure.Code == classify.Server}, Failure: e.set.RedactFailure(failure)}
	}
	resp := e.exchange(ctx, as, req, fields, query, to)
	resp.Sent, resp.KeyChanged = fields, resp.refusesKey() && e.keyChanged(ctx, as.key)
	return resp
}

// refusesKey leaves out an AUTH failure that is no answer, such as a bad certificate.
func (r Response) refusesKey() bool {
	return r.Status == http.StatusUnauthorized || r.Status != 0 && r.Failure != nil && r.Failure.Code == classify.Auth
}

// exchange sends a request, and reads and redacts its response.
func (e *Endpoint) exchange(ctx context.Context, as credential, req Request, fields []byte, query url.Values, to route) Response {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	options := answer.Options{API: req.API, Classifier: e.set.Classifier, Request: fields}
	if Streams(fields) {
		stall := time.AfterFunc(req.Idle.Std(), func() { cancel(wire.Stalled(req.Idle)) })
		defer stall.Stop()
		options.OnProgress = func() { stall.Reset(req.Idle.Std()) }
	}
	if req.Tokens != nil {
		options.OnDelta, req.Tokens.redactor = req.Tokens.write, as.redactor
	}

	resp, err := e.roundTrip(ctx, to, as.key, query, req) //nolint:bodyclose // answer.Read closes it
	if err != nil {
		failed := e.unanswered(ctx, err)
		failed.Failure = as.redactor.failure(failed.Failure)
		return failed
	}
	if resp.StatusCode < http.StatusMultipleChoices && req.OnAccepted != nil {
		req.OnAccepted()
	}
	resp.Body = causeReader{resp.Body, ctx}
	got, failure := answer.Read(resp, options)
	req.Tokens.end(failure == nil && got.PendingID == "")

	got.Body, got.RequestID = as.redactor.answer(got.Body), as.redactor.message(got.RequestID)
	return Response{Answer: got, Failure: as.redactor.failure(failure), Status: resp.StatusCode, Header: resp.Header}
}

// unanswered classifies a request that got no response. The failure is not yet redacted.
func (e *Endpoint) unanswered(ctx context.Context, err error) Response {
	network, _ := errors.AsType[*net.OpError](err)
	return Response{Failure: e.set.Classifier.Error(cmp.Or(context.Cause(ctx), err)), Unconnected: network != nil && network.Op == "dial"}
}

// Streams reports whether a request asks for a stream.
func Streams(request []byte) bool { return gjson.GetBytes(request, "stream").Bool() }

// causeReader reports why a read was cancelled, where HTTP/2 says only that it was.
type causeReader struct {
	io.ReadCloser
	ctx context.Context
}

func (r causeReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = cmp.Or(context.Cause(r.ctx), err)
	}
	return n, err
}
