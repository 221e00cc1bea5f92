package cli

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/llmretry/llmretry/llmtest"
)

const wait = 4 * time.Second

func TestKillDuringAWaitKeepsTheWaitAndTheBudget(t *testing.T) {
	for name, c := range map[string]struct {
		config, during string
		requests       int
	}{
		"retry stage":    {"retry: {max_retries: 2, initial_delay: 10ms}\nfallback: {enabled: false}", "retry 1 of 2 in", 3},
		"fallback stage": {"retry: {max_retries: 0}\nfallback: {max_retries: 3, initial_delay: 10ms}", "fallback retry 1 of 3 in", 4},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t, overloaded.RetryAfter(wait), overloaded)
			u.start(call("c", "--config", u.write("c.yaml", c.config))...).says(c.during).kill()
			require.Equal(t, 1, u.requests())

			// The budget is the one recorded, whatever the file says by now.
			p := u.fails(call("c", "--json", "--config", u.write("c.yaml", "retry: {max_retries: 9}"))...)
			requests := u.provider.Requests()
			require.Len(t, requests, c.requests)
			assert.GreaterOrEqual(t, requests[1].Time.Sub(requests[0].Time), wait)
			assert.Equal(t, fmt.Sprint(c.requests), p.json("attempts.#"))
		})
	}
}

func TestInterruptThenJoinThenJoinAgain(t *testing.T) {
	u := newUser(t, throttled.RetryAfter(wait), llmtest.Answer("at last"))
	u.write("llmretry/llmretry.yaml", "providers: {p: {api_key_env: KEY}}")
	keyed := u.with("KEY=secret")
	p := keyed.start("run", "--model", "m", "hello").says("retry 1 of 5 in").interrupt().exits(130)
	id := u.ok("status", "--json").json("calls.0.workflow_id")
	assert.Contains(t, p.stderr.String(), "the same command with --id "+id)

	keyed.fails("run", "--id", id, "--model", "m", "something else").says("different request")
	u.fails(call(id)...).says("KEY is not set")
	require.Equal(t, 1, u.requests(), "a refused join revives nothing")

	assert.Equal(t, "at last", keyed.ok(call(id)...).stdout.String())
	assert.Equal(t, "at last", u.ok(call(id)...).stdout.String(), "a finished call needs no key")
	assert.Equal(t, 2, u.requests(), "and is not paid for twice")
}

// byModel throttles each model's first request, and then answers with the model's name.
func byModel(t *testing.T, first time.Duration) (u *user, count func(model string) int) {
	t.Parallel()
	var log output
	count = func(model string) int { return strings.Count(log.String(), "<"+model+">") }
	return userOf(t, llmtest.NewProviderFunc(func(r llmtest.Request) llmtest.Step {
		model := gjson.GetBytes(r.Body, "model").Str
		_, _ = fmt.Fprintf(&log, "<%s>", model)
		if count(model) == 1 {
			return throttled.RetryAfter(first)
		}
		return llmtest.Answer(model)
	})), count
}

func ownModel(id string, more ...string) []string {
	return append([]string{"run", "--id", id, "--model", id, "hello"}, more...)
}

func TestConcurrentRunsShareADataDirectory(t *testing.T) {
	u, count := byModel(t, time.Second)
	ids := []string{"a", "b", "c", "a"}
	var runs []*process
	for _, id := range ids {
		runs = append(runs, u.start(ownModel(id)...))
	}
	for i, id := range ids {
		assert.Equal(t, id, runs[i].exits(0).stdout.String())
		assert.Equal(t, 2, count(id))
	}
}

func TestRunRevivesNoOtherCall(t *testing.T) {
	for _, where := range []string{"embedded", "dev"} {
		t.Run("started under "+where, func(t *testing.T) {
			u, count := byModel(t, time.Hour)
			var dev *process
			if where == "dev" {
				dev, _ = u.dev()
			}
			u.start(ownModel("other")...).says("retry 1 of 5 in").kill()
			u.start(ownModel("mine")...).says("retry 1 of 5 in").kill()
			if dev != nil {
				dev.kill()
			}
			u.ok("retry", "other") // both are due from here on, and this one first
			u.ok("retry", "mine")

			assert.Equal(t, "mine", u.ok(ownModel("mine")...).stdout.String())
			assert.Equal(t, 1, count("other"))

			u.dev()
			p := u.ok(ownModel("other", "--json")...)
			assert.Equal(t, "[1,2]", p.json("attempts.#.number"), "the other call has kept its log")
			assert.Equal(t, 2, count("other"))
		})
	}
}

func TestKillWhilePollingBuysNothingAgain(t *testing.T) {
	t.Parallel()
	var finished atomic.Bool
	u := userOf(t, llmtest.NewProviderFunc(func(llmtest.Request) llmtest.Step {
		if finished.Load() {
			return llmtest.Step{Body: `{"id":"resp_1","status":"completed","output":[{"type":"message","content":[{"type":"output_text","text":"at last"}]}]}`}
		}
		return llmtest.Step{Body: `{"id":"resp_1","status":"queued","output":[]}`}
	}))
	args := []string{"run", "--id", "c", "--api", "responses", "--request", u.write("r.json", `{"model":"m","input":"hi","background":true}`)}
	p := u.start(args...)
	require.Eventually(t, func() bool { return u.requests() > 2 }, time.Minute, 20*time.Millisecond)
	p.kill()
	finished.Store(true)

	assert.Equal(t, "at last", u.ok(args...).stdout.String())
	for _, poll := range u.provider.Requests()[1:] {
		assert.Equal(t, "/v1/responses/resp_1", poll.URI)
	}
}

// With this heartbeat timeout, a call that waits for Temporal to notice the kill hangs.
func TestKillWithARequestInFlightDoesNotWaitForTheHeartbeatTimeout(t *testing.T) {
	for name, c := range map[string]struct{ devBefore, devAfter bool }{
		"run, then run": {},
		"dev, then run": {devBefore: true},
		"dev, then dev": {devBefore: true, devAfter: true},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t, llmtest.Step{Stall: true}, llmtest.Answer("at last"))
			u.write("llmretry/llmretry.yaml", quick+"timeouts: {heartbeat: 1h}")
			var dev *process
			if c.devBefore {
				dev, _ = u.dev()
			}
			first := u.start(call("c")...)
			u.awaitRequests(1)
			first.kill()
			if dev != nil {
				dev.kill()
			}
			if c.devAfter {
				u.dev()
				u.awaitRequests(2)
			}
			assert.Equal(t, "at last", u.ok(call("c")...).stdout.String())
			assert.Equal(t, 2, u.requests())
		})
	}
}
