package cli

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/llmretry/llmretry/llmtest"
)

func TestStatusRetryAndCancel(t *testing.T) {
	u, count := byModel(t, 10*time.Minute)
	a, b := u.start(ownModel("a")...), u.start(ownModel("b", "--json")...)
	a.says("retry 1 of 5 in")
	b.says("retry 1 of 5 in")
	assert.Regexp(t, `(?m)^a +1 +default/a +waiting +retry 1 of 5 +(9|10)m\S* +RATE_LIMIT.*\nb `, u.ok("status").stdout.String())
	assert.Equal(t, `["b"]`, u.ok("status", "--json", "--model", "b", "--code", "rate_limit").json("calls.#.workflow_id"))

	u.fails("resume", "a").says("not held")
	u.fails("retry", "a", "--call", "2").says("no open call that matches")
	u.fails("cancel", "a", "typo").says(`"typo"`)

	retried := u.ok("retry", "--all", "--model", "a", "--json")
	assert.JSONEq(t, `[{"workflow_id":"a","call":1}]`, retried.json("calls"))
	assert.Equal(t, "a", a.exits(0).stdout.String())

	u.ok("cancel", "b")
	assert.Equal(t, "ABORTED", b.exits(1).json("error.code"))
	assert.Equal(t, 1, count("b"))
	assert.Regexp(t, `(?s)a is completed.*first attempt.*RATE_LIMIT.*retry 1 .*OK`, u.ok("status", "a").stdout.String())
}

func TestHeldCallWithNoWorker(t *testing.T) {
	u := newUser(t, overloaded, overloaded, overloaded, overloaded, llmtest.Fail(http.StatusPaymentRequired, "Insufficient balance"), llmtest.Answer("paid"))
	u.write("llmretry/llmretry.yaml", quick+"hold: {codes: [QUOTA]}")
	held := u.start(call("c")...).says("llmretry resume c")
	// --all reads Temporal's index, which lags.
	for began := time.Now(); u.ok("status", "--json").json("calls.#") != "1" && time.Since(began) < waitLimit; {
		time.Sleep(50 * time.Millisecond)
	}
	held.kill()

	status := u.ok("status", "c", "--json")
	assert.Equal(t, "true", status.json("no_worker"))
	assert.Equal(t, `["SERVER","SERVER","SERVER","SERVER","QUOTA"]`, status.json("calls.0.attempts.#.code"))
	assert.Contains(t, status.json("calls.0.attempts.3.why"), `keyword "overloaded"`)

	u.ok("resume", "--all", "--from-model", "m", "--model", "cheaper").says("No worker is running")
	assert.Equal(t, 5, u.requests(), "steering runs no worker")
	assert.Equal(t, "paid", u.ok(call("c")...).stdout.String())
	assert.Equal(t, "cheaper", gjson.GetBytes(u.provider.Requests()[5].Body, "model").Str)
}

func TestIDInAnotherScript(t *testing.T) {
	u := newUser(t, throttled.RetryAfter(time.Hour), llmtest.Answer("好"))
	p := u.start(call("订单 1")...).says("retry 1 of 5 in")
	assert.Equal(t, "订单 1", u.ok("status", "--json").json("calls.0.workflow_id"))
	u.ok("retry", "订单 1")
	assert.Equal(t, "好", p.exits(0).stdout.String())
}

func TestSteeringAnOutsideServer(t *testing.T) {
	u := newUser(t, throttled.RetryAfter(time.Hour), llmtest.Answer("early")).with("TEMPORAL_ADDRESS=" + outside)
	u.start("worker", "--task-queue", nameOf(t)).says("Started Worker")
	p := u.start(call(nameOf(t), "--task-queue", nameOf(t))...).says("retry 1 of 5 in")
	assert.Equal(t, "waiting", u.ok("status", nameOf(t), "--json").json("calls.0.state"))
	assert.Empty(t, u.ok("retry", nameOf(t)).stderr.String())
	assert.Equal(t, "early", p.exits(0).stdout.String())
}

func TestCancelClearsAnAbandonedRun(t *testing.T) {
	u := newUser(t, overloaded.RetryAfter(10*time.Minute))
	u.start(call("c")...).says("retry 1 of 5 in").kill()
	u.ok("cancel", "c")
	assert.Equal(t, "[]", u.ok("status", "--json").json("calls"))
	assert.Equal(t, "ABORTED", u.fails(call("c", "--json")...).json("error.code"))
	assert.Equal(t, 1, u.requests())
}

func TestCancelOfARequestInFlight(t *testing.T) {
	u := newUser(t, llmtest.Step{Stall: true})
	p := u.start(call("c", "--json")...)
	require.Eventually(t, func() bool { return u.requests() == 1 }, time.Minute, 20*time.Millisecond)
	u.ok("cancel", "c")
	assert.Equal(t, `["ABORTED"]`, p.exits(1).json("attempts.#.code"))
	assert.NotContains(t, p.stderr.String(), "TRANSPORT")
}

func TestStatusListsRecentFailures(t *testing.T) {
	u := newUser(t, llmtest.Fail(http.StatusPaymentRequired, "Insufficient balance"))
	u.fails(call("c")...)
	require.Eventually(t, func() bool { return u.ok("status", "--json").json("failures.0.cause.code") == "QUOTA" }, time.Minute, 100*time.Millisecond)
	assert.Regexp(t, `(?m)^c .*QUOTA.*Insufficient balance`, u.ok("status").stdout.String())
	assert.Empty(t, u.ok("status", "--json", "--code", "auth").json("failures"))
}
