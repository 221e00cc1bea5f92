package soak

import (
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/client"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

func second(n int) time.Time { return time.Unix(1e9+int64(n), 0) }

// validRecord passes every check. Its one call is rate-limited for 5 s, then answered on a worker that is
// killed before it reports, and then answered on a worker that is stopping.
func validRecord(t *testing.T) *record {
	file, err := os.Open("../../workflows/testdata/fallback.json")
	require.NoError(t, err)
	defer file.Close()
	run, err := client.HistoryFromJSON(file, client.HistoryJSONOptions{})
	require.NoError(t, err)

	return &record{
		calls: []*call{{
			id: callID{workflow: "call"}, span: span{second(0), second(22)}, policy: policy.Default(), heartbeat: 10 * time.Second,
			attempts: []policy.Attempt{{RequestID: "refused", Code: classify.RateLimit}, {Code: classify.Timeout}, {RequestID: "kept"}},
			exchanges: []*exchange{
				{id: "refused", worker: "surviving", start: second(0), end: second(1), failure: &failure{code: classify.RateLimit, wait: 5 * time.Second}},
				{id: "lost", worker: "killed", start: second(6), end: second(7)},
				{id: "kept", worker: "stopped", start: second(18), end: second(21)},
			},
		}},
		workflows:  map[string]*workflowLog{"call": {job: job{id: "call", mustComplete: true}, result: "completed", output: `"Answer 0 of call to 5 bytes."`}},
		runs:       map[string][]*history.History{"call": {run}},
		workers:    map[string]*process{"surviving": {}, "killed": {killed: second(8)}, "stopped": {stopping: second(19)}},
		texts:      map[string]string{"log": "Incorrect API key provided: [redacted]"},
		finalUsage: map[string]usage{"surviving": {}},
	}
}

func TestEachCheckCanFail(t *testing.T) {
	t.Parallel()
	retryEarly := func(c *call) { c.exchanges[1].start = second(5) }
	refuseFirst := func(c *call, n int) {
		c.policy.Outage.Timeout = new(policy.Duration(time.Hour))
		c.exchanges = append(slices.Repeat([]*exchange{{id: "outage", worker: "surviving", start: second(0), end: second(0), failure: overloaded}}, n), c.exchanges...)
	}
	slowBehindFanOut := func(r *record, c *call, drained time.Time) {
		r.workflows["call"].job.workflowType, c.exchanges[2].start = wrappedWorkflow, second(29)
		r.workflows["fan-out-0"] = &workflowLog{job: job{id: "fan-out-0"}, result: "SERVER"}
		r.calls = append(r.calls, &call{id: callID{workflow: "fan-out-0"}, exchanges: []*exchange{{worker: "surviving", start: drained}}})
	}
	caught := map[string]bool{}
	for _, tc := range []struct {
		name   string
		mutate func(r *record, c *call)
		// breaks is the only invariant that the change violates, if any.
		breaks string
	}{
		{"nothing", func(*record, *call) {}, ""},
		{"a call left open", func(r *record, _ *call) { r.workflows["call"].result = "" }, "every call ends"},
		{"a call that gave up", func(r *record, _ *call) { r.workflows["call"].result = "SERVER" }, "no call is lost to a failure that passes"},
		{"another call's answer", func(r *record, _ *call) { r.workflows["call"].output = `"Answer 1 of call to 5 bytes."` }, "a caller gets its own answer, whole"},
		{"a prompt that was cut", func(r *record, _ *call) { r.workflows["call"].job.promptBytes = 1 }, "a caller gets its own answer, whole"},
		{"an outage waited out", func(_ *record, c *call) { refuseFirst(c, 12) }, ""},
		{"an outage met with no backoff", func(_ *record, c *call) { refuseFirst(c, 40) }, "a call stays within its budget"},
		{"a request too many", func(_ *record, c *call) {
			c.policy.Retry.MaxRetries, c.policy.Fallback.Enabled = 1, false
		}, "a call stays within its budget"},
		{"a target that the policy lacks", func(_ *record, c *call) { c.exchanges[2].target = "other" }, "a call stays within its budget"},
		{"a missed deadline", func(_ *record, c *call) { c.policy.Timeouts.Call = policy.Duration(time.Second) }, "a call stays within its budget"},
		{"an early retry", func(_ *record, c *call) { retryEarly(c) }, "a stated wait is respected"},
		{"an early retry that an operator asked for", func(_ *record, c *call) {
			retryEarly(c)
			c.commands = []command{{span{second(3), second(4)}, wire.RetryNow, 1}}
		}, ""},
		{"an early retry before the operator asked", func(_ *record, c *call) {
			retryEarly(c)
			c.commands = []command{{span{second(9), second(10)}, wire.RetryNow, 1}}
		}, "a stated wait is respected"},
		{"an early retry after a recorded refusal's worker died", func(r *record, c *call) {
			retryEarly(c)
			r.workers["surviving"].killed = second(2)
		}, "a stated wait is respected"},
		{"a wrong code", func(_ *record, c *call) { c.attempts[0].Code = classify.Server }, "a failure is classified correctly"},
		{"a permanent failure retried", func(_ *record, c *call) {
			c.exchanges[0].failure.code, c.attempts[0].Code = classify.Auth, classify.Auth
		}, "a failure is classified correctly"},
		{"a recorded answer requested again", func(_ *record, c *call) { c.attempts[1] = policy.Attempt{RequestID: "lost"} }, "an answer is paid for once"},
		{"an answer lost by a live worker", func(_ *record, c *call) { c.exchanges[1].worker = "surviving" }, "an answer is paid for once"},
		{"an answer lost in a short outage", func(r *record, c *call) {
			c.exchanges[1].worker, r.outages = "surviving", []span{{second(6), second(8)}}
		}, "an answer is paid for once"},
		{"an answer lost in an outage that its heartbeat timeout covers", func(r *record, c *call) {
			c.exchanges[1].worker, r.outages, c.heartbeat = "surviving", []span{{second(6), second(17)}}, time.Minute
		}, "an answer is paid for once"},
		{"an answer lost by a stalled worker", func(r *record, c *call) {
			c.exchanges[1].worker, r.workers["surviving"].stalls = "surviving", []span{{second(6), second(17)}}
		}, ""},
		{"an answer lost after a stall", func(r *record, c *call) {
			c.exchanges[1].worker, r.workers["surviving"].stalls = "surviving", []span{{second(2), second(5)}}
		}, "an answer is paid for once"},
		{"another body", func(_ *record, c *call) { c.exchanges[2].body[0]++ }, "a retry sends the same bytes"},
		{"a slow takeover", func(_ *record, c *call) { c.exchanges[2].start = second(29) }, "a killed worker's calls recover"},
		{"a slow takeover behind a fan-out", func(r *record, c *call) { slowBehindFanOut(r, c, second(28)) }, ""},
		{"a slow takeover after a fan-out", func(r *record, c *call) { slowBehindFanOut(r, c, second(17)) }, "a killed worker's calls recover"},
		{"a stop that hangs up", func(_ *record, c *call) { c.exchanges[2].disconnected = true }, "a graceful stop lets requests finish"},
		{"a stop that does not report", func(_ *record, c *call) { c.attempts = c.attempts[:2] }, "a graceful stop lets requests finish"},
		{"another activity in history", func(r *record, _ *call) {
			for _, event := range r.runs["call"][0].GetEvents() {
				if scheduled := event.GetActivityTaskScheduledEventAttributes(); scheduled != nil {
					scheduled.ActivityType.Name = "other"
				}
			}
		}, "every history replays"},
		{"a key in base64", func(r *record, _ *call) { r.texts["log"] += keySpellings[2] }, "no key is written anywhere"},
		{"goroutines left", func(r *record, _ *call) { r.finalUsage["surviving"] = usage{Goroutines: 20} }, "memory and goroutines return to their baseline"},
		{"memory left", func(r *record, _ *call) { r.finalUsage["surviving"] = usage{HeapBytes: 6 << 20} }, "memory and goroutines return to their baseline"},
		{"a race", func(r *record, _ *call) { r.texts["log"] += "WARNING: DATA RACE" }, "no worker races or panics"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			r := validRecord(t)
			tc.mutate(r, r.calls[0])
			for name, check := range invariants {
				violations := check(r)
				assert.Equal(t, name == tc.breaks, len(violations) > 0, "%s: %v", name, violations)
			}
		})
		caught[tc.breaks] = true
	}
	assert.Subset(t, slices.Collect(maps.Keys(caught)), slices.Collect(maps.Keys(invariants)))
}
