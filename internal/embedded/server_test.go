package embedded

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"go.temporal.io/server/common/log/tag"
)

// failOnce is an activity that asks for an hour's wait after its first execution.
func failOnce(ctx context.Context) error {
	if activity.GetInfo(ctx).Attempt > 1 {
		return nil
	}
	return temporal.NewApplicationErrorWithOptions("busy", "BUSY", temporal.ApplicationErrorOptions{NextRetryDelay: time.Hour})
}

func callFailOnce(ctx workflow.Context) error {
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{ActivityID: "call", StartToCloseTimeout: time.Minute})
	return workflow.ExecuteActivity(ctx, failOnce).Get(ctx, nil)
}

func TestServerFeatures(t *testing.T) {
	ctx := testContext(t)
	c := connect(t, start(t, Options{}).clientOptions())
	api := c.WorkflowService()
	startWorker(t, c, func(r worker.Registry) {
		r.RegisterWorkflow(callFailOnce)
		r.RegisterActivity(failOnce)
	})

	t.Run("the namespace keeps workflows for 30 days", func(t *testing.T) {
		ns, err := api.DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: "default"})
		require.NoError(t, err)
		assert.Equal(t, 30*24*time.Hour, ns.GetConfig().GetWorkflowExecutionRetentionTtl().AsDuration())
	})

	t.Run("pause and unpause cut a retry's wait short", func(t *testing.T) {
		run, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{TaskQueue: testQueue, EnableEagerStart: true}, callFailOnce)
		require.NoError(t, err)
		eventually(t, "the first execution fails", func() bool {
			state, err := c.DescribeWorkflowExecution(ctx, run.GetID(), "")
			return err == nil && len(state.GetPendingActivities()) == 1 && state.GetPendingActivities()[0].GetAttempt() == 2
		})
		execution := &common.WorkflowExecution{WorkflowId: run.GetID()}
		_, err = api.PauseActivity(ctx, &workflowservice.PauseActivityRequest{
			Namespace: namespace, Execution: execution, Activity: &workflowservice.PauseActivityRequest_Id{Id: "call"},
		})
		require.NoError(t, err)
		_, err = api.UnpauseActivity(ctx, &workflowservice.UnpauseActivityRequest{
			Namespace: namespace, Execution: execution, Activity: &workflowservice.UnpauseActivityRequest_Id{Id: "call"},
		})
		require.NoError(t, err)
		require.NoError(t, run.Get(ctx, nil))
	})

	t.Run("a workflow can be deleted", func(t *testing.T) {
		startSleep(t, c, "doomed", time.Hour)
		_, err := api.DeleteWorkflowExecution(ctx, &workflowservice.DeleteWorkflowExecutionRequest{
			Namespace: namespace, WorkflowExecution: &common.WorkflowExecution{WorkflowId: "doomed"},
		})
		require.NoError(t, err)
		eventually(t, "the workflow is gone", func() bool {
			_, err := c.DescribeWorkflowExecution(ctx, "doomed", "")
			return isNotFound(err)
		})
	})

	t.Run("no short timer is lost or early", func(t *testing.T) {
		runs := map[time.Duration]client.WorkflowRun{}
		for d := time.Millisecond; d <= 40*time.Millisecond; d += time.Millisecond {
			runs[d] = startSleep(t, c, d.String(), d)
		}
		for d, run := range runs {
			var slept time.Duration
			require.NoError(t, run.Get(ctx, &slept))
			assert.GreaterOrEqual(t, slept, d)
		}
	})
}

func isNotFound(err error) bool {
	_, ok := errors.AsType[*serviceerror.NotFound](err)
	return ok
}

func TestServersInMemoryShareNothing(t *testing.T) {
	startSleep(t, connect(t, start(t, Options{}).clientOptions()), "first", time.Hour)

	_, err := connect(t, start(t, Options{}).clientOptions()).DescribeWorkflowExecution(testContext(t), "first", "")
	assert.True(t, isNotFound(err), "got %v", err)
}

func TestClosedFileCanBeMoved(t *testing.T) {
	const oddName = "my data?mode=memory#1 %41 数据.db"
	file := filepath.Join(t.TempDir(), oddName)
	first := start(t, Options{File: file})
	startSleep(t, connect(t, first.clientOptions()), "kept", time.Millisecond)

	_, err := Start(testContext(t), Options{File: file})
	require.ErrorIs(t, err, errInUse)
	require.NoError(t, first.Close())
	assert.NoFileExists(t, file+"-wal")
	assert.NoFileExists(t, file+"-shm")

	moved := filepath.Join(t.TempDir(), "moved.db")
	require.NoError(t, os.Rename(file, moved))
	c := connect(t, start(t, Options{File: moved}).clientOptions())
	startWorker(t, c)
	require.NoError(t, c.GetWorkflow(testContext(t), "kept", "").Get(testContext(t), nil))

	_, err = connect(t, start(t, Options{File: file}).clientOptions()).DescribeWorkflowExecution(testContext(t), "kept", "")
	assert.True(t, isNotFound(err), "the old path starts afresh, got %v", err)
}

// occupyPort listens on a free port until the test ends.
func occupyPort(t *testing.T) (*net.TCPListener, int) {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.ParseIP(loopback)})
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener, int(listener.Addr().(*net.TCPAddr).AddrPort().Port())
}

func TestStartOnGivenPort(t *testing.T) {
	listener, port := occupyPort(t)
	opts := Options{File: filepath.Join(t.TempDir(), "db"), Port: port}

	_, err := Start(testContext(t), opts)
	require.ErrorContains(t, err, loopbackAddr(port))

	require.NoError(t, listener.Close())
	assert.Equal(t, loopbackAddr(port), start(t, opts).Addr())
}

func TestFatalLogPanicsWithItsCause(t *testing.T) {
	var out bytes.Buffer
	logger := serverLogger{slog.New(slog.NewTextHandler(&out, nil))}

	assert.PanicsWithValue(t, "no listener [address=here]", func() { logger.Fatal("no listener", tag.Address("here")) })
	assert.Contains(t, out.String(), `level=ERROR msg="no listener" address=here`)
}
