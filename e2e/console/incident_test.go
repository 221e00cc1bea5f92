package console_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/go-rod/rod"
	"github.com/go-rod/rod/lib/input"
	"github.com/go-rod/rod/lib/proto"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/llmtest"
)

func TestACrowdUnderOneStatedWait(t *testing.T) {
	r := newRig(t, "retry: {jitter: 0}")
	for _, id := range []string{"refused-1", "refused-2"} {
		r.start(id, "gpt-4o", limited(10*time.Minute))
		r.await(id, "retry 1 of 5")
	}
	for i := range 4 {
		r.start(fmt.Sprint("queued-", i), "gpt-4o", llmtest.Answer("room again"))
	}
	b := openConsole(t, r.worker.ConsoleURL())
	b.see("#states", `Queued\s*4`)
	b.see("#causes", `^6\s+Rate limited[^\n]*\n[^\n]*gpt-4o[^Q]*$`)
	b.see(".waiting .next", `^(\d+:\d\d\s+at the earliest[^\n]*\n?){2}$`)
	b.see(".queued .next", `^(its turn\s+asks again in \d+:\d\d\n?){4}$`)
	b.shoot("calls-crowd")
	for _, c := range [][2]string{{"429", "Cancel 6"}, {"queued-1", "Cancel 1"}, {"rate limited", "Cancel 6"}} {
		b.fill("search", c[0])
		b.see("#bulk", c[1])
	}

	b.click("tbody.queued .retry")
	for i := range 4 {
		_, err := r.wait(fmt.Sprint("queued-", i))
		require.NoError(t, err)
	}
}

func TestADoubleClickSpendsOneRetryAndKeepsTheFocus(t *testing.T) {
	r := newRig(t, "")
	r.start("one", "gpt-4o", limited(10*time.Minute))
	b := openConsole(t, r.worker.ConsoleURL())
	b.click(".call .retry")
	b.see(".call", "Waiting", "retry 2 of 5")
	b.with(".call .retry", func(e *rod.Element) error { return e.Click(proto.InputMouseButtonLeft, 2) }) // only the second click
	b.click(".unfold")
	b.see(".attempts", `wait [\d.]+m?s · stated wait, ended by an operator`)
	assert.Equal(t, 2, r.requests("one"))

	b.with(".call .retry", func(e *rod.Element) error { return e.Type(input.Enter) })
	b.see(".call", "Waiting", "retry 3 of 5")
	b.await([]string{"^Retry now$"}, `() => document.activeElement.textContent`)
}

func TestABulkActionTakesOnlyTheConfirmedCalls(t *testing.T) {
	r := newRig(t, "pacing: {enabled: false}")
	r.start("early", "gpt-4o", limited(time.Hour))
	b := openConsole(t, r.worker.ConsoleURL())
	b.click("#bulk .cancel")
	b.see("dialog", "Cancel this call")
	r.start("late", "gpt-4o", limited(time.Hour))
	b.see("#headline", "2 calls")
	b.click("dialog .primary")

	b.see("#toast", "^Canceled 1 call.$")
	_, err := r.wait("early")
	require.ErrorIs(t, err, classify.Aborted)
	r.await("late", "retry 1 of 5")
}

func TestAHeldRowAfterFailoverAndAnActionThatFails(t *testing.T) {
	r := newRig(t, "hold: {codes: [AUTH]}\nfailover: [{provider: backup, model: small}]")
	r.start("held", "gpt-4o", noCredit, llmtest.Fail(401, "Incorrect API key provided"))
	b := openConsole(t, r.worker.ConsoleURL())
	b.see(".held .why", `AUTH 401\s+backup/small`, "Resumes on openai/gpt-4o")
	b.click(".call .resume")
	assert.Equal(t, "gpt-4o", b.eval(`() => document.querySelector("dialog input").placeholder`))

	require.NoError(t, r.worker.Client().TerminateWorkflow(t.Context(), "held", "", ""))
	b.click("dialog .primary")
	b.see("#toast.bad", "Nothing was done")
}

func TestCallsThatFailForGoodAreShown(t *testing.T) {
	r := newRig(t, "")
	for i := range 7 {
		r.start(fmt.Sprint("broke-", i), "o9", noCredit)
	}
	b := openConsole(t, r.worker.ConsoleURL())
	b.see("#headline", "Calls have failed")
	b.see(".failure", `In 7 workflows\s+QUOTA 429\s+Out of credit or quota\s+openai/o9`, "exceeded your current quota", "and 2 more")
	assert.Empty(t, b.text("#no-calls"))
	assert.Contains(t, b.eval(`() => document.querySelector(".failure a").href`), "/workflows/broke-")
	b.shoot("calls-failed")
}

func TestTheFilterIsInTheAddress(t *testing.T) {
	r := newRig(t, "pacing: {enabled: false}")
	r.start("wanted & more", "gpt-4o", limited(time.Hour))
	r.start("other", "gpt-4o", limited(time.Hour))
	b := openConsole(t, r.worker.ConsoleURL())
	b.see("#headline", "2 calls")
	b.click(".cause")
	b.fill("search", "d & m")
	b.see(".call .id", "^wanted & more$")

	colleague := openConsole(t, b.eval(`() => location.href`))
	colleague.see(".call .id", "^wanted & more$")
	colleague.see("#clear-cause", "RATE_LIMIT")
	assert.Equal(t, "d & m", colleague.value("search"))
}
