package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

const savedThrottle = "HTTP/2 429\r\nretry-after: 7\r\n\r\n" + `{"error":{"message":"Rate limit reached"}}`

func TestExplainJSON(t *testing.T) {
	const key = "hunter2-hunter2"
	u := newUser(t).with("OPENAI_API_KEY=" + key)
	const ok = "HTTP/1.1 200 OK\n\n"
	cases := []struct{ name, saved, want string }{
		{"throttled", savedThrottle, `["RATE_LIMIT",true,7000,true]`},
		{"with a BOM", "\ufeff" + savedThrottle, `["RATE_LIMIT",true,7000,true]`},
		{"wait too long", strings.Replace(savedThrottle, "7", "7200", 1), `["RATE_LIMIT",true,7200000,true]`},
		{"echoed key", "HTTP/1.1 401\n\nbad key " + key, `["AUTH",false,null,false]`},
		{"own keyword", "HTTP/1.1 400\n\nflumph", `["INVALID_REQUEST",false,null,true]`},
		{"cut stream", ok + `data: {"choices":[{"delta":{"content":"a"}}]}` + "\n\n", `["TRANSPORT",true,null,true]`},
		{"too large", ok + `{"choices":[{"message":{"content":"` + strings.Repeat("a", 32<<20) + `"}}]}`, `["REQUEST_TOO_LARGE",false,null,false]`},
		{"answer", ok + `{"choices":[{"message":{"content":"a"},"finish_reason":"stop"}]}`, `[null,false,null,false]`},
		{"bare CRs", strings.ReplaceAll(savedThrottle, "\n", ""), `[null,false,null,false,"its lines end in a bare carriage return: save it with LF or CRLF line ends"]`},
		{"empty", "", `[null,false,null,false,"not an HTTP response: it is empty"]`},
	}
	config := "retry: {mode: blacklist, codes: [AUTH, INVALID_REQUEST]}\nfallback: {keywords: [flumph]}"
	args := []string{"explain", "--json", "--config", u.write("c.yaml", config)}
	for _, c := range cases {
		args = append(args, u.write(c.name, c.saved))
	}
	p := u.fails(args...)
	lines := strings.Split(strings.TrimSpace(p.stdout.String()), "\n")
	require.Len(t, lines, len(cases))
	for i, c := range cases {
		assert.Equal(t, c.want, gjson.Get(lines[i], "[code,retry,wait_ms,fallback,error]").Raw, c.name)
		assert.NotEmpty(t, gjson.Get(lines[i], "reason").Str, c.name)
	}
	assert.NotContains(t, p.String(), key)
}

func TestExplainShowsTheRuleAndTheSchedule(t *testing.T) {
	u := newUser(t)
	u.write("llmretry/llmretry.yaml", "retry: {max_retries: 2}")
	out := u.ok("explain", u.write("r", "HTTP/1.1 503\n\noverloaded")).stdout.String()
	assert.Regexp(t, `(?s)^r: SERVER \(HTTP 503\): overloaded\n  rule +\S+: .*retries after 500ms, 1s\n.*"overloaded": retries after 2s, 4s, 8s\n.*retries used up`, out)
}

// exports returns the folder with one call's history, as the Temporal CLI and the Web UI saved it.
func exports(t testing.TB) string {
	dir, err := filepath.Abs("testdata/exports")
	require.NoError(t, err)
	return dir
}

func TestReplayTakesEveryExport(t *testing.T) {
	assert.Equal(t, 3, strings.Count(newUser(t).ok("replay", exports(t)).stdout.String(), "ok "))
}

func TestReplaySaysWhatIsWrongAndWhere(t *testing.T) {
	u := newUser(t)
	saved, err := os.ReadFile(filepath.Join(exports(t), "temporal-cli.json"))
	require.NoError(t, err)
	edited := func(old, replacement string) string { return strings.Replace(string(saved), old, replacement, 1) }
	for name, c := range map[string]struct{ text, want string }{
		"first activity": {edited(`"llmretry-1-1"`, `"other"`), "workflow task 1, at events 4 to 6"},
		"timer":          {edited(`"timerId": "25"`, `"timerId": "99"`), "workflow task 4, at events 23 to 25"},
		"last activity":  {edited(`"llmretry-1-4"`, `"other"`), "workflow task 7, at events 41 to 43"},
		"own workflow":   {edited(`"llmretry.Chat"`, `"Mine"`), "llmtest.Replay"},
		"a table":        {"Progress:\n  ID  Time  Type", "workflow show -o json"},
	} {
		assert.Contains(t, u.fails("replay", u.write(name, c.text)).stdout.String(), c.want, name)
	}
}
