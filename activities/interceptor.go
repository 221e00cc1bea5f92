package activities

import (
	"context"
	"strings"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/interceptor"

	"github.com/llmretry/llmretry/internal/wire"
)

type (
	runnerKey  struct{}
	wrappedKey struct{}
)

// Interceptor returns the interceptor through which wrapped activities find r,
// and agents' tools get heartbeats.
func (r *Runner) Interceptor() interceptor.WorkerInterceptor { return &workerInterceptor{runner: r} }

type workerInterceptor struct {
	interceptor.WorkerInterceptorBase
	runner *Runner
}

func (w *workerInterceptor) InterceptActivity(_ context.Context, next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	return &inbound{ActivityInboundInterceptorBase: interceptor.ActivityInboundInterceptorBase{Next: next}, runner: w.runner}
}

type inbound struct {
	interceptor.ActivityInboundInterceptorBase
	runner *Runner
}

func (i *inbound) Init(next interceptor.ActivityOutboundInterceptor) error {
	return i.Next.Init(&outbound{interceptor.ActivityOutboundInterceptorBase{Next: next}})
}

func (i *inbound) ExecuteActivity(ctx context.Context, in *interceptor.ExecuteActivityInput) (any, error) {
	ctx = context.WithValue(ctx, runnerKey{}, i.runner)
	if strings.HasPrefix(activity.GetInfo(ctx).ActivityID, wire.TendedPrefix) {
		return runTool(ctx, func(ctx context.Context) (any, error) { return i.Next.ExecuteActivity(ctx, in) })
	}
	return i.Next.ExecuteActivity(ctx, in)
}

type outbound struct {
	interceptor.ActivityOutboundInterceptorBase
}

// RecordHeartbeat drops a wrapped function's heartbeats, which would erase the log.
func (o *outbound) RecordHeartbeat(ctx context.Context, details ...any) {
	if ctx.Value(wrappedKey{}) == nil {
		o.Next.RecordHeartbeat(ctx, details...)
	}
}
