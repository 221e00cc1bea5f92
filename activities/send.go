package activities

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/sashabaranov/go-openai"
	"github.com/tidwall/gjson"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/internal/transcript"
)

func newTransport() *http.Transport {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 30 * time.Second}).DialContext,
		TLSHandshakeTimeout: 10 * time.Second,
		ForceAttemptHTTP2:   true,
		// net/http keeps two, and would reconnect for most of a busy worker's calls.
		MaxIdleConnsPerHost: 1000,
		IdleConnTimeout:     90 * time.Second,
		// Without pings, a dead connection takes every call on it to its timeout.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
	}
}

// request is one HTTP request to a provider.
type request struct {
	route route
	query url.Values
	body  transcript.Body
	// fields are those of the caller's request, which say how to read the answer.
	fields []byte
	// answered, if set, is called once the provider has accepted the request.
	answered func()
}

func (r request) streamed() bool { return gjson.GetBytes(r.fields, "stream").Bool() }

// route calls the go-openai method whose URL and credentials a request needs.
// That method is given no model, so go-openai's validators have nothing to judge.
type route func(context.Context, *openai.Client) error

func createRoute(api answer.API) route {
	return func(ctx context.Context, router *openai.Client) (err error) {
		switch api {
		case answer.Responses:
			_, err = router.CreateResponse(ctx, openai.CreateResponseRequest{})
		case answer.Embeddings:
			_, err = router.CreateEmbeddings(ctx, openai.EmbeddingRequest{})
		default:
			_, err = router.CreateChatCompletion(ctx, openai.ChatCompletionRequest{})
		}
		return err
	}
}

// send makes one request to a provider, and reads its answer.
func (e *execution) send(ctx context.Context, to *endpoint, req request, tokens *tokenStream) result {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	options := answer.Options{API: e.call.API, Classifier: e.settings.classifier, Request: req.fields}
	if req.streamed() {
		idle := e.call.Timeouts.Idle
		stall := time.AfterFunc(idle.Std(), func() { cancel(timedOut("stream-stalled", "the stream timed out: it was silent for %s", idle)) })
		defer stall.Stop()
		options.OnProgress = func() { stall.Reset(idle.Std()) }
	}
	if tokens.sink != nil {
		options.OnDelta = tokens.write
	}

	client := &http.Client{Transport: cmp.Or[http.RoundTripper](to.transport, e.runner.transport), CheckRedirect: stayOnHost}
	resp, err := to.do(ctx, client, e.call.Target.Model, req) //nolint:bodyclose // answer.Read closes it
	if err != nil {
		return result{failure: e.settings.classifier.Error(cmp.Or(context.Cause(ctx), err))}
	}
	if resp.StatusCode < http.StatusMultipleChoices && req.answered != nil {
		req.answered()
	}
	resp.Body = causeReader{resp.Body, ctx}
	got, failure := answer.Read(resp, options)
	tokens.end(failure == nil && got.PendingID == "")
	return result{Answer: got, failure: failure, status: resp.StatusCode, header: resp.Header}
}

// do has go-openai route and authenticate a request, but sends the caller's bytes in it.
func (e *endpoint) do(ctx context.Context, client *http.Client, model string, req request) (*http.Response, error) {
	doer := &rawDoer{client: client, to: e, request: req}
	config := e.clientConfig(model)
	config.HTTPClient = doer
	if err := req.route(ctx, openai.NewClientWithConfig(config)); !errors.Is(err, errCaptured) {
		return nil, err
	}
	return doer.response, nil
}

// errCaptured stops go-openai from reading the response, which it would do
// without bound, losing headers and whatever its types cannot say.
var errCaptured = errors.New("response captured")

type rawDoer struct {
	request
	client   *http.Client
	to       *endpoint
	response *http.Response
}

func (d *rawDoer) Do(routed *http.Request) (*http.Response, error) {
	query := routed.URL.Query()
	maps.Copy(query, d.to.query)
	maps.Copy(query, d.query)
	routed.URL.RawQuery = query.Encode()
	req, err := http.NewRequestWithContext(routed.Context(), routed.Method, routed.URL.String(), d.body.Reader())
	if err != nil {
		return nil, err
	}
	req.ContentLength = int64(d.body.Len())
	req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(d.body.Reader()), nil }
	req.Header = routed.Header
	req.Header.Set("Accept", "application/json, text/event-stream")
	maps.Copy(req.Header, d.to.header)
	if d.response, err = d.client.Do(req); err != nil {
		return nil, err
	}
	return nil, errCaptured
}

// stayOnHost refuses a redirect that would drop the body, or take a key in a
// custom header to another host.
func stayOnHost(next *http.Request, via []*http.Request) error {
	first := via[0]
	if next.Method != first.Method || next.URL.Host != first.URL.Host || next.URL.Scheme != first.URL.Scheme || len(via) > 3 {
		return http.ErrUseLastResponse
	}
	return nil
}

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

func timedOut(rule, format string, args ...any) *classify.Failure {
	return &classify.Failure{
		Code: classify.Timeout, Message: fmt.Sprintf(format, args...),
		Rule: rule, Reason: "The provider was slower than the policy's timeouts allow.",
	}
}
