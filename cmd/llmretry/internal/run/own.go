package run

import (
	"context"
	"time"

	sdk "go.temporal.io/sdk/worker"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/cmd/llmretry/internal/backend"
	"github.com/llmretry/llmretry/cmd/llmretry/internal/fault"
	"github.com/llmretry/llmretry/starter"
	"github.com/llmretry/llmretry/worker"
)

// stopTimeout is how long Ctrl-C waits for an answer that is about to arrive.
const stopTimeout = 500 * time.Millisecond

func ownQueue(id string) string { return backend.OwnQueuePrefix + id }

func (c *Call) onOwnWorker(ctx context.Context, queue string) (*Result, error) {
	options := worker.Options{Plugin: c.Files.Plugin(), Temporal: c.server.Temporal, TaskQueue: queue, Logger: c.Logger}
	options.Plugin.Sink, options.Plugin.StopTimeout = c.Sink, stopTimeout
	if err := c.checkKey(options.Plugin); err != nil {
		return nil, err
	}
	if queue != ownQueue(c.ID) {
		options.Defer = c.deferOthers(time.Now())
	}
	// A workflow that is cached here has its tasks sent here, and after a kill the
	// next run would wait five seconds for each. One call's history replays in no time.
	sdk.SetStickyWorkflowCacheSize(0)

	w, err := worker.Start(ctx, options)
	if err != nil {
		return nil, fault.WithCode(classify.Transport, err)
	}
	defer w.Stop()
	if err := c.start(ctx, starter.New(w.Client(), starter.Options{TaskQueue: queue, EagerStart: true})); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case err := <-w.Err():
			cancel(err)
		case <-ctx.Done():
		}
	}()
	return c.wait(ctx)
}

// deferOthers confines the worker to this call on a task queue that has others, as
// when the call was started under `llmretry dev`. The wait grows with time, since
// each deferral adds to the other call's history.
func (c *Call) deferOthers(since time.Time) func(string) (time.Duration, bool) {
	return func(workflowID string) (time.Duration, bool) {
		if c.server.Dev() {
			return 0, workflowID != c.ID
		}
		return min(time.Second+time.Since(since)/10, time.Minute).Truncate(time.Second), workflowID != c.ID
	}
}
