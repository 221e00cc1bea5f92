package cli

import (
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/llmretry/llmretry/llmtest"
)

const hostile = "red \x1b[31mtitle \x1b]0;x\a\u009b2J\r\nend"

func TestDemo(t *testing.T) {
	u := newUser(t)
	u.write("llmretry/llmretry.yaml", "not: [valid")
	u.write("tmp/keep", "")
	p := u.with("TEMPORAL_PROFILE=missing", "TMPDIR="+filepath.Join(u.home, "tmp")).ok("demo")
	for _, conclusion := range []string{"Stated wait obeyed", "saw 1 request", "Rescued by the fallback stage"} {
		assert.Contains(t, p.stdout.String(), conclusion)
	}
	assert.Zero(t, u.requests(), "the user's provider is left alone")
	left, err := os.ReadDir(filepath.Join(u.home, "tmp"))
	require.NoError(t, err)
	assert.Len(t, left, 1)
}

func TestPipedAnswerIsExactAndAlone(t *testing.T) {
	u := newUser(t, llmtest.Answer(hostile))
	p := u.command("run", "--data-dir", "data", "--model", "m", "-")
	p.cmd.Stdin = strings.NewReader("你好\n")
	p.start().exits(0)

	assert.Equal(t, hostile, p.stdout.String())
	assert.Empty(t, p.stderr.String())
	assert.JSONEq(t, `{"model":"m","messages":[{"role":"user","content":"你好\n"}]}`, string(u.provider.Requests()[0].Body))
	dir, err := os.Stat(filepath.Join(u.home, "data"))
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o700), dir.Mode().Perm())
}

func TestRequestFileFromWindowsArrivesUnchanged(t *testing.T) {
	u := newUser(t, llmtest.CallTool("f", "{}"))
	var file []byte
	for _, unit := range utf16.Encode([]rune("\ufeff{\r\n \"seed\": 9007199254740993,\r\n \"temperature\": 0, \"messages\": [\"é\"]\r\n}\r\n")) {
		file = append(file, byte(unit), byte(unit>>8))
	}
	p := u.ok("run", "--request", u.write("r.json", string(file)))
	assert.Equal(t, `{"seed":9007199254740993,"temperature":0,"messages":["é"]}`, string(u.provider.Requests()[0].Body))
	assert.Equal(t, "f", p.json("choices.0.message.tool_calls.0.function.name"), "an answer that is not text is printed as JSON")
}

func TestOtherAPIsAndProviders(t *testing.T) {
	u := newUser(t)
	// The default provider's missing key is of no concern to a call that goes elsewhere.
	u.write("llmretry/llmretry.yaml", "providers:\n  default: {api_key_env: UNSET}\n  second: {base_url: "+u.provider.URL+"}\n")
	assert.Equal(t, "ok", u.ok("run", "--provider", "second", "--api", "responses", "--model", "m", "hi").stdout.String())
	p := u.ok("run", "--provider", "second", "--json", "--request", u.write("e.json", `{"model":"m","input":["abc"]}`))
	assert.Equal(t, "[3,1]", p.json("response.data.0.embedding"))
	assert.Equal(t, "/v1/responses", u.provider.Requests()[0].URI)
	assert.Equal(t, "/v1/embeddings", u.provider.Requests()[1].URI)
}

func TestEveryFailedAttemptIsPrintedOnce(t *testing.T) {
	u := newUser(t, llmtest.Fail(http.StatusServiceUnavailable, "overloaded "+hostile))
	p := u.fails(call("c", "--json", "--config", u.write("c.yaml", quick))...)

	assert.Equal(t, "SERVER", p.json("error.code"))
	assert.Equal(t, `["retry","retry","retry","fallback","fallback"]`, p.json("attempts.#.stage"))
	assert.Equal(t, 5, u.requests())
	assert.Regexp(t, `(?s)first attempt failed.* retry 1 failed.* retry 2 failed.*fallback retry 1 failed.*fallback retry 2 failed`, p.stderr.String())
	assert.Equal(t, 5, strings.Count(p.stderr.String(), "failed: SERVER"))
	assert.NotRegexp(t, `[\x1b\a\r\x{9b}]`, p.stderr.String())
}

func TestPipedStreamGoesToStandardError(t *testing.T) {
	u := newUser(t, llmtest.Step{Text: "wrong words that break off here", Cut: true}, llmtest.Answer("the right words"))
	p := u.ok(call("c", "--stream")...)
	assert.Equal(t, "the right words", p.stdout.String())
	assert.Regexp(t, `(?s)^wrong words.*\[void.*the right words`, p.stderr.String())
}

