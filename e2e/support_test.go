package e2e

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/llmretry/llmretry/llmtest"
)

// supportApp is examples/support as a process, with a reader of one chat's live text.
type supportApp struct {
	*rig
	program string
	args    []string
	process *exec.Cmd
	chat    string

	mu    sync.Mutex
	shown map[string][]string
}

func (a *supportApp) start() {
	a.process = exec.CommandContext(a.ctx, a.program, append([]string{"-listen", "127.0.0.1:0"}, a.args...)...)
	a.process.Env = exampleEnv(a.provider)
	out, err := a.process.StdoutPipe()
	require.NoError(a.t, err)
	require.NoError(a.t, a.process.Start())
	lines, address, found := bufio.NewScanner(out), "", false
	for !found && lines.Scan() {
		address, found = strings.CutPrefix(lines.Text(), "The chat is at ")
	}
	require.True(a.t, found, "the example did not start")
	go func() { _, _ = io.Copy(io.Discard, out) }()
	a.chat = address + "/chats/" + a.id
	go a.watch(a.chat + "/live")
}

func (a *supportApp) kill() {
	_ = a.process.Process.Kill()
	_ = a.process.Wait()
}

func (a *supportApp) watch(url string) {
	live, err := send(a.ctx, http.MethodGet, url, "")
	if err != nil {
		return
	}
	defer live.Body.Close()
	for events := bufio.NewScanner(live.Body); events.Scan(); {
		if event := gjson.Parse(strings.TrimPrefix(events.Text(), "data: ")); event.IsObject() {
			a.mu.Lock()
			a.shown[event.Get("message").Str] = append(a.shown[event.Get("message").Str], event.Get("text").Str)
			a.mu.Unlock()
		}
	}
}

func (a *supportApp) awaitShown(message, text string) (earlier []string) {
	a.eventually(fmt.Sprintf("%q to be shown", text), func() bool {
		a.mu.Lock()
		defer a.mu.Unlock()
		earlier = a.shown[message]
		return len(earlier) > 0 && strings.HasPrefix(earlier[len(earlier)-1], text)
	})
	return earlier
}

func send(ctx context.Context, method, url, body string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	return http.DefaultClient.Do(request)
}

// fetch returns a response's text, or else the error's.
func fetch(ctx context.Context, method, url, body string) string {
	resp, err := send(ctx, method, url, body)
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(resp.Body)
	return string(text)
}

func (a *supportApp) say(message, text string) string {
	return fetch(a.ctx, http.MethodPost, a.chat+"/messages/"+message, text)
}

func (a *supportApp) approve() {
	a.eventually("the refund to wait", func() bool { return fetch(a.ctx, http.MethodGet, a.chat+"/refunds", "") == "1042" })
	require.Empty(a.t, fetch(a.ctx, http.MethodPost, a.chat+"/refunds/1042/approve", ""))
}

func TestExampleSupportChat(t *testing.T) {
	greeting := "one two" + strings.Repeat(" and more", 20)
	var drained atomic.Bool
	own := llmtest.DeepSeek.NewProviderFunc(func(r llmtest.Request) llmtest.Step {
		switch {
		case drained.Load():
			return noCredit
		case r.Number <= 2:
			return llmtest.Step{Text: greeting, Stall: r.Number == 1}
		default:
			return llmtest.CallTool("refund", `{"id":"1042"}`)
		}
	})
	backup := llmtest.Gemini.NewProviderFunc(func(r llmtest.Request) llmtest.Step {
		return llmtest.Answer(fmt.Sprint(gjson.GetBytes(r.Body, "messages.#"), " messages, and ", gjson.GetBytes(r.Body, `messages.#(role=="tool").content`)))
	})
	t.Cleanup(backup.Close)
	dir := t.TempDir()
	app := &supportApp{rig: newRig(t, own, setup{}), program: filepath.Join(dir, "support.exe"), shown: map[string][]string{}}
	runExample(t, own, "../examples/support", "go", "build", "-o", app.program)
	config := filepath.Join(dir, "llmretry.yaml")
	require.NoError(t, os.WriteFile(config, fmt.Appendf(nil,
		"providers: {default: {base_url: %q}, backup: {base_url: %q}}\nfailover: [{provider: backup}]\ntimeouts: {heartbeat: 3s}", own.URL, backup.URL), 0o600))
	app.args = []string{"-config", config}
	app.start()
	defer app.kill()

	// A kill in mid-stream.
	go fetch(app.ctx, http.MethodPost, app.chat+"/messages/m1", "hello")
	app.awaitShown("m1", "one two")
	app.kill()
	app.start()
	assert.Equal(t, greeting, app.say("m1", "hello"))
	for _, text := range app.awaitShown("m1", greeting) {
		assert.True(t, strings.HasPrefix(greeting, text), "%q was shown", text)
	}

	// A kill during the approval, and then failover.
	go fetch(app.ctx, http.MethodPost, app.chat+"/messages/m2", "a refund, please")
	app.eventually("the refund to wait", func() bool { return fetch(app.ctx, http.MethodGet, app.chat+"/refunds", "") == "1042" })
	app.kill()
	drained.Store(true)
	app.start()
	app.approve()
	assert.Equal(t, "6 messages, and Order 1042 is refunded.", app.say("m2", "a refund, please"))

	// Long messages, several at once, until the chat has continued as new.
	answers, workflowID := map[string]bool{}, "support-"+app.id
	firstRun := app.temporal.GetWorkflow(app.ctx, workflowID, "").GetRunID()
	for app.temporal.GetWorkflow(app.ctx, workflowID, "").GetRunID() == firstRun || len(answers) < 12 {
		other := make(chan string)
		go func(n int) { other <- app.say(fmt.Sprint("short-", n), "hi") }(len(answers))
		answers[app.say(fmt.Sprint("long-", len(answers)), strings.Repeat("word ", 180_000))] = true
		answers[<-other] = true
		require.NoError(t, app.ctx.Err())
	}
	for n := range len(answers) {
		assert.Contains(t, answers, fmt.Sprint(8+2*n, " messages, and Order 1042 is refunded."), "each message is answered once, with all before it")
	}
	assert.Len(t, own.Requests(), 4)

	// With no config and no key, the script answers.
	app.kill()
	app.args, app.id = nil, app.id+"-scripted"
	app.start()
	assert.Contains(t, app.say("m1", "where is my order?"), "one teapot")
	refunded := make(chan string)
	go func() { refunded <- app.say("m2", "a refund") }()
	app.approve()
	assert.Contains(t, <-refunded, "is refunded")
	stored := "../examples/support/testdata/refund.json"
	if _, missing := os.Stat(stored); *recordTo != "" && missing != nil {
		require.NoError(t, llmtest.Record(app.ctx, app.temporal, "support-"+app.id, stored))
	}
}
