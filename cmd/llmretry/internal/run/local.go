package run

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/worker"

	"github.com/llmretry/llmretry"
	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/cmd/llmretry/internal/backend"
	"github.com/llmretry/llmretry/internal/host"
	"github.com/llmretry/llmretry/workflows"
)

// stopTimeout is how long Ctrl-C waits for an answer that is about to arrive.
const stopTimeout = 500 * time.Millisecond

// onLocalWorker makes the call with a worker in this process.
func (c *Call) onLocalWorker(ctx context.Context, queue string) error {
	plugin, err := c.newPlugin()
	if err != nil {
		return err
	}
	if queue != backend.RunQueue(c.ID) {
		host.Of(plugin).Defer = c.deferOthers(queue, time.Now())
	}
	// The server sends a cached workflow's tasks to its worker, so after a kill the next
	// run would wait five seconds for each. One call's history is quick to replay instead.
	worker.SetStickyWorkflowCacheSize(0)

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	bought := &answerCopy{id: c.ID}
	w := worker.New(c.server.Client, queue, worker.Options{
		Plugins: []worker.Plugin{plugin}, Interceptors: []interceptor.WorkerInterceptor{bought}, OnFatalError: cancel,
		DeadlockDetectionTimeout: host.DecodeTime,
	})
	if err := w.Start(); err != nil {
		return backend.WithCode(classify.Transport, fmt.Errorf("cannot poll task queue %q: %w", queue, err))
	}
	if err = c.start(ctx, queue); err == nil {
		err = c.wait(ctx)
	}
	w.Stop()
	_, ended := errors.AsType[*workflows.Error](err)
	if answer := bought.answer.Load(); answer != nil && err != nil && !ended && (c.filled.Load() || c.server.CheckSpace() != nil) {
		c.Unstored = *answer
	}
	return err
}

// newPlugin refuses a provider that has no key, since the call would only fail
// with AUTH and use up its id.
func (c *Call) newPlugin() (*llmretry.Plugin, error) {
	options := c.Files.Plugin()
	options.Sink, options.StopTimeout, options.Logger = c.Sink, stopTimeout, c.Logger
	plugin, err := llmretry.New(options)
	if err != nil {
		return nil, err
	}
	endpoint, err := host.Of(plugin).Config.Current().Providers.Endpoint(c.Provider)
	if err != nil {
		return nil, err
	}
	return plugin, backend.WithCode(classify.Auth, endpoint.Ready())
}

// deferOthers confines the worker to this call on a task queue that has others, as
// when the call was started under `llmretry dev`. The wait grows with time, since
// each deferral adds to the other call's history.
func (c *Call) deferOthers(queue string, since time.Time) func(string) (time.Duration, bool) {
	return func(workflowID string) (time.Duration, bool) {
		if c.server.DevPolls(queue) {
			return 0, workflowID != c.ID
		}
		return min(time.Second+time.Since(since)/10, time.Minute).Truncate(time.Second), workflowID != c.ID
	}
}