func TestEchoedKeyIsNeitherShownNorStored(t *testing.T) {
	const key = "hunter2-hunter2-hunter2"
	u := newUser(t, llmtest.Fail(http.StatusInternalServerError, "choked on "+key), llmtest.Answer("your key is "+key)).with("OPENAI_API_KEY=" + key)
	p := u.ok(call("c", "--data-dir", "data", "--stream", "--verbose", "--json")...)
	require.Equal(t, "Bearer "+key, u.provider.Requests()[0].Header.Get("Authorization"))
	assert.Contains(t, p.stderr.String(), "choked on [redacted]")
	assert.Contains(t, p.stderr.String(), "level=WARN", "--verbose shows the log")
	assert.NotContains(t, p.String(), key)

	files, err := filepath.Glob(filepath.Join(u.home, "data", "*"))
	require.NoError(t, err)
	var stored []byte
	for _, file := range files {
		content, err := os.ReadFile(file)
		require.NoError(t, err)
		stored = append(stored, content...)
	}
	assert.True(t, strings.Contains(string(stored), "choked on [redacted]"), "the search can find what is stored")
	assert.False(t, strings.Contains(string(stored), key))
}

func TestBadInputGetsOneClearMessage(t *testing.T) {
	u := newUser(t)
	prompt := func(more ...string) []string { return append([]string{"run", "--model", "m", "hi"}, more...) }
	request := func(name, text string) []string { return []string{"run", "--request", u.write(name, text)} }
	const invalid = "INVALID_REQUEST"
	for name, c := range map[string]struct {
		args          []string
		code, message string
	}{
		"unknown command": {[]string{"rnu"}, invalid, `unknown command "rnu"`},
		"unknown flag":    {prompt("--mood"), invalid, "unknown flag: --mood"},
		"no prompt":       {[]string{"run"}, invalid, "needs --model M PROMPT"},
		"no model":        {[]string{"run", "hi"}, invalid, "needs --model"},
		"unquoted prompt": {prompt("there"), invalid, "put it in quotes"},
		"both":            {prompt("--request", "r.json"), invalid, "not both"},
		"unknown API":     {prompt("--api", "images"), invalid, `not "images"`},
		"broken JSON":     {request("a.json", "{\n  \"é\": 1,,\n}"), invalid, "a.json: not valid JSON at line 2, column 10"},
		"not an object":   {request("b.json", "[]"), invalid, "must be a JSON object"},
		"ambiguous API":   {request("c.json", `{"model":"m","input":"hi"}`), invalid, "--api responses or --api embeddings"},
		"Latin-1":         {request("d.json", "{\"messages\":[\"caf\xe9\"]}"), invalid, "not UTF-8"},
		"huge request":    {request("e.json", strings.Repeat(" ", 65<<20)), "REQUEST_TOO_LARGE", "over the limit"},
		"missing config":  {prompt("--config", "none.yaml"), invalid, "none.yaml"},
		"broken config":   {prompt("--config", u.write("a.yaml", "retry: {max_retrys: 1}")), invalid, "retry.max_retrys: unknown key"},
		"no key":          {prompt("--config", u.write("b.yaml", "providers: {p: {api_key_env: UNSET}}")), "AUTH", "UNSET is not set"},
		"no provider":     {prompt("--provider", "p"), invalid, `no provider is named "p"`},
		"no selection":    {[]string{"retry"}, invalid, "needs an ID, or --all"},
		"unknown code":    {[]string{"status", "--code", "SLOW"}, invalid, `unknown code "SLOW"`},
		"unknown id":      {[]string{"cancel", "nobody"}, "NOT_FOUND", `"nobody"`},
	} {
		t.Run(name, func(t *testing.T) {
			u := u.with()
			u.t = t
			plain := u.fails(c.args...)
			assert.Contains(t, plain.stderr.String(), c.message)
			assert.NotContains(t, plain.stderr.String(), "Usage")
			assert.Empty(t, plain.stdout.String())

			asJSON := u.fails(append(c.args, "--json")...)
			assert.Equal(t, c.code, asJSON.json("error.code"))
			assert.Contains(t, asJSON.json("error.message"), c.message)
			assert.Equal(t, "[]", asJSON.json("attempts"))
		})
	}
	assert.Zero(t, u.requests())
}

func TestVersion(t *testing.T) {
	assert.Regexp(t, `^llmretry \S+ \(go1\.`, newUser(t).ok("--version").stdout.String())
}
