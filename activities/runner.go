package activities

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/interceptor"

	"github.com/llmretry/llmretry/internal/gate"
	"github.com/llmretry/llmretry/internal/host"
	"github.com/llmretry/llmretry/internal/wire"
)

// reportTimeout is how long interrupted executions have to report.
const reportTimeout = 10 * time.Second

func init() {
	host.NewActivities = func(h *host.Host, gates *gate.Set) host.Activities {
		return &runner{host: h, gates: gates, executions: map[*execution]struct{}{}}
	}
}

// runner runs llmretry's activities on one worker. It implements [host.Activities].
type runner struct {
	interceptor.WorkerInterceptorBase
	host    *host.Host
	gates   *gate.Set
	labels  labelSet
	targets targets

	tracking   sync.Mutex
	executions map[*execution]struct{}
}

func (r *runner) Register(registry host.ActivityRegistry) {
	// The SDK makes each function's own name an alias, which would capture a
	// user's activity or tool of the same name. That is why they have a prefix.
	for name, fn := range map[string]any{
		wire.CallActivity: r.llmretryCall, wire.PollActivity: r.llmretryPoll, wire.CancelActivity: r.llmretryCancel,
		wire.CopyActivity: r.llmretryCopy, wire.PollersActivity: llmretryHasPollers, wire.CanStoreActivity: llmretryCanStore,
	} {
		registry.RegisterActivityWithOptions(fn, activity.RegisterOptions{Name: name})
	}
}

func (r *runner) Drain(ctx context.Context) {
	for _, e := range r.running() {
		if e.env.RealTime() { // a test that has ended wants no more answers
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

func (r *runner) Interrupt() {
	for _, e := range r.running() {
		e.interrupt(wire.Interrupted("its worker shut down"))
	}
}

func (r *runner) running() []*execution {
	r.tracking.Lock()
	defer r.tracking.Unlock()
	return slices.Collect(maps.Keys(r.executions))
}

func (r *runner) track(e *execution) (untrack func()) {
	r.tracking.Lock()
	defer r.tracking.Unlock()
	r.executions[e] = struct{}{}
	return func() {
		r.tracking.Lock()
		defer r.tracking.Unlock()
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
