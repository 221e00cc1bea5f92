package e2e

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/worker"
	"google.golang.org/grpc"

	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/starter"
	"github.com/llmretry/llmretry/workflows"
)

// answering has a method return err, or an empty reply, without asking the server.
func answering(name string, err error) grpc.UnaryClientInterceptor {
	return func(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		if strings.HasSuffix(method, "/"+name) {
			return err
		}
		return invoke(ctx, method, req, reply, conn, opts...)
	}
}

func TestToolMayBeCompletedLater(t *testing.T) {
	t.Parallel()
	for name, rpc := range map[string]grpc.UnaryClientInterceptor{
		"after its worker has gone":       nil,
		"on a server that keeps timeouts": answering("UpdateActivityOptions", serviceerror.NewUnimplemented("no")),
	} {
		t.Run(name, func(t *testing.T) {
			tokens := make(chan []byte, 1)
			r := newRig(t, llmtest.NewProvider(llmtest.CallTool("approve", "{}"), ok), setup{rpc: rpc, register: tools(map[string]any{
				"approve": func(ctx context.Context) (string, error) {
					tokens <- activity.GetInfo(ctx).TaskToken
					return "", activity.ErrResultPending
				},
			})})
			_, err := r.Start(r.ctx, workflows.AgentWorkflow, withTools("approve"), starter.CallOptions{ID: r.id})
			require.NoError(t, err)
			token := <-tokens
			if rpc == nil {
				r.worker.Stop()
				r.startWorker(setup{})
			}
			time.Sleep(quickHeartbeat + 3*time.Second)
			require.NoError(t, r.temporal.CompleteActivity(r.ctx, token, "approved", nil))
			require.NoError(t, r.Wait(r.ctx, r.id, nil, nil))
			assert.Contains(t, string(r.provider.Requests()[1].Body), `"content":"approved"`)
		})
	}
}

// An empty list of pollers is what the server gives once a worker has been busy for five minutes.
func TestBusyToolWorkerIsNotTakenForNone(t *testing.T) {
	both := llmtest.Step{ToolCalls: []llmtest.ToolCall{{Name: "work", Arguments: "{}"}, {Name: "work", Arguments: "{}"}}}
	r := newRig(t, llmtest.NewProvider(both, ok), setup{rpc: answering("DescribeTaskQueue", nil), workerHeartbeats: time.Second})
	release := make(chan struct{})
	busy := worker.New(r.temporal, r.id+"-tools", worker.Options{MaxConcurrentActivityExecutionSize: 1, DisableWorkflowWorker: true})
	busy.RegisterActivityWithOptions(func() (string, error) { <-release; return "done", nil }, activity.RegisterOptions{Name: "work"})
	require.NoError(t, busy.Start())
	defer busy.Stop()

	_, err := r.Start(r.ctx, workflows.AgentWorkflow, withTools("work"), starter.CallOptions{ID: r.id, Agent: workflows.AgentOptions{ToolTaskQueue: r.id + "-tools"}})
	require.NoError(t, err)
	r.eventually("the tool to be scheduled again", func() bool {
		history := string(r.historyBytes())
		require.NotContains(t, history, workflows.NoToolWorker)
		return strings.Count(history, "tool work") == 3
	})
	close(release)
	require.NoError(t, r.Wait(r.ctx, r.id, nil, nil))
	assert.Equal(t, 2, strings.Count(string(r.provider.Requests()[1].Body), `"content":"done"`))
}
