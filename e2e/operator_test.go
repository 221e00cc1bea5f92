package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/grpc"

	"github.com/llmretry/llmretry"
	"github.com/llmretry/llmretry/activities"
	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/starter"
	"github.com/llmretry/llmretry/workflows"
)

// These tests are about what an operator is told, and whether an action does what it says.

func TestRetryNowReachesACallThatQueuesInAWorker(t *testing.T) {
	r := newRig(t, llmtest.NewProvider(ok), fanOutSetup("", activities.Limit{RequestsPerMinute: 1}))
	run := r.execute(Batch, 2)
	var queued []starter.Call
	r.eventually("a call to queue", func() bool { queued = r.openCalls(starter.Queued); return len(queued) == 1 })
	assert.Equal(t, classify.RateLimit, queued[0].Cause.Code)
	assert.Contains(t, queued[0].Cause.Message, "pacing.limits")

	require.NoError(t, r.RetryNow(r.ctx, queued[0]))
	require.NoError(t, run.Get(r.ctx, nil))
	requests := r.provider.Requests()
	require.Len(t, requests, 2)
	assert.Less(t, requests[1].Time.Sub(requests[0].Time), time.Minute, "it did not wait its turn")
	r.replays("probe-from-queue", Batch)
}

func TestTheQueuesOfAllWorkersFollowAnAnsweredProbe(t *testing.T) {
	provider, recovered := switchable(throttled.RetryAfter(10 * time.Minute))
	r := newRig(t, provider, setup{})
	r.startWorker(setup{})
	var queued []starter.Call
	// Each worker's gate believes the wait after its second refusal, and queues the calls after that.
	for n := 0; len(queued) < 40; n++ {
		id := fmt.Sprint(r.id, "-", n)
		_, err := r.Start(r.ctx, workflows.ChatWorkflow, hello, starter.CallOptions{ID: id})
		require.NoError(t, err)
		r.eventually("the call to wait under its limit", func() bool {
			calls, _ := r.List(r.ctx, starter.Filter{WorkflowID: id, Code: classify.RateLimit})
			waits := len(calls) == 1 && !calls[0].Until.IsZero()
			if waits && calls[0].State == starter.Queued {
				queued = append(queued, calls[0])
			}
			return waits
		})
	}
	recovered.Store(true)
	require.NoError(t, r.RetryNow(r.ctx, queued[0]))
	for _, call := range queued {
		require.NoError(t, r.Wait(r.ctx, call.WorkflowID, nil, nil))
	}
}

func TestParkedCallsNameTheirLimit(t *testing.T) {
	r := newRig(t, llmtest.NewProvider(ok), fanOutSetup("", activities.Limit{RequestsPerMinute: 6}))
	r.execute(Batch, 60)
	r.eventually("nearly all to be listed under the limit", func() bool {
		calls, _ := r.List(r.ctx, starter.Filter{WorkflowID: r.id, Code: classify.RateLimit, Provider: "default"})
		return len(calls) >= 50
	})
	require.NoError(t, r.temporal.TerminateWorkflow(r.ctx, r.id, "", ""))
}

func TestHeldCallNamesTheTargetAtFaultAndWhereItResumes(t *testing.T) {
	own, backup := policy.Target{Provider: "default", Model: "m"}, policy.Target{Provider: "default", Model: "backup"}
	badKey := llmtest.Fail(401, "Incorrect API key provided")
	t.Parallel()
	for code, atFault := range map[classify.Code]policy.Target{classify.Quota: own, classify.Auth: backup} {
		t.Run(string(code), func(t *testing.T) {
			r := newRig(t, llmtest.NewProvider(noCredit, badKey, ok), setup{policy: fmt.Sprintf(`{"failover":[{"model":"backup"}],"hold":{"codes":[%q]}}`, string(code))})
			r.startChat()
			call := r.await(starter.Held, "hold")
			assert.Equal(t, code, call.Cause.Code)
			assert.Equal(t, atFault, call.Target)

			require.NoError(t, r.Resume(r.ctx, call, policy.Target{}))
			result, err := r.chat()
			require.NoError(t, err)
			assert.Equal(t, call.ResumesOn, result.Target)
		})
	}
}

func GoesOn(ctx workflow.Context) error {
	for range 3 {
		_, _ = workflows.Chat(ctx, hello)
	}
	return workflow.Sleep(ctx, time.Hour)
}

