package e2e

import (
	"context"
	"encoding/json"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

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
		"with minutes between heartbeats":     {`{"timeouts":{"heartbeat":"1h","request":"1h"}}`, 1, time.Second, 14 * time.Second},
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

// lateRetry lets no execution report until the server has started a retry.
// The worker gets that retry only after the first execution has had its say.
type lateRetry struct {
	// beats lets heartbeats through, so that only the activity's deadline, which is brought forward, ends the execution.
	beats             bool
	retried, released atomic.Bool
	refused           chan struct{}
	refuse            func()
}

func (l *lateRetry) intercept(ctx context.Context, method string, in, out any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	isBeat := strings.HasSuffix(method, "RecordActivityTaskHeartbeat")
	if !l.retried.Load() && (strings.Contains(method, "RespondActivityTask") || strings.Contains(method, "Signal") || isBeat && !l.beats) {
		return status.Error(codes.Unavailable, "the link is cut")
	}
	if task, ok := in.(*workflowservice.RespondWorkflowTaskCompletedRequest); ok && l.beats {
		for _, command := range task.GetCommands() {
			if scheduled := command.GetScheduleActivityTaskCommandAttributes(); scheduled != nil {
				scheduled.StartToCloseTimeout = durationpb.New(10 * time.Second)
			}
		}
	}
	err := invoke(ctx, method, in, out, conn, opts...)
	if l.retried.Load() && (isBeat && err != nil || strings.Contains(method, "Signal")) {
		l.refuse()
	}
	if task, ok := out.(*workflowservice.PollActivityTaskQueueResponse); ok && task.GetAttempt() > 1 {
		l.retried.Store(true)
		select {
		case <-l.refused:
			time.Sleep(time.Second)
		case <-ctx.Done():
		}
		l.released.Store(true)
	}
	return err
}

func TestRetryThatStartsBesideADeliveryBuysNothing(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		policy string
		beats  bool
	}{
		"after the heartbeat timeout": {`{"timeouts":{"heartbeat":"3s"}}`, false},
		"after the deadline":          {`{"timeouts":{"heartbeat":"10s"}}`, true},
	} {
		t.Run(name, func(t *testing.T) {
			l := lateRetry{beats: tc.beats, refused: make(chan struct{})}
			l.refuse = sync.OnceFunc(func() { close(l.refused) })
			r := newRig(t, llmtest.NewProvider(ok), setup{policy: tc.policy, rpc: l.intercept})
			_, err := r.chat()
			require.NoError(t, err)
			r.eventually("the retry", l.released.Load)
			assert.Never(t, func() bool { return r.requests() > 1 }, time.Second, 50*time.Millisecond)
		})
	}
}

func TestRetryAdoptsABackgroundResponseThatWasNeverReported(t *testing.T) {
	l := lateRetry{refused: make(chan struct{})}
	l.refuse = sync.OnceFunc(func() { close(l.refused) })
	r := newRig(t, llmtest.NewProvider(
		llmtest.Step{Body: `{"id":"resp_1","status":"queued","output":[]}`},
		llmtest.Step{Body: `{"id":"resp_1","status":"completed","output":[{"type":"message","content":[{"type":"output_text","text":"fine"}]}]}`},
	), setup{policy: `{"timeouts":{"heartbeat":"3s"}}`, rpc: l.intercept})
	_, err := r.Responses(r.ctx, json.RawMessage(`{"model":"m","input":"hi","background":true}`), starter.CallOptions{ID: r.id})
	require.NoError(t, err)
	assert.Equal(t, "/v1/responses/resp_1", r.provider.Requests()[1].URI)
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

// The first answer's reports vanish, which is what the server sees of a worker that dies between a heartbeat and its report.
func TestAnAnswerThatIsLostAfterAHeartbeatSpendsOneRetry(t *testing.T) {
	provider := llmtest.NewProvider(ok)
	dropReports := func(ctx context.Context, method string, in, out any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		if strings.HasSuffix(method, "RespondActivityTaskCompleted") && len(provider.Requests()) == 1 {
			return nil
		}
		return invoke(ctx, method, in, out, conn, opts...)
	}
	r := newRig(t, provider, setup{policy: `{"timeouts":{"heartbeat":"5s"},"retry":{"max_retries":1},"fallback":{"enabled":false}}`, rpc: dropReports})
	result, err := r.chat()
	require.NoError(t, err)
	assert.Equal(t, "retry1:TIMEOUT retry2:OK", story(result.Attempts))
}
