// Package llmtest helps to test workflows that use llmretry: a scripted
// provider on loopback, the SDK's time-skipping environment wired to it, and a
// kit to record histories and replay them.
package llmtest

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"time"

	"github.com/llmretry/llmretry/activities"
)

// Provider is a scripted OpenAI-compatible server, for chat, Responses and
// embeddings, streamed or not. It is safe for concurrent use.
type Provider struct {
	// URL is the base URL, ending in /v1.
	URL string

	server     *httptest.Server
	script     func(Request) Step
	keepBodies bool
	closing    chan struct{}
	closeOnce  sync.Once

	mu       sync.Mutex
	requests []Request
}

// Request is one that a [Provider] received.
type Request struct {
	// Number counts from 1.
	Number int
	Time   time.Time
	// URI is the path and the query.
	URI    string
	Header http.Header
	Body   json.RawMessage
	// Done is closed once the client has hung up or the reply is complete.
	Done <-chan struct{}
}

// NewProvider starts a provider that plays one step for each request, and then
// repeats the last. With no steps it always answers "ok".
func NewProvider(steps ...Step) *Provider {
	if len(steps) == 0 {
		steps = []Step{Answer("ok")}
	}
	return start(func(r Request) Step { return steps[min(r.Number, len(steps))-1] }, true)
}

// NewProviderFunc starts a provider that asks script what to do with each
// request, concurrently. So that it suits long runs, only script sees the bodies.
func NewProviderFunc(script func(Request) Step) *Provider { return start(script, false) }

func start(script func(Request) Step, keepBodies bool) *Provider {
	p := &Provider{script: script, keepBodies: keepBodies, closing: make(chan struct{})}
	p.server = httptest.NewServer(http.HandlerFunc(p.serve))
	p.URL = p.server.URL + "/v1"
	return p
}

// Named returns p as a provider for the plugin's options.
func (p *Provider) Named(name string) activities.Provider {
	return activities.Provider{Name: name, BaseURL: p.URL}
}

// Requests returns those received so far, in order.
func (p *Provider) Requests() []Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.requests)
}

// Close ends any stall or delay, and stops the server.
func (p *Provider) Close() {
	p.closeOnce.Do(func() { close(p.closing) })
	p.server.Close()
}

func (p *Provider) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	request := Request{Time: time.Now(), URI: r.RequestURI, Header: r.Header, Done: r.Context().Done()}
	if p.keepBodies {
		request.Body = body
	}
	p.mu.Lock()
	request.Number = len(p.requests) + 1
	p.requests = append(p.requests, request)
	p.mu.Unlock()

	request.Body = body
	p.play(w, request, p.script(request))
}

func (p *Provider) play(w http.ResponseWriter, r Request, step Step) {
	p.waitOrAbort(r, time.After(step.Delay))
	status, contentType, pieces := step.render(r)
	if step.Cut || step.Stall {
		pieces = step.firstHalf(pieces)
	}
	if len(pieces) > 0 {
		w.Header().Set("Content-Type", contentType)
		for name, value := range step.Header {
			w.Header().Set(name, value)
		}
		w.WriteHeader(status)
	}
	for _, piece := range pieces {
		_, _ = io.WriteString(w, piece) // A client that hung up shows in r.Done.
		if len(pieces) > 1 || step.Cut || step.Stall {
			_ = http.NewResponseController(w).Flush()
			p.waitOrAbort(r, time.After(step.ChunkDelay))
		}
	}
	if step.Stall {
		p.waitOrAbort(r, nil)
	}
	if step.Cut {
		panic(http.ErrAbortHandler)
	}
}

// waitOrAbort drops the connection if the client hangs up or the provider closes first.
func (p *Provider) waitOrAbort(r Request, until <-chan time.Time) {
	select {
	case <-until:
	case <-r.Done:
		panic(http.ErrAbortHandler)
	case <-p.closing:
		panic(http.ErrAbortHandler)
	}
}
