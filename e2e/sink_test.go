package e2e

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/serviceerror"
	"google.golang.org/grpc"

	"github.com/llmretry/llmretry"
	"github.com/llmretry/llmretry/activities"
	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/starter"
	"github.com/llmretry/llmretry/workflows"
)

// display is a sink that spells out its tokens, and any piece at a wrong offset.
type display struct {
	mu     sync.Mutex
	shown  strings.Builder
	offset int
}

func (d *display) write(token activities.Token) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case token.Void:
		fmt.Fprintf(&d.shown, "<void %d>", token.Attempt)
		d.offset = 0
	case token.Done:
		fmt.Fprintf(&d.shown, "<done %d>", token.Attempt)
	case token.Offset != d.offset:
		fmt.Fprintf(&d.shown, "<at %d, not %d>", token.Offset, d.offset)
	default:
		d.shown.WriteString(token.Text)
		d.offset += len(token.Text)
	}
}

func (d *display) String() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.shown.String()
}

// muteFirstAttempt drops the heartbeats of each activity's first attempt. If its
// request stalls, that is all that the server sees of a killed worker.
func muteFirstAttempt() grpc.UnaryClientInterceptor {
	var muted atomic.Pointer[[]byte]
	return func(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		if heartbeat, ok := req.(interface{ GetTaskToken() []byte }); ok && strings.HasSuffix(method, "Heartbeat") {
			token := heartbeat.GetTaskToken()
			if muted.CompareAndSwap(nil, &token); string(*muted.Load()) == string(token) {
				return serviceerror.NewInvalidArgument("the worker is dead")
			}
		}
		return invoke(ctx, method, req, reply, conn, opts...)
	}
}

func TestAttemptAfterAKilledOneVoidsItsText(t *testing.T) {
	t.Parallel()
	const text = "one two three four five six"
	for name, patch := range map[string]string{"in one stage": `{}`, "across stages": `{"retry":{"max_retries":0}}`} {
		t.Run(name, func(t *testing.T) {
			var live display
			s := setup{policy: patch, rpc: muteFirstAttempt(), options: llmretry.Options{Sink: live.write}}
			r := newRig(t, llmtest.NewProvider(llmtest.Step{Text: text, Stall: true}, llmtest.Answer(text)), s)
			_, err := r.Start(r.ctx, workflows.ChatWorkflow, hello, starter.CallOptions{ID: r.id, Fields: map[string]any{"stream": true}})
			require.NoError(t, err)
			r.eventually("the first request", func() bool { return r.requests() == 1 })
			go r.worker.Stop() // it polls no more, and keeps its request open
			r.startWorker(s)
			require.NoError(t, r.Wait(r.ctx, r.id, nil, nil))
			assert.Equal(t, "one two three <void 2>"+text+"<done 2>", live.String())
		})
	}
}
