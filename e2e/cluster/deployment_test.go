package cluster_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry"
	"github.com/llmretry/llmretry/activities"
	"github.com/llmretry/llmretry/llmtest"
)

// deployment is two builds of a worker, and a provider that notes which of them sends each request.
// Its task queue and its one workflow have its name.
type deployment struct {
	t        *testing.T
	ctx      context.Context
	temporal client.Client
	name     string
	workers  map[string]worker.Worker
	provider *llmtest.Provider
	// The answer of turn deployAt is held back from when paused is closed until resume is called.
	paused chan struct{}
	resume func()
}

func newDeployment(t *testing.T, temporal client.Client, behavior workflow.VersioningBehavior) *deployment {
	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute)
	t.Cleanup(cancel)
	_, name, _ := strings.Cut(t.Name(), "/")
	pause, resumed := make(chan struct{}), make(chan struct{})
	d := &deployment{
		t: t, ctx: ctx, temporal: temporal, name: name, workers: map[string]worker.Worker{},
		paused: pause, resume: sync.OnceFunc(func() { close(resumed) }),
	}
	announce := sync.OnceFunc(func() { close(pause) })
	d.provider = llmtest.NewProviderFunc(func(r llmtest.Request) llmtest.Step {
		switch turn := gjson.GetBytes(r.Body, "messages.#").Int()/2 + 1; turn {
		case turns:
			return llmtest.Answer("Done.")
		case deployAt:
			announce()
			<-resumed
		}
		return llmtest.CallTool("fetch", "{}")
	})
	t.Cleanup(d.provider.Close)
	d.startWorker("1", behavior)
	d.startWorker("2", behavior)
	t.Cleanup(d.resume)
	return d
}

func (d *deployment) startWorker(build string, behavior workflow.VersioningBehavior) {
	plugin := llmretry.MustNew(llmretry.Options{Providers: []activities.Provider{{BaseURL: d.provider.URL, Headers: map[string]string{"X-Build": build}}}})
	w := worker.New(d.temporal, d.name, worker.Options{
		Plugins: []worker.Plugin{plugin}, DeadlockDetectionTimeout: time.Minute,
		DeploymentOptions: worker.DeploymentOptions{
			UseVersioning: true, DefaultVersioningBehavior: behavior, Version: worker.WorkerDeploymentVersion{DeploymentName: d.name, BuildID: build},
		},
	})
	for _, own := range []any{callAgent, upgradingLoop} {
		w.RegisterWorkflowWithOptions(own, workflow.RegisterOptions{VersioningBehavior: workflow.VersioningBehaviorPinned})
	}
	fetch := func(context.Context, struct{}) (string, error) { return strings.Repeat("x", toolBytes), nil }
	w.RegisterActivityWithOptions(fetch, activity.RegisterOptions{Name: "fetch"})
	require.NoError(d.t, w.Start())
	d.t.Cleanup(w.Stop)
	d.workers[build] = w
}

// start runs a workflow on build 1 up to turn deployAt, and makes build 2 the current one.
func (d *deployment) start(workflowType any, args ...any) {
	d.setCurrent("1")
	_, err := d.temporal.ExecuteWorkflow(d.ctx, client.StartWorkflowOptions{ID: d.name, TaskQueue: d.name}, workflowType, args...)
	require.NoError(d.t, err)
	select {
	case <-d.paused:
	case <-d.ctx.Done():
		require.FailNow(d.t, fmt.Sprint("the agent did not reach turn ", deployAt))
	}
	d.setCurrent("2")
}

// setCurrent returns once every partition of the task queue routes to the build.
func (d *deployment) setCurrent(build string) {
	handle := d.temporal.WorkerDeploymentClient().GetHandle(d.name)
	require.EventuallyWithT(d.t, func(t *assert.CollectT) {
		version, err := handle.DescribeVersion(d.ctx, client.WorkerDeploymentDescribeVersionOptions{BuildID: build})
		require.NoError(t, err)
		require.Len(t, version.Info.TaskQueuesInfos, 2, "the build does not yet poll for both workflows and activities")
		_, err = handle.SetCurrentVersion(d.ctx, client.WorkerDeploymentSetCurrentVersionOptions{BuildID: build})
		require.NoError(t, err)
	}, time.Minute, 200*time.Millisecond)
	require.EventuallyWithT(d.t, func(t *assert.CollectT) {
		described, err := d.temporal.WorkflowService().DescribeWorkerDeployment(d.ctx,
			&workflowservice.DescribeWorkerDeploymentRequest{Namespace: client.DefaultNamespace, DeploymentName: d.name})
		require.NoError(t, err)
		assert.Equal(t, enums.ROUTING_CONFIG_UPDATE_STATE_COMPLETED, described.GetWorkerDeploymentInfo().GetRoutingConfigUpdateState())
	}, time.Minute, 200*time.Millisecond)
}

// finish lets the workflow end, and returns the build that sent each turn's one request, as in "1122".
func (d *deployment) finish() (builds string) {
	d.resume()
	require.NoError(d.t, d.temporal.GetWorkflow(d.ctx, d.name, "").Get(d.ctx, nil))
	for _, r := range d.provider.Requests() {
		builds += r.Header.Get("X-Build")
	}
	assert.Len(d.t, builds, turns)
	return builds
}

func (d *deployment) continuedAsNew() bool {
	info := d.describe().GetWorkflowExecutionInfo()
	return info.GetFirstRunId() != info.GetExecution().GetRunId()
}

func (d *deployment) describe() *workflowservice.DescribeWorkflowExecutionResponse {
	described, err := d.temporal.DescribeWorkflowExecution(d.ctx, d.name, "")
	assert.NoError(d.t, err)
	return described
}
