package starter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/llmretry/llmretry/internal/attempts"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/workflows"
)

const (
	progressInterval = 200 * time.Millisecond
	// pickupTime is how long a new call may wait for a worker before the client
	// checks whether there is one.
	pickupTime = 5 * time.Second
)

// Wait waits for a workflow and decodes its result into result. A call that
// failed returns a [*workflows.Error]. If no worker ever picks the workflow up,
// the error is [ErrNoWorker], and the workflow stays for the first that comes.
// onProgress may be nil.
func (c *Client) Wait(ctx context.Context, id string, result any, onProgress func(Call)) error {
	return c.wait(ctx, c.temporal.GetWorkflow(ctx, id, ""), result, onProgress)
}

func (c *Client) wait(ctx context.Context, run client.WorkflowRun, result any, onProgress func(Call)) error {
	ctx, cancel := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel(nil)
	watching.Go(func() {
		if err := c.watch(ctx, run.GetID(), onProgress); err != nil {
			cancel(err)
		}
	})

	err := get(ctx, run, result)
	if err == nil {
		err = c.completeResult(ctx, run, result)
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if failure, ok := workflows.AsError(err); ok {
		return failure
	}
	return err
}

// get asks again at growing intervals. The server now and then fails to wake a
// long poll, which then learns of the result only when it expires, after 20 seconds.
func get(ctx context.Context, run client.WorkflowRun, result any) error {
	for window := time.Second; ; window *= 2 {
		poll, cancel := context.WithCancel(ctx)
		timer := time.AfterFunc(window, cancel)
		err := run.Get(poll, result)
		expired := !timer.Stop()
		cancel()
		if err == nil || !expired || ctx.Err() != nil {
			return err
		}
	}
}

// watch reports progress, and returns an error if the workflow has no worker.
func (c *Client) watch(ctx context.Context, id string, onProgress func(Call)) error {
	interval := pickupTime
	if onProgress != nil {
		interval = progressInterval
	}
	var logs map[int][]policy.Attempt
	for start, ticks := time.Now(), time.Tick(interval); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
		d, err := c.describe(ctx, id, "")
		switch {
		case err != nil: // A lasting error also fails the wait for the result, which reports it.
		case d.neverPickedUp() && time.Since(start) >= pickupTime:
			if err := c.checkPollers(ctx, d.info.GetTaskQueue()); errors.Is(err, ErrNoWorker) {
				return fmt.Errorf("%w; call %s stays stored until one does", err, id)
			}
		case onProgress != nil:
			logs = c.reportProgress(ctx, d, logs, onProgress)
		case !d.neverPickedUp():
			return nil
		}
	}
}

// reportProgress reports each call with its whole log. It takes the logs of the last
// report and returns those of this one, so that it fetches them only when they have grown.
func (c *Client) reportProgress(ctx context.Context, d *description, logs map[int][]policy.Attempt, onProgress func(Call)) map[int][]policy.Attempt {
	grown := func(call Call) bool {
		return len(attempts.Merge(logs[call.Number], call.Attempts)) > len(logs[call.Number])
	}
	if slices.ContainsFunc(d.calls, grown) && c.completeLogs(ctx, d) != nil {
		return logs // The next report tries again.
	}
	reported := map[int][]policy.Attempt{}
	for _, call := range d.calls {
		call.Attempts = attempts.Merge(logs[call.Number], call.Attempts)
		reported[call.Number] = call.Attempts
		if !call.isReportingFailure() { // Only then does the wait outlive its worker.
			onProgress(call)
		}
	}
	return reported
}
