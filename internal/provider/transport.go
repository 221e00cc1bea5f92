package provider

import (
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/sashabaranov/go-openai"

	"github.com/llmretry/llmretry/internal/transcript"
)

// sharedTransport pools the connections of every provider that has no transport of its own.
var sharedTransport = &http.Transport{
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

// route calls the go-openai method whose URL and credentials a request needs.
// That method is given no model, so go-openai's validators have nothing to judge.
type route func(context.Context, *openai.Client) error

// roundTrip has go-openai route and authenticate a request, but sends the caller's bytes in it.
func (e *Endpoint) roundTrip(ctx context.Context, to route, key string, query url.Values, req Request) (*http.Response, error) {
	doer := &rawDoer{to: e, key: key, query: query, body: req.Body}
	client := e.clientConfig(key, req.Model)
	client.HTTPClient = doer
	if err := to(ctx, openai.NewClientWithConfig(client)); !errors.Is(err, errCaptured) {
		return nil, err
	}
	return doer.response, nil
}

// errCaptured stops go-openai from reading the response, which it would do
// without bound, losing headers and whatever its types cannot say.
var errCaptured = errors.New("response captured")

type rawDoer struct {
	to       *Endpoint
	key      string
	query    url.Values
	body     transcript.Body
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
	if d.to.azure != nil {
		d.to.azure.addKey(req.Header, d.key)
	}
	client := http.Client{Transport: d.to.transport, CheckRedirect: stayOnHost}
	if d.response, err = client.Do(req); err != nil {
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