func TestFailuresAreFoundInOpenAndClosedWorkflows(t *testing.T) {
	r := newRig(t, llmtest.NewProvider(noCredit), setup{register: registering(GoesOn)})
	since := time.Now().Add(-time.Second)
	r.execute(GoesOn)
	_, err := r.Chat(r.ctx, hello, starter.CallOptions{ID: r.id + "-closed"})
	require.Error(t, err)

	r.eventually("both to be listed", func() bool {
		failures, _ := r.Failures(r.ctx, since)
		return r.requests() == 4 && len(slices.DeleteFunc(failures, func(f starter.Failure) bool {
			return !strings.HasPrefix(f.WorkflowID, r.id) || f.Cause.Code != classify.Quota
		})) == 2
	})
	assert.Equal(t, 1, strings.Count(string(r.historyBytes()), "llmretry.failure"), "a repeated cause costs no more events")
	r.replays("failure-memo", GoesOn)
}

func ReturnsItsDetails(ctx workflow.Context) (string, error) {
	_, err := workflows.Chat(ctx, hello)
	return workflow.GetCurrentDetails(ctx), err
}

func TestLogHasTheWaitsAsTheyWere(t *testing.T) {
	wait := throttled.RetryAfter(10 * time.Minute)
	r := newRig(t, llmtest.NewProvider(wait, wait, ok), setup{policy: `{"retry":{"max_retries":1}}`, register: registering(ReturnsItsDetails)})
	run := r.execute(ReturnsItsDetails)
	require.NoError(t, r.RetryNow(r.ctx, r.await(starter.Waiting, "retry 1 of 1")))
	require.NoError(t, r.RetryNow(r.ctx, r.await(starter.Waiting, "fallback retry 1 of 3")))
	var details string
	require.NoError(t, run.Get(r.ctx, &details))
	const ended = `RATE_LIMIT.* → wait [\d.]+m?s \(.*stated wait, ended by an operator\)\n`
	assert.Regexp(t, `first attempt: `+ended+`.* retry 1: `+ended+`.* fallback retry 1: OK`, details)
}

func TestCanceledRequestStaysInTheLog(t *testing.T) {
	r := newRig(t, llmtest.NewProvider(broken, llmtest.Step{Stall: true}), setup{policy: `{"retry":{"mode":"any"}}`, options: llmretry.Options{StopTimeout: time.Second}})
	r.startChat()
	r.eventually("the second request", func() bool { return r.requests() == 2 })
	require.NoError(t, r.Cancel(r.ctx, r.await(starter.Running, "retry 1 of 5")))
	_, err := r.chat()
	assert.Equal(t, "retry1:SERVER retry2:ABORTED", story(requireFailure(t, err, classify.Aborted, policy.Canceled).Attempts))
	r.worker.Stop()
	assert.NotContains(t, r.logs.String(), "TRANSPORT")
}

// The client is held up before one of its requests until the call's own turn has come.
func TestRetryNowThatRacesACallsTurnSendsOneRequest(t *testing.T) {
	t.Parallel()
	for _, method := range []string{"PauseActivity", "RespondActivityTaskCompletedById"} {
		t.Run(method, func(t *testing.T) {
			s := fanOutSetup("", activities.Limit{RequestsPerMinute: 10})
			s.rpc = func(ctx context.Context, name string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
				if strings.HasSuffix(name, "/"+method) {
					time.Sleep(5 * time.Second)
				}
				return invoke(ctx, name, req, reply, conn, opts...)
			}
			r := newRig(t, llmtest.NewProvider(llmtest.Step{Text: "fine", Delay: 3 * time.Second}), s)
			run := r.execute(Batch, 2)
			var queued []starter.Call
			r.eventually("a call to queue", func() bool { queued = r.openCalls(starter.Queued); return len(queued) == 1 || r.requests() == 2 })
			r.Steer(r.ctx, starter.RetryNow, queued, starter.SteerOptions{})
			require.NoError(t, run.Get(r.ctx, nil))
			assert.Equal(t, 2, r.requests())
		})
	}
}

func TestRetryNowReachesACallThatIsParkedInAnOutage(t *testing.T) {
	s := fanOutSetup(`{"retry":{"max_retries":0},"fallback":{"max_retries":1,"initial_delay":"1h"},"outage":{"timeout":"9h"}}`)
	s.options.Pacing.Disabled = true
	r := newRig(t, llmtest.NewProvider(overloaded), s)
	r.execute(Batch, 2)
	for _, stage := range []policy.Stage{policy.FallbackStage, policy.OutageStage} {
		var calls []starter.Call
		r.eventually("both to wait", func() bool {
			calls = r.openCalls(starter.Waiting)
			return len(calls) == 2 && calls[0].Stage == stage && calls[1].Stage == stage
		})
		for _, result := range r.Steer(r.ctx, starter.RetryNow, calls, starter.SteerOptions{}) {
			require.NoError(t, result.Err)
		}
	}
	r.eventually("both to ask", func() bool { return r.requests() == 6 })
	require.NoError(t, r.temporal.TerminateWorkflow(r.ctx, r.id, "", ""))
}
