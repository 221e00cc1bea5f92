// Package cli tests the llmretry binary as a user runs it.
package cli

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/llmretry/llmretry/internal/embedded"
	"github.com/llmretry/llmretry/llmtest"
)

const (
	// waitLimit bounds what should take a second or two, on a machine that is busy.
	waitLimit = time.Minute
	quick     = "retry: {max_retries: 2, initial_delay: 10ms}\nfallback: {max_retries: 2, initial_delay: 10ms}\n"
)

var (
	binary string
	// outside is a server that no command embeds. Each test has a task queue of its own on it.
	outside string

	overloaded = llmtest.Fail(http.StatusServiceUnavailable, "overloaded")
	throttled  = llmtest.Fail(http.StatusTooManyRequests, "Rate limit reached")
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more can run at once than there are cores.
	_ = flag.Set("test.parallel", "8")
	if err := runTests(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runTests(m *testing.M) error {
	dir, err := os.MkdirTemp("", "llmretry-cli-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "llmretry")
	if output, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", binary, "../../cmd/llmretry").CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	server, err := embedded.Start(context.Background(), embedded.Options{})
	if err != nil {
		return err
	}
	defer server.Close()
	outside = server.Addr()
	m.Run()
	return nil
}

// user is one person: a home directory, an environment and a scripted provider.
type user struct {
	t        testing.TB
	home     string
	env      []string
	provider *llmtest.Provider
	// attributes, if set, run the commands under another account.
	attributes *syscall.SysProcAttr
}

func newUser(t *testing.T, steps ...llmtest.Step) *user {
	t.Parallel()
	return userOf(t, llmtest.NewProvider(steps...))
}

func userOf(t testing.TB, provider *llmtest.Provider) *user {
	t.Cleanup(provider.Close)
	u := &user{t: t, home: t.TempDir(), provider: provider}
	u.env = []string{"HOME=" + u.home, "XDG_CONFIG_HOME=" + u.home, "OPENAI_BASE_URL=" + provider.URL}
	return u
}

// with returns the same user, with more in the environment.
func (u *user) with(env ...string) *user {
	changed := *u
	changed.env = append(append([]string{}, u.env...), env...)
	return &changed
}

// write makes a file in the directory where commands run, and returns its name.
func (u *user) write(name, text string) string {
	path := filepath.Join(u.home, name)
	require.NoError(u.t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(u.t, os.WriteFile(path, []byte(text), 0o600))
	return name
}

func (u *user) requests() int { return len(u.provider.Requests()) }

func (u *user) command(args ...string) *process {
	p := &process{t: u.t, cmd: exec.Command(binary, args...), done: make(chan struct{})}
	p.cmd.Dir, p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = u.home, u.env, &p.stdout, &p.stderr
	p.cmd.SysProcAttr = u.attributes
	return p
}

func (u *user) start(args ...string) *process { return u.command(args...).start() }

// ok runs a command that must succeed.
func (u *user) ok(args ...string) *process {
	u.t.Helper()
	return u.start(args...).exits(0)
}

// fails runs a command that must fail.
func (u *user) fails(args ...string) *process {
	u.t.Helper()
	return u.start(args...).exits(1)
}

// dev starts `llmretry dev` on free ports, and returns the addresses that it prints.
func (u *user) dev(args ...string) (p *process, addresses map[string]string) {
	p = u.start(append([]string{"dev", "--port", "0", "--ui-port", "0", "--console-port", "0"}, args...)...)
	p.await(&p.stdout, "Config")
	addresses = map[string]string{}
	for line := range strings.Lines(p.stdout.String()) {
		name, address, _ := strings.Cut(line, "  ")
		addresses[name] = strings.TrimSpace(address)
	}
	return p, addresses
}

type process struct {
	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr output
	done           chan struct{}
}

func (p *process) start() *process {
	require.NoError(p.t, p.cmd.Start())
	go func() {
		defer close(p.done)
		_ = p.cmd.Wait() // exits looks at the status
	}()
	p.t.Cleanup(p.kill)
	return p
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may have ended
	<-p.done
}

func (p *process) interrupt() *process {
	require.NoError(p.t, p.cmd.Process.Signal(os.Interrupt))
	return p
}

func (p *process) exits(status int) *process {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(waitLimit):
		require.FailNow(p.t, "it hangs", "%s", p)
	}
	require.Equal(p.t, status, p.cmd.ProcessState.ExitCode(), "%s", p)
	return p
}

func (p *process) await(on *output, text string) *process {
	p.t.Helper()
	require.Eventually(p.t, func() bool { return strings.Contains(on.String(), text) }, waitLimit, 10*time.Millisecond, "no %q from %s", text, p)
	return p
}

func (p *process) says(text string) *process {
	p.t.Helper()
	return p.await(&p.stderr, text)
}

// json returns a value of standard output, which must be one JSON document.
func (p *process) json(path string) string {
	p.t.Helper()
	require.True(p.t, gjson.Valid(p.stdout.String()), "%s", p)
	return gjson.Get(p.stdout.String(), path).String()
}

func (p *process) String() string {
	return fmt.Sprintf("%q\nstdout: %s\nstderr: %s", p.cmd.Args[1:], &p.stdout, &p.stderr)
}

// output can be read while it is written.
type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// call returns the arguments that make, or join, the call with this id.
func call(id string, more ...string) []string {
	return append([]string{"run", "--id", id, "--model", "m", "hello"}, more...)
}

var names sync.Map

// nameOf is an id and a task queue for the shared server, new for each -count.
func nameOf(t *testing.T) string {
	name, _ := names.LoadOrStore(t, fmt.Sprint(t.Name(), "-", time.Now().UnixNano()))
	return name.(string)
}
