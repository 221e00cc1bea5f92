package activities

import (
	"context"
	"errors"

	"go.temporal.io/sdk/activity"

	"github.com/llmretry/llmretry/internal/host"
)

// runTool runs an agent's tool, and sends its heartbeats.
func (r *runner) runTool(ctx context.Context, tool func(context.Context) (any, error)) (any, error) {
	running, cancel := context.WithCancel(ctx)
	defer cancel()
	defer r.keepAlive(running, cancel)()
	result, err := tool(running)
	if errors.Is(err, activity.ErrResultPending) {
		r.awaitCompletion(context.WithoutCancel(ctx))
	}
	if err == nil {
		err = checkToolResult(ctx, result)
	}
	return result, err
}

// awaitCompletion is for a tool that someone else will complete. Without its heartbeat
// timeout it outlives this worker too. Where the server will not change that, the
// worker goes on sending heartbeats.
func (r *runner) awaitCompletion(ctx context.Context) {
	if err := host.EnvironmentOf(ctx).DropHeartbeatTimeout(ctx); err == nil || isAbandoned(err) {
		return
	}
	go func() {
		ctx, cancel := context.WithDeadline(ctx, activity.GetInfo(ctx).Deadline)
		defer cancel()
		defer r.keepAlive(ctx, cancel)()
		select {
		case <-ctx.Done():
		case <-activity.GetWorkerStopChannel(ctx):
		}
	}()
}

// llmretryHasPollers is the activity that tells a busy tool queue from one with no worker.
func llmretryHasPollers(ctx context.Context, queue string) (*bool, error) {
	return host.EnvironmentOf(ctx).HasWorker(ctx, queue)
}
