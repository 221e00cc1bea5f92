package e2e

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/starter"
	"github.com/llmretry/llmretry/workflows"
)

// link is the workers' connection to Temporal, on which the requests of activities can be made to fail.
type link struct {
	cut        atomic.Bool
	heartbeats atomic.Int32
}

func (l *link) intercept(ctx context.Context, method string, in, out any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	if l.cut.Load() && (strings.Contains(method, "Activity") || strings.Contains(method, "Signal")) {
		return status.Error(codes.Unavailable, "the link is cut")
	}
	if strings.HasSuffix(method, "RecordActivityTaskHeartbeat") {
		l.heartbeats.Add(1)
	}
	return invoke(ctx, method, in, out, conn, opts...)
}

func TestAnswersOutlastTemporalsAbsence(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		policy       string
		workers      int
		answer, away time.Duration
	}{
		"for 30 s, on several workers":        {`{"timeouts":{"heartbeat":"1m"}}`, 3, time.Second, 30 * time.Second},
		"past the heartbeat timeout":          {`{"timeouts":{"heartbeat":"3s"}}`, 1, time.Second, 14 * time.Second},
		"past it, with the request in flight": {`{"timeouts":{"heartbeat":"3s"}}`, 1, 12 * time.Second, 6 * time.Second},
		"past it, in the fallback stage":      {`{"timeouts":{"heartbeat":"3s"},"retry":{"max_retries":0},"fallback":{"initial_delay":"1m"}}`, 1, time.Second, 14 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			const calls = 6
			var l link
			inFlight := make(chan struct{})
			s := setup{policy: tc.policy, rpc: l.intercept}
			r := newRig(t, llmtest.NewProviderFunc(func(r llmtest.Request) llmtest.Step {
				if r.Number == calls {
					l.cut.Store(true)
					time.AfterFunc(tc.away, func() { l.cut.Store(false) })
					close(inFlight)
				}
				<-inFlight
				return llmtest.Step{Text: "fine", Delay: tc.answer}
			}), s)
			for range tc.workers - 1 {
				r.startWorker(s)
			}
			var all errgroup.Group
			for i := range calls {
				all.Go(func() error {
					result, err := r.Chat(r.ctx, hello, starter.CallOptions{ID: r.id + strings.Repeat("+", i)})
					if err == nil {
						assert.Equal(t, "fine", result.Text())
					}
					return err
				})
			}
			require.NoError(t, all.Wait())
			assert.Equal(t, calls, r.requests())
			r.replays("")
		})
	}
}

// The timeout and the call are a fifth of the default and of a minute.
func TestCallAsLongAsTheHeartbeatTimeoutCostsFewHeartbeats(t *testing.T) {
	var l link
	r := newRig(t, llmtest.NewProvider(llmtest.Step{Text: "slow", Delay: 12 * time.Second}, ok), setup{policy: `{"timeouts":{"heartbeat":"12s"}}`, rpc: l.intercept})
	_, err := r.chat()
	require.NoError(t, err)
	_, err = r.Chat(r.ctx, hello, starter.CallOptions{})
	require.NoError(t, err)
	r.worker.Stop()
	assert.LessOrEqual(t, l.heartbeats.Load(), int32(6))
}

func TestCancelIsPromptOnTheWorkflowsOwnWorker(t *testing.T) {
	r := newRig(t, llmtest.NewProvider(llmtest.Step{Stall: true}), setup{policy: `{"timeouts":{"heartbeat":"1h"}}`})
	_, err := r.Start(r.ctx, workflows.ChatWorkflow, hello, starter.CallOptions{ID: r.id})
	require.NoError(t, err)
	r.eventually("the first heartbeat", func() bool {
		calls := r.openCalls(starter.Running)
		return len(calls) == 1 && calls[0].Target.Provider != ""
	})
	require.NoError(t, r.temporal.CancelWorkflow(r.ctx, r.id, ""))
	select {
	case <-r.provider.Requests()[0].Done:
	case <-r.ctx.Done():
		t.Fatal("the request waited for the next heartbeat, which is minutes away")
	}
}
