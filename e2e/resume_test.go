package e2e

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/sashabaranov/go-openai"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/grpc"

	"github.com/llmretry/llmretry"
	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/workflows"
)

// Resumes continues as new with a transcript that must be copied, and then serves three Updates.
func Resumes(ctx workflow.Context, carried *workflows.Carried, readsAtOnce bool) (seen string, err error) {
	if carried == nil {
		chat, err := workflows.NewConversation(ctx, prompt(strings.Repeat("x", 300<<10)))
		if err != nil {
			return "", err
		}
		return "", workflow.NewContinueAsNewError(ctx, Resumes, chat.Carry(ctx), readsAtOnce)
	}
	chat, err := workflows.ResumeConversation(ctx, carried, workflows.WithField("seed", 7))
	if err == nil {
		err = chat.Append(openai.ChatCompletionMessage{Role: "user", Content: "early"})
	}
	if err != nil {
		return "", err
	}
	look := func(who string) { seen += fmt.Sprintf("%s:%d ", who, len(chat.Messages())) }
	workflow.Go(ctx, func(workflow.Context) { look("coroutine") })
	answered := 0
	if err := workflow.SetUpdateHandler(ctx, "ask", func(ctx workflow.Context, name string) error {
		look(name)
		_, err := chat.Reply(ctx)
		answered++
		return err
	}); err != nil {
		return "", err
	}
	if readsAtOnce {
		workflow.SideEffect(ctx, func(workflow.Context) any { return len(chat.Messages()) })
		look("root")
	}
	err = workflow.Await(ctx, func() bool { return answered == 3 })
	return seen, err
}

func TestUpdateDuringTheCopyOfATranscriptIsServed(t *testing.T) {
	t.Parallel()
	for _, readsAtOnce := range []bool{false, true} {
		t.Run(fmt.Sprint("reads at once: ", readsAtOnce), func(t *testing.T) {
			copying, accepted := make(chan struct{}), make(chan struct{})
			begin := sync.OnceFunc(func() { close(copying) })
			r := newRig(t, llmtest.NewProvider(), setup{
				options: llmretry.Options{CacheBytes: 1}, register: registering(Resumes),
				rpc: func(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
					if _, isCopy := req.(*workflowservice.QueryWorkflowRequest); isCopy {
						begin()
						<-accepted
					}
					return invoke(ctx, method, req, reply, conn, opts...)
				},
			})
			run := r.execute(Resumes, nil, readsAtOnce)
			<-copying
			for _, name := range []string{"a", "b", "c"} {
				_, err := r.temporal.UpdateWorkflow(r.ctx, client.UpdateWorkflowOptions{
					WorkflowID: r.id, UpdateName: "ask", Args: []any{name}, WaitForStage: client.WorkflowUpdateStageAccepted,
				})
				assert.NoError(t, err)
			}
			close(accepted)

			var seen string
			require.NoError(t, run.Get(r.ctx, &seen))
			assert.Equal(t, "coroutine:2 a:2 b:2 c:2 ", strings.Replace(seen, "root:2 ", "", 1))
			assert.Equal(t, readsAtOnce, strings.Contains(seen, "root:2 "))
			sent := gjson.ParseBytes(r.provider.Requests()[0].Body)
			assert.Equal(t, "early", sent.Get("messages.1.content").Str)
			assert.EqualValues(t, 7, sent.Get("seed").Int())
			r.replays("", Resumes)
		})
	}
}
