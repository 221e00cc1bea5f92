package cli

import (
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const llamaKey, llamaContext = "llama-test-key", 4096

func TestAgainstLlamaServer(t *testing.T) {
	program, err := exec.LookPath("llama-server")
	if err != nil {
		t.Skip("no llama-server on PATH; .ci/run installs one")
	}
	u, port := newUser(t), freePort(t)
	root := "http://127.0.0.1:" + port
	u = u.with("OPENAI_BASE_URL="+root+"/v1", "OPENAI_API_KEY="+llamaKey)
	u.write("tiny.gguf", string(tinyModel()))
	u.write("llmretry/llmretry.yaml", "retry: {max_retries: 30, max_delay: 1s}")
	launch := func() *process {
		p := u.command("--model", "tiny.gguf", "--offline", "--host", "127.0.0.1", "--port", port, "--api-key", llamaKey,
			"--ctx-size", strconv.Itoa(llamaContext), "--parallel", "1", "--threads", "1")
		p.cmd.Path = program
		return p.start()
	}
	ask := func(prompt string, tokens int, more ...string) []string {
		request := fmt.Sprintf(`{"model":"tiny","max_tokens":%d,"messages":[{"role":"user","content":%q}]}`, tokens, prompt)
		return append([]string{"run", "--json", "--request", u.write("request.json", request)}, more...)
	}
	server := launch()
	require.Eventually(t, func() bool { return healthy(root) }, waitLimit, 50*time.Millisecond, "%s", server)
	const text = "response.choices.0.message.content"

	p := u.ok(ask("hello", 20)...)
	assert.Regexp(t, `^[a-z ]+$`, p.json(text), "success")
	assert.Equal(t, "20", p.json("response.usage.completion_tokens"))

	p = u.ok(ask("hello", 20, "--stream")...)
	assert.Regexp(t, `^[a-z ]+$`, p.json(text), "stream")
	assert.Equal(t, p.json(text)+"\n", p.stderr.String(), "the live tokens are the answer")

	p = u.with("OPENAI_API_KEY=wrong").fails(ask("hello", 20)...)
	assert.Equal(t, `["AUTH"]`, p.json("attempts.#.code"), "wrong key")

	p = u.fails(ask(strings.Repeat("a", 2*llamaContext), 20)...)
	assert.Equal(t, `["CONTEXT_WINDOW_EXCEEDED"]`, p.json("attempts.#.code"), "overflow")

	const long = 3000
	p = u.start(ask("hello", long, "--stream")...)
	require.Eventually(t, func() bool { return p.stderr.String() != "" }, waitLimit, time.Millisecond)
	server.kill()
	p.says("[void")
	launch()
	assert.Equal(t, "TRANSPORT", p.exits(0).json("attempts.0.code"), "a kill in mid-stream")
	assert.InDelta(t, long, len(p.json(text)), 20, "one whole answer, with nothing of the first")
}

func freePort(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

func healthy(root string) bool {
	resp, err := (&http.Client{Timeout: time.Second}).Get(root + "/health")
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	return resp.StatusCode == http.StatusOK
}
