package console_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/go-rod/rod"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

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
	b.tick("hold.codes", classify.Quota)
	b.addTarget("small")
	b.shoot("settings-edited")
	b.save()
	assert.Contains(t, r.config(), "failover: [{model: small}]\nhold:\n  codes: [QUOTA]\n")
	retry := r.worker.Plugin().Policy().Retry
	assert.True(t, retry.Mode == policy.Blacklist && !slices.Contains(retry.Codes, classify.Server), "a new mode brings its own codes")

	b.click("#reset")
	b.see("#schedule", "8 retries")
	b.save()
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

func TestEveryKeyCanBeSaved(t *testing.T) {
	r := newRig(t, "")
	b := openConsole(t, r.worker.ConsoleURL()+"/#settings")
	typed := map[string]string{
		"retry.max_retries": "7", "retry.initial_delay": "1s", "retry.max_delay": "20s", "retry.multiplier": "3",
		"retry.jitter": "0.2", "retry.max_retry_after": "5m", "fallback.keywords": "ours", "fallback.stock_keywords": "busy",
		"fallback.max_retries": "2", "fallback.initial_delay": "3s", "fallback.max_delay": "40s", "fallback.jitter": "0.3",
		"outage.timeout": "0s", "hold.timeout": "2h",
		"timeouts.request": "4m", "timeouts.idle": "3m", "timeouts.call": "6h", "timeouts.heartbeat": "15s",
	}
	for key, text := range typed {
		b.fill(key, text)
	}
	for _, key := range []string{"enabled", "fallback.enabled", "fallback.case_sensitive", "output.check"} {
		b.click(`label[for="` + key + `"]`)
	}
	b.click(`[value="blacklist"]`)
	b.click(`[value="cap"]`)
	b.tick("hold.codes", classify.Quota)
	b.addTarget("small")
	assert.Empty(t, b.text(".field:not(.edited)"), "the test changes every key")
	b.save()

	saved, err := json.Marshal(r.worker.Plugin().Policy())
	require.NoError(t, err)
	assert.Equal(t, `[false,false,true,false,"blacklist","cap",["QUOTA"],[{"model":"small"}]]`,
		gjson.GetBytes(saved, "[enabled,fallback.enabled,fallback.case_sensitive,output.check,retry.mode,retry.retry_after,hold.codes,failover]").Raw)
	b = openConsole(t, r.worker.ConsoleURL()+"/#settings")
	b.see("#save-state", "in force")
	for key, text := range typed {
		assert.Equal(t, text, gjson.GetBytes(saved, key).Array()[0].String(), key)
		assert.Equal(t, text, b.value(key), key)
	}
	assert.Equal(t, "fallback.case_sensitive", b.eval(`() => [...document.querySelectorAll("[role=switch]:checked")].map((e) => e.id).join()`))

	b.fill("outage.timeout", " ")
	b.save()
	assert.Nil(t, r.worker.Plugin().Policy().Outage.Timeout)
	assert.Equal(t, "automatic", b.eval(`() => document.getElementById("outage.timeout").placeholder`))
}

func TestCodesSurviveTheModeAny(t *testing.T) {
	for mode, codes := range map[policy.Mode]policy.Codes{
		policy.Whitelist: {classify.Server, classify.Unknown},
		policy.Blacklist: {classify.Auth},
	} {
		t.Run(string(mode), func(t *testing.T) {
			r := newRig(t, fmt.Sprintf("retry: {mode: %s, codes: %s}", mode, strings.ReplaceAll(fmt.Sprint(codes), " ", ", ")))
			b := openConsole(t, r.worker.ConsoleURL()+"/#settings")
			for _, reopen := range []bool{false, true} {
				b.click(`[value="any"]`)
				b.save()
				if reopen {
					b = openConsole(t, r.worker.ConsoleURL()+"/#settings")
				}
				b.click(`[value="whitelist"]`)
				b.click(`[value="blacklist"]`)
				b.click(`[value="` + string(mode) + `"]`)
				b.save()
				assert.Equal(t, codes, r.worker.Plugin().Policy().Retry.Codes)
			}
		})
	}
}

func TestAFailoverRow(t *testing.T) {
	r := newRig(t, "failover:\n  # The cheap one.\n  - model: small # for now\n  - {provider: backup, model: big} # dear\n")
	before := r.config()
	b := openConsole(t, r.worker.ConsoleURL()+"/#settings")
	b.await([]string{"^the call's own provider$"}, `() => document.querySelector("#failover select")?.selectedOptions[0].text`)

	b.with("#failover input", func(e *rod.Element) error { return e.Input("er") })
	b.with("#failover .pair:nth-child(2) input", func(e *rod.Element) error { return e.Input("ger") })
	b.save()
	assert.Equal(t, strings.NewReplacer("small", "smaller", "big", "bigger").Replace(before), r.config())
}

func TestThePlotShowsOnlyRetriesThatHappen(t *testing.T) {
	r := newRig(t, "retry: {codes: [SERVER]}")
	b := openConsole(t, r.worker.ConsoleURL()+"/#settings")
	b.see("#schedule", "8 retries", "SERVER")
	b.fill("timeouts.call", "2s")
	b.see("#schedule", "2 retries", "deadline allows no more")
	b.fill("timeouts.call", "0s")
	b.tick("retry.codes", classify.Server)
	b.see("#schedule", "Fallback stage × 3", "3 retries", "retries no code")
	b.fill("fallback.stock_keywords", " ")
	b.see("#schedule", "One attempt, and no retry")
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

	b.click("#discard")
	r.start("chinese", "m", limited(waitLimit*2))
	b.click(`nav [href="#calls"]`)
	b.see("#calls-tab", "1 个调用受阻", "等待中", "重试 1 / 5", "触发限流")
	b.click("#language")
	b.see("#calls-tab", "1 call is stuck", "Waiting", "retry 1 of 5", "Rate limited")
}

func (b *tab) save() {
	b.t.Helper()
	b.click("#save")
	b.see("#save-state", "in force")
}

func (b *tab) tick(key string, code classify.Code) {
	b.t.Helper()
	b.click(byID(key) + ` [value="` + string(code) + `"]`)
}

func (b *tab) addTarget(model string) {
	b.t.Helper()
	b.click("#failover > button")
	b.with("#failover .pair:last-of-type input", func(e *rod.Element) error { return e.Input(model) })
}
