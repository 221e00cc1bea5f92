package run

import (
	"context"
	"encoding/json"
	"sync/atomic"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/interceptor"

	"github.com/llmretry/llmretry/internal/wire"
)

// answerCopy remembers the answer that this process's worker has bought for a call.
type answerCopy struct {
	interceptor.WorkerInterceptorBase
	id     string
	answer atomic.Pointer[json.RawMessage]
}

func (c *answerCopy) InterceptActivity(_ context.Context, next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	return &answerCopier{interceptor.ActivityInboundInterceptorBase{Next: next}, c}
}

type answerCopier struct {
	interceptor.ActivityInboundInterceptorBase
	to *answerCopy
}

func (c *answerCopier) ExecuteActivity(ctx context.Context, in *interceptor.ExecuteActivityInput) (any, error) {
	out, err := c.Next.ExecuteActivity(ctx, in)
	if result, ok := out.(wire.Result); ok && result.Body != nil && !isPart(in) && activity.GetInfo(ctx).WorkflowExecution.ID == c.to.id {
		c.to.answer.Store(&result.Body)
	}
	return out, err
}

// isPart is true for one of several calls that make up the answer.
func isPart(in *interceptor.ExecuteActivityInput) bool {
	call, _ := in.Args[0].(wire.Call)
	return call.Pack
}
