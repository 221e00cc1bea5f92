package console_test

import (
	"fmt"
	"testing"

	"github.com/go-rod/rod"
	"github.com/go-rod/rod/lib/proto"
	"github.com/stretchr/testify/assert"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/policy"
)

func TestTwoPeopleAddToTheSameLists(t *testing.T) {
	r := newRig(t, "")
	first, second := openConsole(t, r.worker.ConsoleURL()+"/#settings"), openConsole(t, r.worker.ConsoleURL()+"/#settings")
	first.addTarget("ann")
	first.tick("hold.codes", classify.Quota)
	first.fill("fallback.keywords", "ann")
	second.addTarget("bob")
	second.tick("hold.codes", classify.Auth)
	second.fill("fallback.keywords", "bob")

	first.save()
	second.click("#save")
	second.click("#merge")
	second.see("#save-card", "3 unsaved changes", "Someone else changed fallback.keywords, failover, hold.codes")
	second.save()

	saved := r.worker.Plugin().Policy()
	assert.Equal(t, []policy.Target{{Model: "ann"}, {Model: "bob"}}, saved.Failover)
	assert.Equal(t, policy.Codes{classify.Quota, classify.Auth}, saved.Hold.Codes)
	assert.Equal(t, []string{"ann", "bob"}, saved.Fallback.Keywords)
}

func TestAConflictMustBeSettled(t *testing.T) {
	r := newRig(t, "retry: {max_retries: 4}\nfailover: [{model: a}]")
	b := openConsole(t, r.worker.ConsoleURL()+"/#settings")
	b.fill("retry.max_retries", "2")
	b.with("#failover input", func(e *rod.Element) error { return e.Input("-mine") })
	r.editConfig("4}\nfailover: [{model: a}]", "9}\nfailover: [{model: <b>theirs</b>}]")

	b.click("#save")
	b.click("#merge")
	b.see("#save-state", "2 conflicts")
	b.see(byID("conflict-retry.max_retries"), `They saved:\s+9`)
	b.see("#conflict-failover", "<b>theirs</b>")
	b.shoot("settings-conflicts")
	assert.Equal(t, "true", b.eval(`() => document.getElementById("save").disabled`))

	b.click(byID("conflict-retry.max_retries") + " .mine")
	b.click("#conflict-failover .theirs")
	b.save()
	saved := r.worker.Plugin().Policy()
	assert.Equal(t, 2, saved.Retry.MaxRetries)
	assert.Equal(t, []policy.Target{{Model: "<b>theirs</b>"}}, saved.Failover)
}

func TestMerge(t *testing.T) {
	r := newRig(t, "")
	b := openConsole(t, r.worker.ConsoleURL()+"/#settings")
	b.see("#save-state", "in force")
	// Each letter is an entry of the list, and what comes before a colon is the retry mode.
	const merge = `async (key, ...sides) => {
		const { merge, read, write } = await import("./merge.js");
		const { policy, conflicts } = merge(...sides.map((side) => {
			const [entries, mode] = side.split(":").reverse();
			const policy = { retry: { mode, codes: [] } };
			write(policy, key, [...entries]);
			return policy;
		}), [...new Set(["retry.mode", "retry.codes", key])]);
		return conflicts.length ? "conflict" : read(policy, key).join("");
	}`
	for name, c := range map[string]struct{ key, base, mine, theirs, want string }{
		"both add":                      {"failover", "a", "ab", "ac", "acb"},
		"both add the same":             {"failover", "a", "ab", "abc", "abc"},
		"an addition keeps its place":   {"failover", "ab", "xab", "abc", "xabc"},
		"each removes one":              {"failover", "abc", "bc", "ab", "b"},
		"each changes one":              {"failover", "ab", "xb", "ay", "xy"},
		"the other way round":           {"failover", "ab", "ay", "xb", "xy"},
		"I add before what they change": {"failover", "ab", "xab", "yb", "xyb"},
		"I reorder and they add":        {"failover", "ab", "ba", "abc", "bac"},
		"they reorder and I add":        {"failover", "ab", "abc", "ba", "bac"},
		"both reorder":                  {"failover", "abc", "bac", "acb", "conflict"},
		"both change one":               {"failover", "ab", "xb", "yb", "conflict"},
		"I change what they remove":     {"failover", "ab", "xb", "b", "conflict"},
		"codes have no order to clash":  {"retry.codes", "abc", "cbx", "bcy", "bxcy"},
		"they change the mode":          {"retry.codes", "whitelist:a", "whitelist:ab", "blacklist:a", "conflict"},
		"only I change the mode":        {"retry.codes", "whitelist:a", "blacklist:b", "whitelist:a", "b"},
	} {
		assert.Equal(t, c.want, b.eval(merge, c.key, c.base, c.mine, c.theirs), name)
	}
}

func TestASlowSave(t *testing.T) {
	r := newRig(t, "")
	b := openConsole(t, r.worker.ConsoleURL()+"/#settings")
	b.fill("hold.timeout", "120m")
	b.fill("retry.max_retries", "2")
	b.eval(`() => {
		const send = fetch, held = new Promise((resolve) => (window.release = resolve));
		window.saves = 0;
		window.fetch = (url, options) => options.method === "PUT" ? (saves++, held.then(() => send(url, options))) : send(url, options);
	}`)

	for clicks := 1; clicks <= 2; clicks++ {
		b.with("#save", func(e *rod.Element) error {
			if err := e.Hover(); err != nil {
				return err
			}
			return b.page.Mouse.Click(proto.InputMouseButtonLeft, clicks)
		})
	}
	b.fill("fallback.keywords", "typed meanwhile")
	b.eval(`() => release()`)
	b.see("#toast", "Saved")
	b.see("#save-state", "^1 unsaved change$")
	assert.Equal(t, "1 fallback.keywords", b.eval("() => `${saves} ${document.activeElement.id}`"))
	assert.Equal(t, []string{"2h", "typed meanwhile"}, []string{b.value("hold.timeout"), b.value("fallback.keywords")})

	b.save()
	saved := r.worker.Plugin().Policy()
	assert.Equal(t, "2 [typed meanwhile]", fmt.Sprint(saved.Retry.MaxRetries, saved.Fallback.Keywords))
}
