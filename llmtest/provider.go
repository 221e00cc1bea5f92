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
	profile    profile
	script     script
	keepBodies bool
	closing    chan struct{}
	closeOnce  sync.Once

	mu       sync.Mutex
	requests []Request
	accepted int
}

// script chooses the step for the nth request that was not refused.
type script func(r Request, n int) Step

// Request is one that a [Provider] received.
type Request struct {
	// Number counts from 1.
	Number int
	Time   time.Time
	// URI is the path and the query.
	URI    string
	Header http.Header
	Body   json.RawMessage
	// Refused is set if a [Vendor]'s provider refused it, so that the script never saw it.
	Refused bool
	// Done is closed once the client has hung up or the reply is complete.
	Done <-chan struct{}
}

// NewProvider starts a provider that plays one step for each request, and then
// repeats the last. With no steps it always answers "ok".
func NewProvider(steps ...Step) *Provider { return start(profile{}, inOrder(steps), true) }

func inOrder(steps []Step) script {
	if len(steps) == 0 {
		steps = []Step{Answer("ok")}
	}
	return func(_ Request, n int) Step { return steps[min(n, len(steps))-1] }
}

// NewProviderFunc starts a provider that asks script what to do with each
// request, concurrently. So that it suits long runs, only script sees the bodies.
func NewProviderFunc(script func(Request) Step) *Provider {
	return start(profile{}, asking(script), false)
}

func asking(choose func(Request) Step) script {
	return func(r Request, _ int) Step { return choose(r) }
}

func start(profile profile, script script, keepBodies bool) *Provider {
	p := &Provider{profile: profile, script: script, keepBodies: keepBodies, closing: make(chan struct{})}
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
	step, refused := p.profile.refusal(body)
	request := Request{Time: time.Now(), URI: r.RequestURI, Header: r.Header, Refused: refused, Done: r.Context().Done()}
	if p.keepBodies {
		request.Body = body
	}
	p.mu.Lock()
	request.Number = len(p.requests) + 1
	p.requests = append(p.requests, request)
	if !refused {
		p.accepted++
	}
	n := p.accepted
	p.mu.Unlock()

	request.Body = body
	if !refused {
		step = p.script(request, n)
	}
	p.play(w, request, step)
}

func (p *Provider) play(w http.ResponseWriter, r Request, step Step) {
	p.waitOrAbort(r, time.After(step.Delay))
	status, contentType, pieces := step.render(r, p.profile.dialect)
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
