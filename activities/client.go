package activities

import (
	"context"
	"net/http"
	"sync"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/gate"
	"github.com/llmretry/llmretry/internal/provider"
	"github.com/llmretry/llmretry/internal/transcript"
	"github.com/llmretry/llmretry/internal/wire"
)

// Target is where a wrapped activity's attempt should go. It changes when the call fails over.
type Target struct {
	Provider string
	// Model is empty if neither the call nor the failover list names one.
	Model string
	// BaseURL is the provider's, in the form that the SDK of its API takes.
	BaseURL string
	// HTTPClient adds the provider's credentials to requests for its host, paces them,
	// classifies their failures and counts their usage. It is for this attempt only.
	HTTPClient *http.Client
}

type targetKey struct{}

// TargetOf returns the target of the wrapped activity that ctx belongs to. A call
// names one with workflows.WithProvider and workflows.WithModel. For any other
// context, it returns the zero Target.
func TargetOf(ctx context.Context) Target {
	target, _ := ctx.Value(targetKey{}).(Target)
	return target
}

// transport is the [http.RoundTripper] of one attempt of a wrapped activity.
type transport struct {
	*execution
	to *provider.Endpoint
	// argument is the function's, and stands in for its requests' size.
	argument transcript.Body
	// attemptCtx ends with the attempt, whatever context the client gives a request.
	attemptCtx context.Context
	inFlight   sync.WaitGroup
	// failedItself is true if the function's error is not that of a request through this transport.
	failedItself bool

	mu sync.Mutex
	// turn is the one at the gate that the attempt was given before it began, until a request takes it.
	turn *gate.Pass
	// last is the latest response, with the usage of them all, and lastURL is what it answered.
	last    provider.Response
	lastURL string
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if !t.to.Serves(req.URL) {
		return provider.Elsewhere(req)
	}
	ctx, cancel := context.WithCancelCause(req.Context())
	stop := context.AfterFunc(t.attemptCtx, func() { cancel(context.Cause(t.attemptCtx)) })
	url := req.Method + " " + req.URL.Path
	pass, err := t.begin(ctx, url)
	if err != nil {
		if stop(); req.Body != nil {
			_ = req.Body.Close()
		}
		cancel(nil)
		return nil, err
	}
	return t.to.Forward(provider.Forwarded{
		Request: req.WithContext(ctx), ForBackup: t.call.Own != nil && t.call.Own.Provider != t.to.Name, Idle: t.call.Timeouts.Idle,
		OnAccepted: onAccepted(pass),
		OnEnd: func(resp provider.Response) {
			if pass != nil {
				pass.Done(t.gateFeedback(t.attemptCtx, resp))
			}
			t.note(url, resp)
			stop()
			cancel(nil)
			t.inFlight.Done()
		},
	})
}

// begin returns a request's turn at the gate. Later requests of an attempt wait as long as it
// takes, since a deferral would waste the earlier ones. A client's own retry is refused.
func (t *transport) begin(ctx context.Context, url string) (*gate.Pass, error) {
	t.mu.Lock()
	pass, last, isRepeat := t.turn, t.last.Failure, url == t.lastURL
	t.turn = nil
	ended := context.Cause(t.attemptCtx)
	if ended == nil {
		t.inFlight.Add(1)
	}
	t.mu.Unlock()

	var err error
	switch {
	case ended != nil:
		return nil, ended
	case isRepeat && last != nil && last.Code.Transient():
		err = last
	case t.to.Unready != nil:
		err = missingKey(t.to.Unready)
	case pass == nil && t.isPaced():
		ticket := t.ticket(t.argument, wire.MaxQueued, nil)
		ticket.Patience, ticket.MaxStatedWait, ticket.AvoidOutage = wire.MaxQueued, wire.MaxQueued, false
		if pass, err = t.gates.Enter(ctx, gate.Key(t.call.Target), ticket); ctx.Err() == nil && err != nil {
			err = &classify.Failure{Code: classify.RateLimit, Message: "rate limit: too many calls wait at this worker's gate"}
		}
	}
	if err != nil {
		t.inFlight.Done()
	}
	return pass, err
}

func (t *transport) note(url string, resp provider.Response) {
	t.mu.Lock()
	defer t.mu.Unlock()
	// A request that the function has abandoned says nothing of the provider, and must not hide another's failure.
	if resp.Failure != nil && resp.Failure.Code == classify.Aborted {
		t.last.Usage, t.last.Free = t.last.Usage.Plus(resp.Usage), t.last.Free && resp.Usage.TotalTokens == 0
		return
	}
	// A refusal is not free if the attempt has already paid for another request.
	resp.Free = resp.Free && t.last.Usage.TotalTokens == 0
	resp.Usage = resp.Usage.Plus(t.last.Usage)
	t.last, t.lastURL = resp, url
}

// finish is called once the attempt's context has ended, and returns its latest response.
func (t *transport) finish() provider.Response {
	t.mu.Lock()
	t.turn = nil
	t.mu.Unlock()
	t.inFlight.Wait()
	return t.last
}
