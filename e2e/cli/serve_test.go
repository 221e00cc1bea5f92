package cli

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/llmretry/llmretry/llmtest"
)

func get(t *testing.T, url string) int {
	resp, err := (&http.Client{Timeout: waitLimit}).Get(url)
	require.NoError(t, err)
	require.NoError(t, resp.Body.Close())
	return resp.StatusCode
}

func (u *user) awaitRequests(n int) {
	require.Eventually(u.t, func() bool { return u.requests() >= n }, waitLimit, 10*time.Millisecond)
}

func TestDev(t *testing.T) {
	u := newUser(t)
	config := u.write("c.yaml", "providers: {default: {base_url: "+u.provider.URL+"}, locked: {api_key_env: UNSET}}")
	dev, addresses := u.dev("--config", config)
	dev.says("UNSET is not set")
	assert.Equal(t, http.StatusOK, get(t, addresses["Web UI"]+"/api/v1/namespaces"))
	assert.Equal(t, http.StatusOK, get(t, addresses["Console"]+"/api/policy"))

	// With no provider of its own, only dev's worker can have made these.
	bare := u.with("OPENAI_BASE_URL=unusable")
	assert.Equal(t, "ok", bare.ok(call("a")...).stdout.String())
	assert.Equal(t, "ok", bare.with("TEMPORAL_ADDRESS="+addresses["Temporal"]).ok(call("b")...).stdout.String())
	u.fails(call("c", "--config", config)...).says("--config is refused")
	u.fails("dev", "--port", "0", "--ui-port", "0", "--console-port", "0").says("already running")
	_, taken, _ := strings.Cut(addresses["Temporal"], ":")
	u.fails("dev", "--data-dir", "other", "--port", taken, "--ui-port", "0", "--console-port", "0").says("cannot use port " + taken)
	dev.interrupt().exits(0)
}

func TestRunDoesNotOutwaitDev(t *testing.T) {
	u := newUser(t, throttled.RetryAfter(time.Hour))
	dev, _ := u.dev()
	p := u.start(call("c")...).says("retry 1 of 5 in")
	dev.kill()
	p.exits(1).says("has stopped").says("--id c")
}

func TestWorkerFinishesItsRequestOnTheFirstSignal(t *testing.T) {
	u := newUser(t, llmtest.Step{Text: "slow", Delay: 2 * time.Second}).with("TEMPORAL_ADDRESS=" + outside)
	worker := u.start("worker", "--task-queue", nameOf(t), "--listen", "127.0.0.1:0").says(`level=INFO msg="Serving the console"`)
	url := regexp.MustCompile(`url=(\S+)`).FindStringSubmatch(worker.stderr.String())[1]
	assert.Equal(t, http.StatusOK, get(t, url+"/healthz"))
	u.fails(call(nameOf(t), "--config", u.write("c.yaml", quick))...).says("--config is refused")

	p := u.start(call(nameOf(t), "--task-queue", nameOf(t), "--json")...)
	u.awaitRequests(1)
	worker.interrupt().exits(0)
	u.start("worker", "--task-queue", nameOf(t))
	assert.Equal(t, "slow", p.exits(0).json("response.choices.0.message.content"))
	assert.Equal(t, 1, u.requests())
}

func TestWorkerStopsAtOnceOnTheSecondSignal(t *testing.T) {
	u := newUser(t, llmtest.Step{Stall: true}).with("TEMPORAL_ADDRESS=" + outside)
	worker := u.start("worker", "--task-queue", nameOf(t)).says("Started Worker")
	u.start(call(nameOf(t), "--task-queue", nameOf(t))...)
	u.awaitRequests(1)
	worker.interrupt().says("interrupt again").interrupt().exits(130)
}

func TestWorkerNeedsItsKey(t *testing.T) {
	u := newUser(t).with("TEMPORAL_ADDRESS=" + outside)
	u.fails("worker", "--config", u.write("c.yaml", "providers: {p: {api_key_env: UNSET}}")).says("UNSET is not set")
}

func TestNoWorkerMeansNothingIsStored(t *testing.T) {
	u := newUser(t)
	u.write("temporalio/temporal.toml", "[profile.default]\naddress = \""+outside+"\"\n")
	u.fails(call(nameOf(t), "--task-queue", nameOf(t))...).says("no worker is polling")
	u.fails("status", nameOf(t)).says("the Temporal server at " + outside + " has no call")
}

func TestNoReachableServer(t *testing.T) {
	notTemporal := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(notTemporal.Close)
	address := notTemporal.Listener.Addr().String()
	u := newUser(t).with("TEMPORAL_ADDRESS=" + address)
	for _, p := range []*process{u.start("worker"), u.start("status"), u.start(call("c")...)} {
		p.exits(1).says("cannot reach").says(address)
	}
}
