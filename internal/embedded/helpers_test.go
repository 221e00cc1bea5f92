package embedded

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
)

const (
	testQueue = "test"
	// testTimeout bounds a test that would otherwise hang. It asserts no speed.
	testTimeout = 90 * time.Second
)

func testContext(tb testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(tb.Context(), testTimeout)
	tb.Cleanup(cancel)
	return ctx
}

func start(tb testing.TB, opts Options) *Server {
	tb.Helper()
	server, err := Start(testContext(tb), opts)
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, server.Close()) })
	return server
}

func join(tb testing.TB, dir string, opts Options) *Shared {
	tb.Helper()
	shared, err := Join(testContext(tb), dir, opts)
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, shared.Close()) })
	return shared
}

func startRelay(tb testing.TB, shared *Shared, port int) *Relay {
	tb.Helper()
	relay, err := shared.StartRelay(port, false)
	require.NoError(tb, err)
	tb.Cleanup(relay.Close)
	return relay
}

func connect(tb testing.TB, opts client.Options) client.Client {
	tb.Helper()
	opts.Logger = log.NewStructuredLogger(Options{}.logger())
	c, err := client.DialContext(testContext(tb), opts)
	require.NoError(tb, err)
	tb.Cleanup(c.Close)
	return c
}

// sleepWorkflow is a workflow that sleeps and returns how long that really took.
func sleepWorkflow(ctx workflow.Context, d time.Duration) (time.Duration, error) {
	began := workflow.Now(ctx)
	err := workflow.Sleep(ctx, d)
	return workflow.Now(ctx).Sub(began), err
}

func startWorker(tb testing.TB, c client.Client, register ...func(worker.Registry)) worker.Worker {
	tb.Helper()
	w := worker.New(c, testQueue, worker.Options{})
	w.RegisterWorkflow(sleepWorkflow)
	for _, add := range register {
		add(w)
	}
	require.NoError(tb, w.Start())
	tb.Cleanup(w.Stop)
	return w
}

func startSleep(tb testing.TB, c client.Client, id string, d time.Duration) client.WorkflowRun {
	tb.Helper()
	run, err := c.ExecuteWorkflow(testContext(tb), client.StartWorkflowOptions{ID: id, TaskQueue: testQueue}, sleepWorkflow, d)
	require.NoError(tb, err)
	return run
}

func requireStored(tb testing.TB, c client.Client, id string) {
	tb.Helper()
	_, err := c.DescribeWorkflowExecution(testContext(tb), id, "")
	require.NoError(tb, err)
}

func eventually(tb testing.TB, what string, condition func() bool) {
	tb.Helper()
	require.Eventually(tb, condition, testTimeout, 10*time.Millisecond, what)
}
