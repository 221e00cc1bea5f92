package e2e

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/llmretry/llmretry"
	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/starter"
	"github.com/llmretry/llmretry/workflows"
)

func registering(fns ...any) func(worker.Worker) {
	return func(w worker.Worker) {
		for _, fn := range fns {
			w.RegisterWorkflow(fn)
		}
	}
}

func TestRetryNowInBothStages(t *testing.T) {
	wait := throttled.RetryAfter(10 * time.Minute)
	r := newRig(t, llmtest.NewProvider(wait, wait, ok), setup{policy: `{"retry":{"max_retries":1}}`})
	r.startChat()

	call := r.await(starter.Waiting, "retry 1 of 1")
	assert.Equal(t, classify.RateLimit, call.Cause.Code)
	assert.WithinDuration(t, time.Now().Add(10*time.Minute), call.Until, time.Minute)
	require.NoError(t, r.RetryNow(r.ctx, call))

	call = r.await(starter.Waiting, "fallback retry 1 of 3")
	assert.Equal(t, "rate limit", call.Keyword)
	r.eventually("the list to have it", func() bool {
		listed, err := r.List(r.ctx, starter.Filter{Code: classify.RateLimit})
		if !errors.Is(err, starter.ErrUndecodable) { // Other tests leave calls that need a codec.
			require.NoError(t, err)
		}
		for _, found := range listed {
			if found.WorkflowID == r.id {
				return found.Position() == call.Position()
			}
		}
		return false
	})
	r.eventually("the whole log", func() bool { return len(r.await(starter.Waiting, call.Position()).Attempts) == 2 })
	require.NoError(t, r.RetryNow(r.ctx, call))

	result, err := r.chat()
	require.NoError(t, err)
	assert.Equal(t, "retry1:RATE_LIMIT retry2:RATE_LIMIT fallback1:OK", story(result.Attempts))
	require.ErrorIs(t, r.RetryNow(r.ctx, call), starter.ErrWrongState)
	r.replays("retry-now")
}

func SurvivesCancel(ctx workflow.Context) (string, error) {
	workflow.SetCurrentDetails(ctx, "mine")
	_, err := workflows.Chat(ctx, hello)
	if failure, ok := errors.AsType[*workflows.Error](err); ok && errors.Is(err, classify.Aborted) {
		return story(failure.Attempts) + " " + workflow.GetCurrentDetails(ctx), nil
	}
	return "", err
}

func TestCancelEndsOnlyTheCallAndKeepsItsLog(t *testing.T) {
	r := newRig(t, llmtest.NewProvider(broken, broken.RetryAfter(time.Minute)),
		setup{policy: `{"retry":{"mode":"any"}}`, register: registering(SurvivesCancel)})
	run := r.execute(SurvivesCancel)
	require.NoError(t, r.Cancel(r.ctx, r.await(starter.Waiting, "retry 2 of 5")))
	var got string
	require.NoError(t, run.Get(r.ctx, &got))
	assert.Equal(t, "retry1:SERVER retry2:SERVER mine", got)
	r.replays("", SurvivesCancel)
}

func TestCancellingTheWorkflowClosesTheRequest(t *testing.T) {
	r := newRig(t, llmtest.NewProvider(llmtest.Step{Stall: true}), setup{policy: `{"retry":{"mode":"any"},"fallback":{"keywords":["cancel"]}}`})
	r.startChat()
	r.eventually("a request", func() bool { return r.requests() == 1 })
	require.NoError(t, r.temporal.CancelWorkflow(r.ctx, r.id, ""))
	_, err := r.chat()
	_ = requireFailure(t, err, classify.Aborted, policy.Canceled)

	select {
	case <-r.provider.Requests()[0].Done:
	case <-r.ctx.Done():
		t.Fatal("the request was left open")
	}
	events := r.history("").Events
	assert.Equal(t, enums.EVENT_TYPE_WORKFLOW_EXECUTION_CANCELED, events[len(events)-1].EventType)
	assert.Equal(t, 1, r.requests())
	r.replays("canceled")
}

func TestSlowAnswerOutlastsTheHeartbeatTimeoutAndAStop(t *testing.T) {
	r := newRig(t, llmtest.NewProvider(llmtest.Step{Text: "fine", Delay: 13 * time.Second}), setup{})
	r.startChat()
	r.eventually("a request", func() bool { return r.requests() == 1 })
	r.worker.Stop()

	r.startWorker(setup{})
	result, err := r.chat()
	require.NoError(t, err)
	assert.Equal(t, "retry1:OK", story(result.Attempts))
	assert.Equal(t, 1, r.requests())
}

func TestStopTimeoutIsNoCancellation(t *testing.T) {
	r := newRig(t, llmtest.NewProvider(llmtest.Step{Stall: true}, ok), setup{options: llmretry.Options{StopTimeout: time.Second}})
	r.startChat()
	r.eventually("a request", func() bool { return r.requests() == 1 })
	r.worker.Stop()

	r.startWorker(setup{})
	result, err := r.chat()
	require.NoError(t, err)
	assert.Equal(t, "retry1:TRANSPORT retry2:OK", story(result.Attempts))
}

