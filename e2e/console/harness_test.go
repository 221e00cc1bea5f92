// Package console_test drives the console and Temporal's Web UI in headless
// Chromium, against the standalone worker and the real server.
package console_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"go.temporal.io/sdk/client"

	"github.com/llmretry/llmretry"
	"github.com/llmretry/llmretry/internal/embedded"
	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/starter"
	"github.com/llmretry/llmretry/worker"
	"github.com/llmretry/llmretry/workflows"
)

const waitLimit = 30 * time.Second

var (
	serverAddr, webUI string
	quiet             = slog.New(slog.DiscardHandler)
)

func TestMain(m *testing.M) {
	code, err := run(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func run(m *testing.M) (int, error) {
	server, err := embedded.Start(context.Background(), embedded.Options{})
	if err != nil {
		return 0, err
	}
	ui, err := embedded.StartUI(server.Addr(), 0)
	if err != nil {
		return 0, errors.Join(err, server.Close())
	}
	serverAddr, webUI = server.Addr(), ui.URL()
	code := m.Run()
	closeBrowser()
	return code, errors.Join(ui.Close(), server.Close())
}

// rig is a worker with its console, its config file and its provider. The
// console shows the whole namespace, so tests run one at a time.
type rig struct {
	*starter.Client
	t        testing.TB
	worker   *worker.Worker
	file     string
	ownTypes map[string]bool

	mu      sync.Mutex
	scripts map[string][]llmtest.Step
	sent    map[string]int
}

// newRig starts a worker on config, to which it adds the providers "openai" and "backup".
func newRig(t testing.TB, config string, configure ...func(*worker.Options)) *rig {
	t.Helper()
	r := &rig{
		t: t, file: filepath.Join(t.TempDir(), "llmretry.yaml"),
		ownTypes: map[string]bool{}, scripts: map[string][]llmtest.Step{}, sent: map[string]int{},
	}
	provider := llmtest.NewProviderFunc(r.play)
	config += fmt.Sprintf("\nproviders:\n  openai: {base_url: %q}\n  backup: {base_url: %[1]q}\n", provider.URL)
	require.NoError(t, os.WriteFile(r.file, []byte(config), 0o600))

	options := worker.Options{
		Plugin: llmretry.Options{ConfigFile: r.file}, Temporal: client.Options{HostPort: serverAddr},
		TaskQueue: t.Name(), Listen: "127.0.0.1:0", WebUI: webUI, Logger: quiet,
	}
	for _, change := range configure {
		change(&options)
	}
	var err error
	r.worker, err = worker.Start(t.Context(), options)
	require.NoError(t, err)
	t.Cleanup(r.worker.Stop)
	t.Cleanup(provider.Close)
	r.Client = starter.New(r.worker.Client(), starter.Options{TaskQueue: options.TaskQueue})
	return r
}

// play follows the script of the call that the prompt names, and then repeats its last step.
func (r *rig) play(request llmtest.Request) llmtest.Step {
	id := gjson.GetBytes(request.Body, "messages.0.content").String()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sent[id]++
	return r.scripts[id][min(r.sent[id], len(r.scripts[id]))-1]
}

func (r *rig) requests(id string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.sent[id]
}

// start starts a call to target, which is "model" or "provider/model".
func (r *rig) start(id, target string, script ...llmtest.Step) {
	r.t.Helper()
	r.startWith(starter.CallOptions{ID: id}, target, script...)
}

func (r *rig) startWith(options starter.CallOptions, target string, script ...llmtest.Step) {
	r.t.Helper()
	if provider, model, ok := strings.Cut(target, "/"); ok {
		options.Provider, target = provider, model
	}
	_, err := r.Start(r.t.Context(), workflows.ChatWorkflow, r.script(options.ID, target, script...), options)
	require.NoError(r.t, err)
}

// script returns the request of a call that will meet these steps, and ends its workflow with the test.
func (r *rig) script(id, model string, steps ...llmtest.Step) json.RawMessage {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.scripts[id] = steps
	r.t.Cleanup(func() { _ = r.worker.Client().TerminateWorkflow(context.Background(), id, "", "test over") })
	return fmt.Appendf(nil, `{"model":%q,"messages":[{"role":"user","content":%q}]}`, model, id)
}

func (r *rig) wait(id string) (result workflows.ChatResult, err error) {
	ctx, cancel := context.WithTimeout(r.t.Context(), waitLimit)
	defer cancel()
	err = r.Wait(ctx, id, &result, nil)
	return result, err
}

// await returns once a call waits at a position such as "retry 2 of 5", or is held.
func (r *rig) await(id, position string) {
	r.t.Helper()
	require.Eventually(r.t, func() bool {
		calls, err := r.List(r.t.Context(), starter.Filter{WorkflowID: id})
		return err == nil && len(calls) > 0 && calls[0].State != starter.Running && calls[0].Position() == position
	}, waitLimit, 50*time.Millisecond, "%s never reached %s", id, position)
}

func (r *rig) config() string {
	r.t.Helper()
	text, err := os.ReadFile(r.file)
	require.NoError(r.t, err)
	return string(text)
}

func (r *rig) editConfig(from, to string) {
	r.t.Helper()
	require.Contains(r.t, r.config(), from)
	require.NoError(r.t, os.WriteFile(r.file, []byte(strings.Replace(r.config(), from, to, 1)), 0o600))
}

func limited(wait time.Duration) llmtest.Step {
	return llmtest.Fail(429, "Rate limit reached for requests").RetryAfter(wait)
}

var noCredit = llmtest.Step{
	Status: 429,
	Body:   `{"error":{"message":"You exceeded your current quota, please check your plan and billing details.","code":"insufficient_quota"}}`,
}
