package console_test

import (
	"errors"
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/console"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

// onFakeTime also fails if the poller has not stopped a minute after the last read.
func onFakeTime(t *testing.T, test func(*testing.T, *fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		test(t, newFixture(t, "", console.Options{}))
		time.Sleep(time.Minute)
	})
}

// watch polls as the page does, and returns the last answer.
func (s *fixture) watch(seconds int, query string) (last reply) {
	for range seconds {
		time.Sleep(time.Second)
		last = s.do("GET /api/calls"+query, "")
	}
	return last
}

func TestCallsAreFilteredAndPaged(t *testing.T) {
	onFakeTime(t, func(t *testing.T, s *fixture) {
		for i := range 120 {
			s.set(fmt.Sprintf("waiting-%03d", i), wire.Waiting, classify.RateLimit)
		}
		s.set("z-held", wire.Held, classify.Quota)
		s.set("idle", "", "")
		s.set("z-queued", wire.Queued, "")
		s.set("z-limited", wire.Queued, classify.RateLimit)

		got := s.do("GET /api/calls", "")
		assert.JSONEq(t, `{"complete":true,"open":124,"checked":124,"undecodable":0}`, got.json("progress"))
		assert.JSONEq(t, `{"held":1,"queued":2,"waiting":120}`, got.json("states"))
		assert.Equal(t, `[["QUOTA",1,1],["RATE_LIMIT",121,0],["",1,0]]`, got.json("causes.#.[code,calls,held]"))
		assert.Equal(t, `[50,"z-held","waiting-000"]`, got.json("calls.[#,0.workflow_id,1.workflow_id]"))

		for query, want := range map[string]string{
			"offset=100": `[100,23]`, "offset=900": `[100,23]`, "state=held": `[0,1]`, "code=QUOTA&model=m": `[0,1]`,
			"provider=other": `[0,0]`, "search=FAILURE+in+waiting-11": `[0,10]`, "no_cause=true": `[0,1]`,
			"search=quota+429": `[0,1]`, "search=hold": `[0,1]`, "search=a+person&labels=held": `[0,1]`, "search=credit&labels=QUOTA": `[0,1]`, "search=排队&labels=queued": `[0,2]`,
		} {
			assert.Equal(t, want, s.do("GET /api/calls?"+query, "").json("[offset,calls.#]"), query)
		}
		assert.Equal(t, http.StatusBadRequest, s.do("GET /api/calls?offset=-1", "").Code)
		assert.Equal(t, "Failure in z-held", s.do("GET /api/attempts?workflow_id=z-held&call=1", "").json("0.message"))
		assert.Equal(t, "ended", s.do("GET /api/attempts?workflow_id=gone&call=1", "").json("kind"))
	})
}

func TestPollingALargeNamespace(t *testing.T) {
	for name, state := range map[string]wire.State{"mostly idle": "", "mostly waiting": wire.Waiting} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, s *fixture) {
				for i := range 2000 {
					s.set(fmt.Sprint("w", i), state, classify.Server)
				}
				s.set("shown", wire.Held, classify.Quota)
				time.Sleep(time.Minute)
				assert.Zero(t, s.requestCount(), "nobody has looked")
				assert.Equal(t, "true", s.watch(1, "?state=held").json("progress.complete"))

				before := s.requestCount()
				s.watch(4, "?state=held")
				assert.LessOrEqual(t, s.requestCount()-before, 4*250+110, "the load is bounded")

				s.set("shown", "", "")
				assert.Empty(t, s.watch(2, "?state=held").json("states.held"), "a row on the page is refreshed first")
				s.set("new", wire.Held, classify.Quota)
				assert.Equal(t, "1", s.watch(2, "?state=held").json("states.held"), "so is a new workflow")
				s.set("w7", wire.Held, classify.Quota)
				assert.Equal(t, "2", s.watch(13, "?state=held").json("states.held"), "the rest have their turn")

				time.Sleep(35 * time.Second)
				before = s.requestCount()
				s.with(func() { delete(s.open, "new") })
				time.Sleep(time.Minute)
				assert.Equal(t, before, s.requestCount(), "nobody is looking any more")
				assert.Equal(t, "1", s.watch(1, "").json("states.held"))
			})
		})
	}
}