func TestHeldCallIsStillFoundAfterAReset(t *testing.T) {
	r := newRig(t, llmtest.NewProvider(noCredit, ok), setup{policy: `{"hold":{"codes":["QUOTA"]}}`})
	r.startChat()
	before := r.await(starter.Held, "hold")
	// A signal makes a workflow task, after the hold began, to reset to.
	require.NoError(t, r.temporal.SignalWorkflow(r.ctx, r.id, "", "unrelated", nil))
	var last *history.HistoryEvent
	r.eventually("the task", func() bool {
		events := r.history("").Events
		last = events[len(events)-1]
		return last.EventType == enums.EVENT_TYPE_WORKFLOW_TASK_COMPLETED
	})
	_, err := r.temporal.ResetWorkflowExecution(r.ctx, &workflowservice.ResetWorkflowExecutionRequest{
		Namespace: "default", WorkflowExecution: &common.WorkflowExecution{WorkflowId: r.id}, WorkflowTaskFinishEventId: last.EventId,
	})
	require.NoError(t, err)

	after := r.await(starter.Held, "hold")
	assert.NotEqual(t, before.RunID, after.RunID)
	require.NoError(t, r.Resume(r.ctx, after, policy.Target{}))
	require.NoError(t, r.Wait(r.ctx, r.id, nil, nil))
}

func TestPluginFitsActivityOnlyAndVersionedWorkers(t *testing.T) {
	r := newRig(t, llmtest.NewProvider(), setup{worker: worker.Options{LocalActivityWorkerOnly: true}})
	r.startWorker(setup{worker: worker.Options{DisableWorkflowWorker: true}})
	r.startWorker(setup{worker: worker.Options{DeploymentOptions: worker.DeploymentOptions{
		UseVersioning: true, Version: worker.WorkerDeploymentVersion{DeploymentName: "agents", BuildID: "1"},
	}}})
	_, err := r.chat()
	require.NoError(t, err)
}

func TestAnIDInAnotherScriptDoesNotFailTheList(t *testing.T) {
	r := newRig(t, llmtest.NewProvider(), setup{})
	asAnotherSDK := metadata.AppendToOutgoingContext(r.ctx, wire.RoutingHeader, "any")
	_, err := r.temporal.ExecuteWorkflow(asAnotherSDK, client.StartWorkflowOptions{ID: "订单-1", TaskQueue: "theirs"}, "Theirs")
	require.NoError(t, err)
	calls, err := r.List(r.ctx, starter.Filter{WorkflowID: "订单-1"})
	require.NoError(t, err)
	assert.Empty(t, calls)
}

func TestCancelWithNoWorkerBeatsTheNextAttempt(t *testing.T) {
	t.Parallel()
	for position, patch := range map[string]string{"retry 1 of 5": `{}`, "fallback retry 1 of 3": `{"retry":{"max_retries":0}}`} {
		t.Run(position, func(t *testing.T) {
			r := newRig(t, llmtest.NewProvider(throttled.RetryAfter(6*time.Second), ok), setup{policy: patch})
			r.startChat()
			call := r.await(starter.Waiting, position)
			r.worker.Stop()
			require.NoError(t, r.Cancel(r.ctx, call))
			time.Sleep(time.Until(call.Until) + time.Second)

			r.startWorker(setup{})
			_, err := r.chat()
			assert.Equal(t, "retry1:RATE_LIMIT", story(requireFailure(t, err, classify.Aborted, policy.Canceled).Attempts))
			assert.NotContains(t, string(r.historyBytes()), wire.ActivityID(1, 2))
			assert.Equal(t, 1, r.requests())
			r.replays("")
		})
	}
}

// A client may die after any request, so each action must be safe after its first.
func TestClientThatDiesInAnActionLeavesNothingPaused(t *testing.T) {
	t.Parallel()
	for name, act := range map[string]func(*starter.Client, context.Context, starter.Call) error{
		"retry now": (*starter.Client).RetryNow, "cancel": (*starter.Client).Cancel,
	} {
		t.Run(name, func(t *testing.T) {
			var changes atomic.Int32
			r := newRig(t, llmtest.NewProvider(throttled.RetryAfter(10*time.Minute), ok), setup{
				rpc: func(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
					if regexp.MustCompile(`/(Pause|Unpause|Signal|Update|Reset)`).MatchString(method) && changes.Add(1) > 1 {
						return serviceerror.NewInvalidArgument("the client is dead")
					}
					return invoke(ctx, method, req, reply, conn, opts...)
				},
			})
			r.startChat()
			require.NoError(t, act(r.Client, r.ctx, r.await(starter.Waiting, "retry 1 of 5")))
			if _, err := r.chat(); name == "cancel" {
				_ = requireFailure(t, err, classify.Aborted, policy.Canceled)
			} else {
				require.NoError(t, err)
			}
		})
	}
}

func TestRetryNowEndsOneWaitOnly(t *testing.T) {
	wait := throttled.RetryAfter(10 * time.Minute)
	r := newRig(t, llmtest.NewProvider(wait, wait, wait, ok), setup{policy: `{"retry":{"initial_delay":"1h"}}`})
	r.startChat()
	for retry := 1; retry <= 3; retry++ {
		call := r.await(starter.Waiting, fmt.Sprintf("retry %d of 5", retry))
		assert.WithinDuration(t, time.Now().Add(10*time.Minute), call.Until, 2*time.Minute)
		if retry == 2 { // as an operator would in the Web UI
			_, err := r.temporal.WorkflowService().PauseActivity(r.ctx, &workflowservice.PauseActivityRequest{
				Namespace: "default", Execution: &common.WorkflowExecution{WorkflowId: r.id},
				Activity: &workflowservice.PauseActivityRequest_Id{Id: wire.ActivityID(1, 1)},
			})
			require.NoError(t, err)
		}
		require.NoError(t, r.RetryNow(r.ctx, call))
	}
	result, err := r.chat()
	require.NoError(t, err)
	assert.Len(t, result.Attempts, 4)
}
