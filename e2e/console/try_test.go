package console_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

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

func TestTryFollowsASaveAndTheRules(t *testing.T) {
	r := newRig(t, "rules: []")
	b := openConsole(t, r.worker.ConsoleURL()+"/#settings")
	b.fill("retry.max_retries", "2")
	b.click(`nav [href="#try"]`)
	b.fill("try-text", "HTTP/1.1 503\n\nthe hamster is asleep")
	b.see("#verdict", "1 unsaved change", "SERVER 503", "2 times")

	b.click(`nav [href="#settings"]`)
	b.save()
	b.click(`nav [href="#try"]`)
	b.see("#verdict", "the policy in force", "2 times")

	r.editConfig("rules: []", "rules: [{name: pets, contains: [hamster], code: QUOTA}]")
	b.see("#verdict", "QUOTA 503", "pets")
}

func TestTryReadsATerminalAndALog(t *testing.T) {
	r := newRig(t, "")
	b := openConsole(t, r.worker.ConsoleURL()+"/#try")
	b.click("#samples button")
	b.see("#verdict", "RATE_LIMIT 429", `Stated wait\s+20s`)

	b.fill("try-text", `$ curl -i https://llm.test/v1/chat/completions \
    -d @request.json
  % Total    % Received % Xferd  Average Speed   Time    Time     Time  Current
                                 Dload  Upload   Total   Spent    Left  Speed
  0     0    0     0    0     0      0      0 --:--:-- --:--:-- --:--:--     0HTTP/2 429
retry-after: 42

{"error":{"message":"Slow down"}}`)
	b.see("#verdict", "RATE_LIMIT 429", `Stated wait\s+42s`)
	assert.Empty(t, b.text(".caveats"))

	b.fill("try-text", `2027/01/04 10:00:00 Post "https://llm.test/v1": tls: failed to verify certificate: x509: certificate signed by unknown authority`)
	b.see("#verdict", "AUTH", "does not retry", "got no response")

	b.fill("try-text", "the printer is on fire")
	b.see("#verdict", "does not decide the code", "401, 403 → AUTH")
	b.shoot("try-undecided")
	b.fill("try-status", "503")
	b.see("#verdict", "SERVER 503", "No headers were read")

	b.click("#language")
	b.see("#verdict", "状态码表明提供方出错", "没有读到响应头")
	b.shoot("try-caveat-zh")
}
