package soak

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/starter"
)

// command is an operator's action that may have reached its call.
type command struct {
	span
	action wire.Action
	// call is the number of the call within its run.
	call int
}

// operator sends retry-now to stuck calls and to a third of the other waiting ones, resumes those on hold, and reads the consoles.
type operator struct {
	starter *starter.Client
	seed    uint64

	commands map[string][]command
	// responses collects everything that each console path has served.
	responses map[string][]byte

	mu       sync.Mutex
	consoles []string
}

func newOperator(s *starter.Client, seed uint64) *operator {
	return &operator{starter: s, seed: seed, commands: map[string][]command{}, responses: map[string][]byte{}}
}

func (o *operator) watch(console string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.consoles = append(o.consoles, console)
}

func (o *operator) watched() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.consoles)
}

func (o *operator) work(ctx context.Context) {
	for ticks := time.Tick(time.Second); ctx.Err() == nil; <-ticks {
		calls, _ := o.starter.List(ctx, starter.Filter{}) // it fails while the server is down
		o.readConsole(ctx, calls)
		// One command to each workflow at a time, or a fan-out would get hundreds.
		steered := map[string]bool{}
		for _, call := range calls {
			steered[call.WorkflowID] = steered[call.WorkflowID] || o.steer(ctx, call)
		}
	}
}

func (o *operator) steer(ctx context.Context, call starter.Call) (sent bool) {
	p, err := command{span: span{from: time.Now()}, call: call.Number}, starter.ErrWrongState
	switch {
	case call.State == starter.Held:
		p.action, err = wire.Resume, o.starter.Resume(ctx, call, policy.Target{})
	case call.State != starter.Running && (strings.HasSuffix(call.WorkflowID, "stuck") || seededRand(o.seed, "hurry", call.WorkflowID).IntN(3) == 0):
		p.action, err = wire.RetryNow, o.starter.RetryNow(ctx, call)
	}
	if errors.Is(err, starter.ErrWrongState) {
		return false
	}
	p.to = time.Now()
	o.commands[call.WorkflowID] = append(o.commands[call.WorkflowID], p)
	return true
}

// readConsole reads the pages of the oldest worker and the newest.
func (o *operator) readConsole(ctx context.Context, calls []starter.Call) {
	o.mu.Lock()
	consoles := []string{o.consoles[0], o.consoles[len(o.consoles)-1]}
	o.mu.Unlock()
	for _, console := range consoles {
		o.get(ctx, console, "/metrics", "")
	}
	for _, path := range []string{"/", "/api/about", "/api/policy", "/api/calls"} {
		o.get(ctx, consoles[0], path, "")
	}
	for _, call := range calls[max(0, len(calls)-3):] {
		o.get(ctx, consoles[0], "/api/attempts", fmt.Sprintf("workflow_id=%s&call=%d", url.QueryEscape(call.WorkflowID), call.Number))
	}
}

// get closes its connection, which would otherwise add to the worker's goroutines.
func (o *operator) get(ctx context.Context, console, path, query string) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second) // the worker may be stalled
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, console+path+"?"+query, nil)
	if err != nil {
		return
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return
	}
	defer response.Body.Close()
	if page, _ := io.ReadAll(response.Body); response.StatusCode == http.StatusOK {
		o.responses[path] = append(o.responses[path], page...)
	}
}
