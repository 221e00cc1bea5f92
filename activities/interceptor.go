package activities

import (
	"context"
	"strings"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/interceptor"

	"github.com/llmretry/llmretry/internal/wire"
)

type runnerKey struct{}

// InterceptActivity lets wrapped activities find r, and gives agents' tools their heartbeats.
func (r *runner) InterceptActivity(_ context.Context, next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	return &inbound{interceptor.ActivityInboundInterceptorBase{Next: next}, r}
}

type inbound struct {
	interceptor.ActivityInboundInterceptorBase
	runner *runner
}

func (i *inbound) Init(next interceptor.ActivityOutboundInterceptor) error {
	return i.Next.Init(&outbound{interceptor.ActivityOutboundInterceptorBase{Next: next}})
}

func (i *inbound) ExecuteActivity(ctx context.Context, in *interceptor.ExecuteActivityInput) (any, error) {
	ctx = context.WithValue(ctx, runnerKey{}, i.runner)
	if strings.HasPrefix(activity.GetInfo(ctx).ActivityID, wire.ToolPrefix) {
		return i.runner.runTool(ctx, func(ctx context.Context) (any, error) { return i.Next.ExecuteActivity(ctx, in) })
	}
	return i.Next.ExecuteActivity(ctx, in)
}

type outbound struct {
	interceptor.ActivityOutboundInterceptorBase
}

// RecordHeartbeat drops a wrapped function's heartbeats, which would erase the log.
func (o *outbound) RecordHeartbeat(ctx context.Context, details ...any) {
	if ctx.Value(targetKey{}) == nil {
		o.Next.RecordHeartbeat(ctx, details...)
	}
}
