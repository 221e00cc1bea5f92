package console_test

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/go-rod/rod"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/policy"
)

const commented = `# Tuned for the night shift.
retry:
  max_retries: 4      # was 5
  initial_delay: 10ms

fallback:
  enabled: false
`

func TestTheNextCallObeysASetting(t *testing.T) {
	r := newRig(t, commented)
	before := r.config()
	b := openConsole(t, r.worker.ConsoleURL()+"/#settings")
	b.see("#schedule", "4 retries")

	b.fill("retry.max_retries", "51")
	b.see(byID("field-retry.max_retries"), "must be from 0 to 50")
	b.fill("retry.max_retries", "1")
	b.see("#schedule", "1 retry, after a wait of 10ms")
	b.click("#save")
	b.see("#toast", "Saved")
	assert.Equal(t, strings.Replace(before, "max_retries: 4", "max_retries: 1", 1), r.config())

	r.start("obeys", "m", llmtest.Fail(500, "oops"))
	_, err := r.wait("obeys")
	require.ErrorIs(t, err, classify.Server)
	assert.Equal(t, 2, r.requests("obeys"))

	b.click(`[value="blacklist"]`)
	b.click(byID("hold.codes") + ` [value="QUOTA"]`)
	b.click("#failover button")
	b.with("#failover input", func(e *rod.Element) error { return e.Input("small") })
	b.shoot("settings-edited")
	b.click("#save")
	b.see("#save-state", "in force")
	assert.Contains(t, r.config(), "failover: [{model: small}]\nhold:\n  codes: [QUOTA]\n")
	retry := r.worker.Plugin().Policy().Retry
	assert.True(t, retry.Mode == policy.Blacklist && !slices.Contains(retry.Codes, classify.Server), "a new mode brings its own codes")

	b.click("#reset")
	b.see("#schedule", "8 retries")
	b.click("#save")
	b.see("#save-state", "in force")
	assert.Equal(t, policy.Default(), r.worker.Plugin().Policy())
}

func TestEveryKeyHasAField(t *testing.T) {
	r := newRig(t, "")
	encoded, err := json.Marshal(policy.Default())
	require.NoError(t, err)
	var sections map[string]any
	require.NoError(t, json.Unmarshal(encoded, &sections))
	var keys []string
	for name, section := range sections {
		fields, nested := section.(map[string]any)
		if !nested {
			keys = append(keys, name)
		}
		for _, field := range slices.Collect(maps.Keys(fields)) {
			keys = append(keys, name+"."+field)
		}
	}

	b := openConsole(t, r.worker.ConsoleURL()+"/#settings")
	b.see("#schedule", "8 retries")
	assert.ElementsMatch(t, keys, strings.Fields(b.eval(`() => [...document.querySelectorAll(".field")].map((f) => f.id.slice(6)).join(" ")`)))
}

func TestAHandEditIsNotOverwritten(t *testing.T) {
	r := newRig(t, commented)
	b := openConsole(t, r.worker.ConsoleURL()+"/#settings")
	b.fill("retry.jitter", "0.5")
	r.editConfig("max_retries: 4", "max_retries: 9")
	edited := r.config()

	b.click("#save")
	b.see("#save-state", "someone else has changed")
	b.shoot("settings-conflict")
	assert.Equal(t, edited, r.config())

	b.click("#merge")
	b.see("#save-state", "1 unsaved change")
	b.click("#save")
	b.see("#toast", "Saved")
	saved := r.worker.Plugin().Policy().Retry
	assert.Equal(t, []float64{9, 0.5}, []float64{float64(saved.MaxRetries), saved.Jitter})

	r.editConfig("max_retries: 9", "max_retries: many")
	b.see("#notices", "The config file is broken", "retry.max_retries")
}

func TestTryUsesTheUnsavedPolicy(t *testing.T) {
	r := newRig(t, "")
	b := openConsole(t, r.worker.ConsoleURL()+"/#try")
	b.fill("try-text", "HTTP/1.1 400 Bad Request\n\n"+`{"error":{"message":"the <b>hamster</b> is asleep"}}`)
	b.see("#verdict", "INVALID_REQUEST 400", "does not retry", "<b>hamster</b>", "not retried")

	b.click(`nav [href="#settings"]`)
	b.fill("fallback.keywords", "hamster")
	b.click(`nav [href="#try"]`)
	b.see("#verdict", "1 unsaved change", "“hamster” fires: 3 more retries", "retries used up")
	assert.Empty(t, r.worker.Plugin().Policy().Fallback.Keywords)
}

func TestLanguageSwitchesLive(t *testing.T) {
	r := newRig(t, "")
	b := openConsole(t, r.worker.ConsoleURL()+"/#settings")
	for key, typed := range map[string]string{
		"retry.max_retries": "1.5", "retry.multiplier": "lots", "retry.jitter": "2", "retry.max_delay": "1ms",
		"hold.timeout": "5", "timeouts.idle": "0s", "fallback.keywords": strings.Repeat("x", 201),
		"fallback.stock_keywords": strings.Repeat("x\n", 201),
	} {
		b.fill(key, typed)
	}
	b.click("#failover button")
	b.see("#save-state", "9 errors")

	b.click("#language")
	b.see("nav", "设置")
	b.see(byID("error-retry.jitter"), "必须在 0 到 1 之间")
	b.shoot("settings-errors-zh")
	assert.NotContains(t, b.text(".field .error"), "must", "each error is translated")
	assert.Equal(t, "lots", b.value("retry.multiplier"), "the edit survives")
	assert.Empty(t, b.eval(`async () => {
		const [en, zh] = await Promise.all([import("./en.js"), import("./zh.js")]);
		return [...new Set(Object.keys(en.messages)).symmetricDifference(new Set(Object.keys(zh.messages)))].join();
	}`), "both languages have the same messages")
	for _, stop := range []policy.Stop{policy.NotRetried, policy.BudgetSpent, policy.WaitTooLong, policy.Outage, policy.Deadline, policy.HoldExpired, policy.Canceled} {
		assert.NotRegexp(t, "[a-z]", b.eval(`async (text) => (await import("./i18n.js")).phrase(text)`, stop+", failover to B"))
	}

	b.click("#discard")
	r.start("chinese", "m", limited(waitLimit*2))
	b.click(`nav [href="#calls"]`)
	b.see("#calls-tab", "1 个调用受阻", "等待中", "重试 1 / 5", "触发限流")
	b.click("#language")
	b.see("#calls-tab", "1 call is stuck", "Waiting", "retry 1 of 5", "Rate limited")
}
