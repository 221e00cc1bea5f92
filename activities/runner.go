// Package activities makes the attempts of a call. It is the only place that
// holds a key or talks to a provider.
//
// Most programs need only [Provider], to say in code where requests go, and
// [Register], to give a function of their own the same retry stages. The plugin
// in the root package sets up the rest.
package activities

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"sync"

	"go.temporal.io/sdk/activity"

	"github.com/llmretry/llmretry/internal/gate"
	"github.com/llmretry/llmretry/internal/transcript"
	"github.com/llmretry/llmretry/internal/wire"
)

// RunnerOptions configure a [Runner].
type RunnerOptions struct {
	// Settings returns the worker's current settings.
	Settings func() *Settings
	Cache    *transcript.Cache
	// Sink may be nil.
	Sink Sink
	// MaxWaiting bounds the activity slots that calls hold while at a gate.
	MaxWaiting int
}

// Runner runs one worker's attempts. The plugin makes one for each worker.
type Runner struct {
	options   RunnerOptions
	gates     *gate.Set
	transport *http.Transport
	labels    labelSet

	mu         sync.Mutex
	executions map[*execution]struct{}
}

// NewRunner returns a Runner whose gates are all open.
func NewRunner(options RunnerOptions) *Runner {
	return &Runner{
		options:    options,
		gates:      gate.NewSet(options.MaxWaiting),
		transport:  newTransport(),
		executions: map[*execution]struct{}{},
	}
}

// Registry is a worker, or the SDK's test environment.
type Registry interface {
	RegisterActivityWithOptions(fn any, options activity.RegisterOptions)
}

// Register adds llmretry's own activities to a worker.
func (r *Runner) Register(registry Registry) {
	// The SDK makes each function's own name an alias, which would capture a
	// user's activity or tool of the same name; hence the prefix.
	registry.RegisterActivityWithOptions(r.llmretryCall, activity.RegisterOptions{Name: wire.CallActivity})
	registry.RegisterActivityWithOptions(r.llmretryPoll, activity.RegisterOptions{Name: wire.PollActivity})
	registry.RegisterActivityWithOptions(r.llmretryCancel, activity.RegisterOptions{Name: wire.CancelActivity})
	registry.RegisterActivityWithOptions(r.llmretryCopy, activity.RegisterOptions{Name: wire.CopyActivity})
	registry.RegisterActivityWithOptions(llmretryHasPollers, activity.RegisterOptions{Name: wire.PollersActivity})
}

// GateState describes the gate of one provider and model.
type GateState = gate.State

// Gates describes the gates that are in use.
func (r *Runner) Gates() []GateState { return r.gates.States() }

// Drain follows the worker's stop. It lets requests in flight finish and report
// their answers, and interrupts those that outlast ctx.
func (r *Runner) Drain(ctx context.Context) {
	defer r.transport.CloseIdleConnections()
	for _, e := range r.running() {
		if !e.simulated() {
			e.await(ctx)
		}
	}
	r.Interrupt()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), reportTimeout)
	defer cancel()
	for _, e := range r.running() {
		e.await(ctx)
	}
}

// Interrupt closes the requests in flight. Each counts as a failed attempt.
func (r *Runner) Interrupt() {
	for _, e := range r.running() {
		e.interrupt(interrupted("its worker shut down"))
	}
}

func (r *Runner) running() []*execution {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.executions))
}

func (r *Runner) track(e *execution) (untrack func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.executions[e] = struct{}{}
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.executions, e)
		close(e.done)
	}
}

func (e *execution) await(ctx context.Context) {
	select {
	case <-e.done:
	case <-ctx.Done():
	}
}
