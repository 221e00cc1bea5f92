package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/llmretry/llmretry"
	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/starter"
	"github.com/llmretry/llmretry/workflows"
)

const (
	queuedBody    = `{"id":"resp_1","background":true,"status":"queued","output":[]}`
	completedBody = `{"id":"resp_1","status":"completed","output":[{"type":"message","content":[{"type":"output_text","text":"at last"}]}]}`
)

var (
	inBackground = json.RawMessage(`{"model":"m","input":"hi","background":true}`)
	queued       = llmtest.Step{Body: queuedBody}
	working      = llmtest.Step{Body: `{"id":"resp_1","status":"in_progress","output":[{"type":"web_search_call"}]}`}
	completed    = llmtest.Step{Body: completedBody}
)

func (r *rig) startInBackground(fields map[string]any) {
	r.t.Helper()
	_, err := r.Start(r.ctx, workflows.ResponsesWorkflow, inBackground, starter.CallOptions{ID: r.id, Fields: fields})
	require.NoError(r.t, err)
}

// routes abbreviates the requests so far, as in "buy poll cancel".
func (r *rig) routes() string {
	var uris []string
	for _, request := range r.provider.Requests() {
		uris = append(uris, request.URI)
	}
	return strings.NewReplacer("/v1/responses/resp_1/cancel", "cancel", "/v1/responses/resp_1", "poll", "/v1/responses", "buy").Replace(strings.Join(uris, " "))
}

func TestBackgroundResponseIsPolledToItsEnd(t *testing.T) {
	t.Parallel()
	unknown := llmtest.Fail(404, "Response with id 'resp_1' not found.")
	for name, tc := range map[string]struct {
		script        []llmtest.Step
		routes, story string
	}{
		"it completes": {steps(queued, working, completed), "buy poll poll", "retry1:OK"},
		"polls fail, and spend no retry": {
			steps(queued, overloaded, llmtest.Step{Cut: true}, throttled, unknown, completed), "buy poll poll poll poll poll", "retry1:OK",
		},
		"it fails, and is bought again": {
			steps(queued, llmtest.Step{Body: `{"status":"failed","error":{"code":"server_error","message":"No"}}`}, queued, completed),
			"buy poll buy poll", "retry1:SERVER retry2:OK",
		},
		"it runs out of tokens": {
			steps(queued, llmtest.Step{Body: `{"status":"incomplete","incomplete_details":{"reason":"max_output_tokens"},"output":[]}`}),
			"buy poll", "retry1:OUTPUT_LIMIT",
		},
		"it expires":            {steps(queued, llmtest.Step{Body: `{"status":"expired","output":[]}`}, queued, completed), "buy poll buy poll", "retry1:EMPTY_RESPONSE retry2:OK"},
		"its polls are refused": {steps(queued, badKey), "buy poll poll poll poll poll cancel", "retry1:AUTH"},
		"it cannot be polled":   {steps(queued, unknown), "buy poll poll poll poll poll", "retry1:NOT_FOUND"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, llmtest.NewProvider(tc.script...), setup{policy: `{"retry":{"max_retries":1}}`})
			result, err := r.Responses(r.ctx, inBackground, starter.CallOptions{ID: r.id})
			if failure, failed := workflows.AsError(err); failed {
				assert.Equal(t, tc.story, story(failure.Attempts))
			} else {
				require.NoError(t, err)
				assert.Equal(t, "at last", result.Text())
				assert.Equal(t, tc.story, story(result.Attempts))
			}
			assert.Equal(t, tc.routes, r.routes())
			r.replays(map[string]string{"it fails, and is bought again": "background"}[name])
		})
	}
}

func TestHeldCallGoesOnPollingItsResponse(t *testing.T) {
	script := append(append(steps(queued), slices.Repeat(steps(badKey), 5)...), completed)
	r := newRig(t, llmtest.NewProvider(script...), setup{policy: `{"hold":{"codes":["AUTH"]}}`})
	r.startInBackground(nil)
	require.NoError(t, r.Resume(r.ctx, r.await(starter.Held, "hold"), policy.Target{}))
	require.NoError(t, r.Wait(r.ctx, r.id, nil, nil))
	assert.Equal(t, "buy"+strings.Repeat(" poll", 6), r.routes())
	r.replays("")
}

