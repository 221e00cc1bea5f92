package run

import (
	"context"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/temporal"

	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

// guest confines a worker to one call on a task queue that has others, as when
// the call was started under `llmretry dev`. A poller cannot choose its tasks,
// so the others are deferred, which sends no request and spends no retry.
type guest struct {
	interceptor.InterceptorBase
	id         string
	since      time.Time
	hostIsBack func() bool
}

func (g *guest) InterceptActivity(_ context.Context, next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	return &guestActivity{interceptor.ActivityInboundInterceptorBase{Next: next}, g}
}

// deferFor grows with the stay, since each deferral adds to the other call's history.
func (g *guest) deferFor() time.Duration {
	if g.hostIsBack() {
		return 0
	}
	return min(time.Second+time.Since(g.since)/10, time.Minute).Truncate(time.Second)
}

type guestActivity struct {
	interceptor.ActivityInboundInterceptorBase
	guest *guest
}

func (a *guestActivity) ExecuteActivity(ctx context.Context, in *interceptor.ExecuteActivityInput) (any, error) {
	info := activity.GetInfo(ctx)
	switch kind := info.ActivityType.Name; {
	case info.WorkflowExecution.ID == a.guest.id || kind != wire.CallActivity && kind != wire.PollActivity:
		return a.Next.ExecuteActivity(ctx, in)
	case kind == wire.PollActivity: // its retries are free
		return nil, temporal.NewApplicationErrorWithOptions("this worker serves another call", "", temporal.ApplicationErrorOptions{
			NextRetryDelay: a.guest.deferFor(), Category: temporal.ApplicationErrorCategoryBenign,
		})
	}
	call := in.Args[0].(wire.Call)
	last := wire.Progress{Target: call.Target}
	_ = activity.GetHeartbeatDetails(ctx, &last) // a first execution has none
	for range last.LostBefore(info.Attempt) {
		last.Attempts = append(last.Attempts, call.Record(len(last.Attempts), time.Now(), wire.Lost()))
	}
	deferral := &wire.Deferral{Wait: policy.Duration(a.guest.deferFor()), Target: last.Target}
	return wire.Outcome{Deferred: deferral, Attempts: last.Attempts}, nil
}
