package soak

import (
	"context"
	"encoding/json"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	sdk "go.temporal.io/sdk/worker"
	"google.golang.org/grpc"

	"github.com/llmretry/llmretry"
	"github.com/llmretry/llmretry/activities"
	"github.com/llmretry/llmretry/internal/embedded"
	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/starter"
)

// The attempt log must be saved before a retry is sent, or a crash would leave the attempt uncounted. A
// kill in the soak is unlikely to hit that moment, so it has a test of its own.
func TestTheLogIsSavedBeforeARetryHoweverSlowTheServer(t *testing.T) {
	t.Parallel()
	var saved atomic.Bool
	slowly := func(ctx context.Context, method string, in, out any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		if !strings.HasSuffix(method, "RecordActivityTaskHeartbeat") {
			return invoke(ctx, method, in, out, conn, opts...)
		}
		time.Sleep(100 * time.Millisecond)
		err := invoke(ctx, method, in, out, conn, opts...)
		saved.Store(err == nil)
		return err
	}
	provider := llmtest.NewProviderFunc(func(r llmtest.Request) llmtest.Step {
		if r.Number == 1 {
			return llmtest.Fail(429, "Slow down").RetryAfter(time.Millisecond)
		}
		assert.True(t, saved.Load(), "the retry was sent before the log was saved")
		return llmtest.Answer("ok")
	})
	defer provider.Close()

	server, err := embedded.Start(t.Context(), embedded.Options{})
	require.NoError(t, err)
	defer server.Close()
	c := dial(t, client.Options{
		HostPort: server.Addr(), ConnectionOptions: client.ConnectionOptions{DialOptions: []grpc.DialOption{grpc.WithChainUnaryInterceptor(slowly)}},
	})
	plugin, err := llmretry.New(llmretry.Options{Providers: []activities.Provider{provider.Named("default")}})
	require.NoError(t, err)
	w := sdk.New(c, starter.DefaultTaskQueue, sdk.Options{Plugins: []sdk.Plugin{plugin}})
	require.NoError(t, w.Start())
	defer w.Stop()

	result, err := starter.New(c, starter.Options{}).Chat(t.Context(), json.RawMessage(`{"model":"m"}`), starter.CallOptions{})
	require.NoError(t, err)
	assert.Len(t, result.Attempts, 2)
}