func TestCancelDoesNotWaitForADeadWorkersResponse(t *testing.T) {
	r := newRig(t, llmtest.NewProvider(llmtest.Step{Stall: true}), setup{rpc: muteFirstAttempt()})
	r.startInBackground(nil)
	r.eventually("a request", func() bool { return r.requests() == 1 })
	require.NoError(t, r.Cancel(r.ctx, r.await(starter.Running, "first attempt")))
	require.ErrorIs(t, r.Wait(r.ctx, r.id, nil, nil), classify.Aborted)
}

func TestSuccessorPollsTheSameResponse(t *testing.T) {
	r := newRig(t, llmtest.NewProvider(queued, llmtest.Step{Stall: true}, llmtest.Step{Stall: true}, completed), setup{
		policy: `{"retry":{"max_retries":0},"fallback":{"enabled":false}}`, rpc: muteFirstAttempt(),
	})
	r.startInBackground(nil)
	r.eventually("a poll after the crash", func() bool { return r.requests() == 3 })
	assert.Empty(t, r.await(starter.Running, "first attempt").Attempts)
	r.worker.Stop() // which does not wait for the response

	r.startWorker(setup{})
	var result workflows.ResponsesResult
	require.NoError(t, r.Wait(r.ctx, r.id, &result, nil))
	assert.Equal(t, "retry1:OK", story(result.Attempts))
	assert.Equal(t, "buy poll poll poll", r.routes())
}

func TestEndingTheCallCancelsItsResponse(t *testing.T) {
	t.Parallel()
	slowlyQueued := llmtest.Step{Body: queuedBody, Delay: 4 * time.Second}
	cancelWorkflow := func(r *rig) error { return r.temporal.CancelWorkflow(r.ctx, r.id, "") }
	cancelCall := func(r *rig) error { return r.Cancel(r.ctx, r.await(starter.Running, "first attempt")) }
	for name, tc := range map[string]struct {
		first    llmtest.Step
		requests int
		policy   string
		end      func(*rig) error
		code     classify.Code
	}{
		"the workflow is cancelled":   {first: queued, requests: 2, end: cancelWorkflow, code: classify.Aborted},
		"the call is cancelled":       {first: queued, requests: 2, end: cancelCall, code: classify.Aborted},
		"before the id has come":      {first: slowlyQueued, requests: 1, end: cancelWorkflow, code: classify.Aborted},
		"an operator, before the id":  {first: slowlyQueued, requests: 1, end: cancelCall, code: classify.Aborted},
		"the deadline, before the id": {first: slowlyQueued, policy: `{"timeouts":{"call":"3s"}}`, end: func(*rig) error { return nil }, code: classify.Timeout},
		"the call meets its deadline": {first: queued, policy: `{"timeouts":{"call":"4s"}}`, end: func(*rig) error { return nil }, code: classify.Timeout},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, llmtest.NewProvider(tc.first, queued), setup{policy: tc.policy})
			r.startInBackground(nil)
			r.eventually("requests", func() bool { return r.requests() >= tc.requests })
			require.NoError(t, tc.end(r))
			require.ErrorIs(t, r.Wait(r.ctx, r.id, nil, nil), tc.code)
			assert.Regexp(t, `^buy( poll)* cancel( poll)*$`, r.routes())
			r.replays("")
		})
	}
}

func TestBackgroundStreamReachesTheSink(t *testing.T) {
	t.Parallel()
	const (
		created = `data: {"type":"response.created","response":` + queuedBody + "}\n\n"
		begun   = created + `data: {"type":"response.output_text.delta","delta":"at "}` + "\n\n"
		whole   = begun + `data: {"type":"response.output_text.delta","delta":"last"}` + "\n\n" + `data: {"type":"response.completed","response":` + completedBody + "}\n\n"
	)
	for name, tc := range map[string]struct{ stream, routes, shown string }{
		"whole": {whole, "buy poll?stream=true", "at last<done 1>"},
		"cut":   {begun, "buy poll?stream=true poll", "at <void 1>at last<done 1>"},
	} {
		t.Run(name, func(t *testing.T) {
			var live display
			r := newRig(t, llmtest.NewProvider(llmtest.Step{Body: begun}, llmtest.Step{Body: tc.stream}, completed),
				setup{options: llmretry.Options{Sink: live.write}})
			r.startInBackground(map[string]any{"stream": true})
			require.NoError(t, r.Wait(r.ctx, r.id, nil, nil))
			assert.Equal(t, tc.routes, r.routes())
			assert.Equal(t, tc.shown, live.String())
		})
	}
}
