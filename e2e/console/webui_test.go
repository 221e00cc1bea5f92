package console_test

import (
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/llmtest"
)

func TestWebUIShowsTheAttempts(t *testing.T) {
	const markup = "<b>bold</b> [link](http://127.0.0.1/)"
	b := newTab(t)
	b.resize(1400, 1000)
	r := newRig(t, "retry: {max_retries: 2, initial_delay: 10ms}\nfallback: {initial_delay: 10ms}\npacing: {enabled: false}")
	busy := llmtest.Fail(503, "overloaded\n```\n"+markup)
	r.start("pending", "gpt-4o", llmtest.Fail(502, "first failure "+markup), limited(10*time.Minute))
	r.start("finished", "openai/<i>my</i> *model*", busy, busy, busy, llmtest.Answer("ok"))
	r.start("failed", "gpt-4o", noCredit)

	r.await("pending", "retry 2 of 2")
	b.visit(r.worker.ConsoleURL())
	b.see(".call a", "^pending$")
	b.visit(b.eval(`() => document.querySelector(".call a").href`))
	b.see("main", "Attempt 3 / 3")
	b.seeFramed("gpt-4o · retry stage, up to 2 retries")
	b.click(`a[href*="/pending-activities"]`)
	b.see("main", `Attempt\s+3\s*/\s*3`, `"type": "RATE_LIMIT"`, `"code": "SERVER"`, "first failure <b>bold</b>")
	b.shoot("web-ui-pending")

	_, err := r.wait("finished")
	require.NoError(t, err)
	b.visit(r.webPage("finished", "timeline"))
	b.see("main", `"attempts": \[`)
	const fallback = `openai/<i>my</i> \*model\* · fallback retry 1 of 3 · keyword .overloaded.`
	b.seeFramed(`llmretry\.Call • .* · retry stage`, `llmretry\.Call • `+fallback, "(?m)^"+fallback) // the last is the timer
	b.shoot("web-ui-finished")
	b.click(`a[href*="/user-metadata"]`)
	b.seeFramed(`first attempt: SERVER.*wait \d`, "retry 1: SERVER", "retry 2: SERVER.*"+regexp.QuoteMeta(markup), "fallback retry 1: OK")
	b.shoot("web-ui-details")

	_, err = r.wait("failed")
	require.ErrorIs(t, err, classify.Quota)
	b.visit(r.webPage("failed", "history"))
	b.see("main", `Workflow Execution Failed\s+Failure Message\s+QUOTA: You exceeded your current quota`, `"attempts": \[`)
	b.shoot("web-ui-failed")
}

func (r *rig) webPage(id, page string) string {
	return webUI + "/namespaces/default/workflows/" + id + "/" + r.worker.Client().GetWorkflow(r.t.Context(), id, "").GetRunID() + "/" + page
}

// seeFramed is see for summaries and details, which the Web UI renders as Markdown in frames.
func (b *tab) seeFramed(patterns ...string) {
	b.t.Helper()
	b.await(patterns, `() => [...document.querySelectorAll("iframe")].map((f) => f.contentDocument?.body?.innerText.trim()).join("\n")`)
}
