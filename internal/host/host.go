// Package host is the inside of a plugin: what its workflows, its activities,
// the console and the CLI share. Users never see it.
package host

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/internal/config"
	"github.com/llmretry/llmretry/internal/gate"
	"github.com/llmretry/llmretry/internal/provider"
	"github.com/llmretry/llmretry/internal/transcript"
)

// DecodeTime is the deadlock timeout of llmretry's own workers. The SDK decodes a workflow's input
// under that timeout, and its usual second may be too short for the largest request.
const DecodeTime = 9 * time.Second

// Config is a worker's configuration at one moment.
type Config = config.Snapshot[*provider.Set]

// Host is the state of one plugin. Its fields are set before any worker starts.
type Host struct {
	Config *config.Source[*provider.Set]
	Cache  *transcript.Cache
	// Sink may be nil.
	Sink func(provider.Token)
	// Defer, if set, is asked before each execution. A deferred call sends no request and
	// spends no retry, which lets `llmretry run` serve only its own call on a shared task queue.
	Defer func(workflowID string) (wait time.Duration, deferred bool)

	Listeners Listeners

	gates    sync.Map // whose keys are each worker's *gate.Set
	lastCall sync.Map // from each task queue to a time.Time
}

// NoteCall records that a worker has a call from a task queue.
func (h *Host) NoteCall(taskQueue string) { h.lastCall.Store(taskQueue, time.Now()) }

// LastCall is when a worker last had a call from a task queue, or zero.
func (h *Host) LastCall(taskQueue string) time.Time {
	stored, _ := h.lastCall.Load(taskQueue)
	at, _ := stored.(time.Time)
	return at
}

// Handle is embedded in the plugin, so that [Of] can reach its host without an exported method.
type Handle struct{ host *Host }

// NewHandle returns a handle on h.
func NewHandle(h *Host) Handle { return Handle{h} }

func (h Handle) handle() *Host { return h.host }

// Of returns the host of an llmretry plugin.
func Of(plugin interface{ handle() *Host }) *Host { return plugin.handle() }

// NewGates returns a worker's gates, which [Host.Gates] describes until release is called.
func (h *Host) NewGates(maxWaiting int) (gates *gate.Set, release func()) {
	gates = gate.NewSet(maxWaiting)
	h.gates.Store(gates, nil)
	return gates, func() { h.gates.Delete(gates) }
}

// Gates describes the gates of every worker.
func (h *Host) Gates() []gate.State {
	states := []gate.State{}
	for gates := range h.gates.Range {
		states = append(states, gates.(*gate.Set).States()...)
	}
	slices.SortFunc(states, func(a, b gate.State) int {
		return cmp.Or(cmp.Compare(a.Provider, b.Provider), cmp.Compare(a.Model, b.Model))
	})
	return states
}

// Activities are llmretry's activities on one worker.
type Activities interface {
	interceptor.WorkerInterceptor
	Register(ActivityRegistry)
	// Interrupt closes the requests in flight. Each counts as a failed attempt.
	Interrupt()
	// Drain follows the worker's stop. It lets requests in flight finish and
	// report their answers, and interrupts those that outlast ctx.
	Drain(ctx context.Context)
}

// ActivityRegistry is a worker, or the SDK's test environment.
type ActivityRegistry interface {
	RegisterActivityWithOptions(fn any, options activity.RegisterOptions)
}

// WorkflowRegistry is a worker, a replayer, or the SDK's test environment.
type WorkflowRegistry interface {
	RegisterWorkflowWithOptions(fn any, options workflow.RegisterOptions)
}

// Packages activities and workflows set these as they are initialised, which lets
// the plugin wire them to a worker although they export none of it.
var (
	NewActivities          func(*Host, *gate.Set) Activities
	NewWorkflowInterceptor func(*Host) interceptor.WorkerInterceptor
	RegisterWorkflows      func(WorkflowRegistry, workflow.VersioningBehavior)
)
