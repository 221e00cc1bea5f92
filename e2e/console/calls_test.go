package console_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/go-rod/rod"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	sdk "go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/console"
	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/worker"
	"github.com/llmretry/llmretry/workflows"
)

// noneStuck allows for the calls that have failed in other tests.
const noneStuck = "(No call|none) is stuck"

// startOwn makes a call inside a workflow of a user's own, on another worker. Each type has one.
func (r *rig) startOwn(workflowType, id, model string, script ...llmtest.Step) {
	r.t.Helper()
	if !r.ownTypes[workflowType] {
		r.ownTypes[workflowType] = true
		r.serveOwn(workflowType)
	}
	options := client.StartWorkflowOptions{ID: id, TaskQueue: workflowType}
	_, err := r.worker.Client().ExecuteWorkflow(r.t.Context(), options, workflowType, r.script(id, model, script...))
	require.NoError(r.t, err)
}

func (r *rig) serveOwn(workflowType string) {
	r.t.Helper()
	own := sdk.New(r.worker.Client(), workflowType, sdk.Options{Plugins: []sdk.Plugin{r.worker.Plugin()}})
	own.RegisterWorkflowWithOptions(func(ctx workflow.Context, request json.RawMessage) (*workflows.ChatResult, error) {
		return workflows.Chat(ctx, request)
	}, workflow.RegisterOptions{Name: workflowType})
	require.NoError(r.t, own.Start())
	r.t.Cleanup(own.Stop)
}

func TestRetryNowEndsATenMinuteWait(t *testing.T) {
	r := newRig(t, "retry: {jitter: 0}")
	b := openConsole(t, "about:blank")
	// The countdown must not depend on this clock.
	_, err := b.page.EvalOnNewDocument(`Date.now = ((now) => () => now() + 3600e3)(Date.now)`)
	require.NoError(t, err)
	b.visit(r.worker.ConsoleURL())
	b.see("#headline", noneStuck)
	b.shoot("calls-empty")

	r.startOwn("Summarise", "ten/minutes #1", "gpt-4o", limited(10*time.Minute), llmtest.Answer("at last"))
	b.see(".call", "ten/minutes #1", "Summarise", "Waiting", "retry 1 of 5", "RATE_LIMIT 429", "openai/gpt-4o", `9:[345]\d`)
	b.see("#gates", "openai/gpt-4o", "Shut")
	first := b.text(".call .countdown")
	require.Eventually(t, func() bool { return b.text(".call .countdown") < first }, waitLimit, 100*time.Millisecond, "the countdown ticks")
	assert.Contains(t, b.eval(`() => document.querySelector(".call a").href`), webUI+"/namespaces/default/workflows/ten%2Fminutes%20%231/")
	b.click(".unfold")
	b.see(".attempts", "Rate limit reached", "wait 10m · stated wait")

	b.click(".call .retry")
	result, err := r.wait("ten/minutes #1")
	require.NoError(t, err)
	assert.Len(t, result.Attempts, 2)
	b.see("#headline", noneStuck)
}

func TestMarkupStaysText(t *testing.T) {
	const markup = `<img src=x onerror="document.title='hit'"><b>bold</b>`
	r := newRig(t, "")
	r.start("<i>id</i>", "<u>model", llmtest.Fail(503, "busy "+markup).RetryAfter(10*time.Minute))
	b := openConsole(t, r.worker.ConsoleURL())
	b.click(".unfold")
	b.see(".attempts", "busy")
	b.click(".call .cancel")

	for _, selector := range []string{".cause .message", ".call .message", ".attempts"} {
		assert.Contains(t, b.text(selector), markup)
	}
	b.see("dialog", "<i>id</i>")
	b.see(".call", "<i>id</i>", "<u>model")
	assert.Equal(t, "0", b.eval(`() => document.querySelectorAll("main img, b, i, u").length`))
	assert.Equal(t, "(1) llmretry", b.eval(`() => document.title`))
}

func TestActOnAllThatMatch(t *testing.T) {
	r := newRig(t, "hold: {codes: [QUOTA]}\npacing: {enabled: false}")
	for i := range 3 {
		r.start(fmt.Sprint("held-", i), "gpt-4o", noCredit, llmtest.Answer("paid"))
		r.start(fmt.Sprint("limited-", i), "gpt-4o", limited(time.Hour))
	}
	r.start("spared", "other", limited(time.Hour))
	b := openConsole(t, r.worker.ConsoleURL())
	b.see("#headline", "7 calls are stuck", "3 need a person")

	b.click("#bulk .resume")
	b.with("dialog select", func(e *rod.Element) error { return e.Select([]string{"backup"}, true, rod.SelectorTypeText) })
	b.with("dialog input", func(e *rod.Element) error { return e.Input("small") })
	b.shoot("calls-resume")
	b.click("dialog .primary")
	b.see("#toast", "Resumed 3 calls")
	for i := range 3 {
		result, err := r.wait(fmt.Sprint("held-", i))
		require.NoError(t, err)
		assert.Equal(t, policy.Target{Provider: "backup", Model: "small"}, result.Attempts[1].Target)
	}

	b.see("#headline", "^4 calls are stuck$")
	b.click(".cause")
	b.see("#bulk", "Cancel 3")
	b.click("#bulk .cancel")
	b.click("dialog .primary")
	for i := range 3 {
		_, err := r.wait(fmt.Sprint("limited-", i))
		require.ErrorIs(t, err, classify.Aborted)
	}
	b.see("#headline", "^1 call is stuck$")
	r.await("spared", "retry 1 of 5")
}

func TestTheTableIsPagedAndSearched(t *testing.T) {
	r := newRig(t, "pacing: {enabled: false}")
	for i := range 53 {
		r.start(fmt.Sprintf("batch-%02d", i), "gpt-4o", limited(20*time.Minute))
	}
	b := openConsole(t, r.worker.ConsoleURL())
	b.see("#pager", "1–50 of 53")
	b.click("#pager button:last-child")
	b.see("#pager", "51–53 of 53")
	b.shoot("calls-paged")
	b.fill("search", "BATCH-07")
	b.see(".call .id", "^batch-07$")
	b.see("#bulk", "Retry 1 now")
}

func TestTokenIsAskedFor(t *testing.T) {
	r := newRig(t, "", func(o *worker.Options) { o.Token = "芝麻 open" })
	b := openConsole(t, r.worker.ConsoleURL())
	b.see("main", "needs its token")
	b.fill("token", "guess")
	b.click("#sign-in button")
	b.see("main", "not the token")
	b.shoot("sign-in")
	b.fill("token", "芝麻 open")
	b.click("#sign-in button")
	b.see("#headline", noneStuck)
}

func TestMountedUnderAPrefix(t *testing.T) {
	r := newRig(t, "")
	mux := http.NewServeMux()
	mux.Handle("/ops/llm/", console.New(console.Options{Plugin: r.worker.Plugin(), Client: r.worker.Client(), Logger: quiet}))
	server := httptest.NewServer(mux)
	defer server.Close()

	b := openConsole(t, server.URL+"/ops/llm")
	b.see("#headline", noneStuck)
	server.Close()
	b.see("#notices", "The worker does not answer")
}
