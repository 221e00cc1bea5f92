package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/sjson"
	"go.temporal.io/sdk/worker"

	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/workflows"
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

	toolLoopGoesOnAfterCutArguments(t, root)

	const long = 3000
	p = u.start(ask("hello", long, "--stream")...)
	require.Eventually(t, func() bool { return p.stderr.String() != "" }, waitLimit, time.Millisecond)
	server.kill()
	p.says("[void")
	launch()
	assert.Equal(t, "TRANSPORT", p.exits(0).json("attempts.0.code"), "a kill in mid-stream")
	assert.InDelta(t, long, len(p.json(text)), 20, "one whole answer, with nothing of the first")
}

// The tiny model cannot call a tool, so a script takes its first turn and passes on the rest.
func toolLoopGoesOnAfterCutArguments(t *testing.T, root string) {
	post := func(body []byte) llmtest.Step {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, root+"/v1/chat/completions", bytes.NewReader(body))
		request.Header.Set("Authorization", "Bearer "+llamaKey)
		resp, err := (&http.Client{Timeout: waitLimit}).Do(request)
		if !assert.NoError(t, err) {
			return llmtest.Fail(http.StatusBadGateway, err.Error())
		}
		defer resp.Body.Close()
		answer, _ := io.ReadAll(resp.Body)
		return llmtest.Step{Status: resp.StatusCode, Body: string(answer)}
	}
	const cut = `{"path":"a`
	provider := llmtest.NewProviderFunc(func(r llmtest.Request) llmtest.Step {
		if r.Number == 1 {
			return llmtest.Step{FinishReason: "length", ToolCalls: []llmtest.ToolCall{{Name: "read", Arguments: cut}}}
		}
		verbatim, _ := sjson.SetBytes(r.Body, "messages.1.tool_calls.0.function.arguments", cut)
		assert.NotEqual(t, http.StatusOK, post(verbatim).Status, "the server refuses the arguments as they came")
		return post(r.Body)
	})
	defer provider.Close()

	env := llmtest.NewEnvironment(worker.Options{Plugins: []worker.Plugin{provider.Plugin()}, DeadlockDetectionTimeout: waitLimit})
	env.ExecuteWorkflow(workflows.AgentWorkflow, workflows.Input{Request: json.RawMessage(
		`{"model":"tiny","max_tokens":10,"messages":[{"role":"user","content":"go"}],"tools":[{"type":"function","function":{"name":"read","parameters":{"type":"object"}}}]}`)})
	var result workflows.AgentResult
	require.NoError(t, env.GetWorkflowResult(&result))
	assert.Regexp(t, `^[a-z ]+$`, result.Text())
	assert.Len(t, provider.Requests(), 2)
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
