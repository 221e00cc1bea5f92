package activities

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/llmretry/llmretry/internal/host"
)

// runTool runs an agent's tool, and sends its heartbeats.
func runTool(ctx context.Context, env host.Environment, tool func(context.Context) (any, error)) (any, error) {
	running, cancel := context.WithCancel(ctx)
	defer cancel()
	defer everyHeartbeat(func() {
		if isAbandoned(env.Heartbeat(running)) {
			cancel()
		}
	})()
	result, err := tool(running)
	if errors.Is(err, activity.ErrResultPending) {
		keepAlive(context.WithoutCancel(ctx), env)
	}
	return result, err
}

// keepAlive is for a tool that someone else will complete. Without its heartbeat
// timeout it outlives this worker too. Where the server will not change that, the
// worker goes on sending heartbeats.
func keepAlive(ctx context.Context, env host.Environment) {
	if err := env.DropHeartbeatTimeout(ctx); err == nil || isAbandoned(err) {
		return
	}
	go func() {
		for deadline := activity.GetInfo(ctx).Deadline; time.Now().Before(deadline) && !isAbandoned(env.Heartbeat(ctx)); {
			select {
			case <-time.After(heartbeatInterval):
			case <-activity.GetWorkerStopChannel(ctx):
				return
			}
		}
	}()
}

// llmretryHasPollers is the activity that tells a busy tool queue from one with no worker.
func llmretryHasPollers(ctx context.Context, queue string) (*bool, error) {
	return host.EnvironmentOf(ctx).HasWorker(ctx, queue)
}