func TestTaskQueuesWithoutCallsCostLittle(t *testing.T) {
	onFakeTime(t, func(t *testing.T, s *fixture) {
		for i := range 600 {
			s.set(fmt.Sprint("other", i), "", "")
			s.with(func() { s.open[fmt.Sprint("other", i)].TaskQueue = "theirs" })
		}
		s.set("ours", "", "")
		s.watch(2, "")
		before := s.requestCount()
		s.watch(20, "")
		assert.LessOrEqual(t, s.requestCount()-before, 20*10)

		s.set("ours", wire.Held, classify.Quota)
		assert.Equal(t, "1", s.watch(4, "").json("states.held"), "a small task queue is not hidden by a large one")

		s.watch(120, "")
		s.set("new", "", "")
		s.with(func() { s.open["new"].TaskQueue = "theirs" })
		assert.Equal(t, "602", s.watch(3, "").json("progress.checked"), "nor a new workflow by old ones")
	})
}

func TestAnOutageOfTemporalIsReported(t *testing.T) {
	onFakeTime(t, func(t *testing.T, s *fixture) {
		s.set("a", wire.Held, classify.Quota)
		s.with(func() { s.down = errors.New("connection refused") })
		assert.Equal(t, `["connection refused",false]`, s.watch(1, "").json("[error,progress.complete]"))
		assert.Equal(t, "incomplete", s.do("POST /api/steer", `{"action":"cancel","filter":{}}`).json("kind"))

		s.with(func() { s.down = nil })
		assert.Equal(t, `[1]`, s.watch(2, "").json("[error,calls.#]"))
		s.with(func() { s.down = errors.New("connection refused") })
		assert.Equal(t, `["connection refused",1]`, s.watch(12, "").json("[error,calls.#]"), "the last list stays")
	})
}

func TestSteer(t *testing.T) {
	retry, cancel := wire.Steer{Action: wire.RetryNow, Call: 1, NextID: 2}, wire.Steer{Action: wire.Cancel, Call: 1}
	resume := wire.Steer{Action: wire.Resume, Call: 1, Target: policy.Target{Model: "b"}}
	type signals = map[string]wire.Steer
	for name, c := range map[string]struct {
		request, counts string
		want            signals
	}{
		"one":                       {`{"action":"retry","calls":[{"workflow_id":"limited","call":1,"next_id":2}]}`, "[1,0]", signals{"limited": retry}},
		"one that has been retried": {`{"action":"retry","calls":[{"workflow_id":"limited","call":1,"next_id":1}]}`, "[0,1]", signals{}},
		"only the confirmed":        {`{"action":"cancel","filter":{},"calls":[{"workflow_id":"limited","call":1}]}`, "[1,0]", signals{"limited": cancel}},
		"none confirmed":            {`{"action":"cancel","filter":{},"calls":[]}`, "[0,0]", signals{}},
		"one that has ended":        {`{"action":"retry","calls":[{"workflow_id":"gone","call":1}]}`, "[0,1]", signals{}},
		"all that wait":             {`{"action":"retry","filter":{}}`, "[2,1]", signals{"limited": retry, "busy": retry}},
		"all that are held":         {`{"action":"resume","filter":{},"target":{"model":"b"}}`, "[1,0]", signals{"held": resume}},
		"those that match":          {`{"action":"cancel","filter":{"code":"RATE_LIMIT"}}`, "[1,1]", signals{"limited": cancel}},
		"no call or filter":         {`{"action":"cancel"}`, "[]", signals{}},
		"an unknown filter":         {`{"action":"cancel","filter":{"engine":"x"}}`, "[]", signals{}},
		"an unknown action":         {`{"action":"delete","filter":{}}`, "[]", signals{}},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, s *fixture) {
				s.set("limited", wire.Waiting, classify.RateLimit)
				s.set("recovered", wire.Waiting, classify.RateLimit)
				s.set("busy", wire.Queued, classify.Server)
				s.set("held", wire.Held, classify.Quota)
				s.watch(1, "")
				s.set("recovered", "", "") // The cache still has it as waiting.

				assert.Equal(t, c.counts, s.do("POST /api/steer", c.request).json("[done,skipped]"))
				assert.Equal(t, c.want, s.signals)
			})
		})
	}
}
