package llmretry

import (
	"cmp"
	"context"
	"slices"
	"time"

	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/internal/host"
	_ "github.com/llmretry/llmretry/workflows" // sets host's hooks for workflows
)

// workerState is what the plugin keeps for one worker.
type workerState struct {
	activities host.Activities
	// options are the worker's own, which other plugins may yet change.
	options *worker.Options
	// cleanups run when the worker has stopped.
	cleanups []func()
}

// Name implements [worker.Plugin].
func (*Plugin) Name() string { return "llmretry" }

// ConfigureWorker implements [worker.Plugin].
func (p *Plugin) ConfigureWorker(_ context.Context, configure worker.PluginConfigureWorkerOptions) error {
	h, options := host.Of(p), configure.WorkerOptions
	slots := cmp.Or(options.MaxConcurrentActivityExecutionSize, 1000) // the SDK's default
	if options.Tuner != nil {
		slots = 100 // a tuner does not say, so assume few
	}
	gates, release := h.NewGates(slots / 2)
	w := &workerState{activities: host.NewActivities(h, gates), options: options, cleanups: []func(){release}}
	options.Interceptors = append(slices.Clip(options.Interceptors), w.activities, host.NewWorkflowInterceptor(h))
	// At the SDK's zero, an answer that arrived just before a stop is never reported.
	options.WorkerStopTimeout = cmp.Or(options.WorkerStopTimeout, 2*time.Second)

	p.mu.Lock()
	defer p.mu.Unlock()
	p.workers[configure.WorkerInstanceKey] = w
	return nil
}

// StartWorker implements [worker.Plugin].
func (p *Plugin) StartWorker(ctx context.Context, start worker.PluginStartWorkerOptions,
	next func(context.Context, worker.PluginStartWorkerOptions) error,
) error {
	if w := p.worker(start.WorkerInstanceKey); w != nil {
		w.activities.Register(start.WorkerRegistry)
		if !w.options.DisableWorkflowWorker {
			host.RegisterWorkflows(start.WorkerRegistry, w.versioning())
		}
		watching, stop := context.WithCancel(context.Background())
		w.cleanups = append(w.cleanups, stop)
		go host.Of(p).Config.Watch(watching)
	}
	return next(ctx, start)
}

// versioning gives our workflows the behaviour that a versioned worker demands.
// They can follow new builds, since every release replays older histories.
func (w *workerState) versioning() workflow.VersioningBehavior {
	if d := w.options.DeploymentOptions; d.UseVersioning && d.DefaultVersioningBehavior == workflow.VersioningBehaviorUnspecified {
		return workflow.VersioningBehaviorAutoUpgrade
	}
	return workflow.VersioningBehaviorUnspecified
}

// StopWorker implements [worker.Plugin]. It returns once requests in flight
// have finished, or StopTimeout has passed.
func (p *Plugin) StopWorker(ctx context.Context, stop worker.PluginStopWorkerOptions,
	next func(context.Context, worker.PluginStopWorkerOptions),
) {
	w := p.worker(stop.WorkerInstanceKey)
	if w == nil { // the SDK's activity test environment starts and stops for each activity
		next(ctx, stop)
		return
	}
	draining, cancel := context.WithCancel(ctx)
	defer cancel()
	if p.stopTimeout > 0 {
		defer time.AfterFunc(p.stopTimeout, cancel).Stop()
	}
	defer context.AfterFunc(draining, w.activities.Interrupt)()
	next(ctx, stop)
	w.activities.Drain(draining)
	for _, cleanup := range w.cleanups {
		cleanup()
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.workers, stop.WorkerInstanceKey)
}

// ConfigureWorkflowReplayer implements [worker.Plugin].
func (p *Plugin) ConfigureWorkflowReplayer(_ context.Context, configure worker.PluginConfigureWorkflowReplayerOptions) error {
	options := configure.WorkflowReplayerOptions
	options.Interceptors = append(slices.Clip(options.Interceptors), host.NewWorkflowInterceptor(host.Of(p)))
	return nil
}

// ReplayWorkflow implements [worker.Plugin].
func (p *Plugin) ReplayWorkflow(ctx context.Context, replay worker.PluginReplayWorkflowOptions,
	next func(context.Context, worker.PluginReplayWorkflowOptions) error,
) error {
	host.RegisterWorkflows(replay.WorkflowReplayRegistry, workflow.VersioningBehaviorUnspecified)
	return next(ctx, replay)
}

func (p *Plugin) worker(key string) *workerState {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.workers[key]
}
