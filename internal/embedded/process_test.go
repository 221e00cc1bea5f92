package embedded

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// childDirEnv turns the test binary into a command that joins a data directory.
const childDirEnv = "EMBEDDED_TEST_CHILD_DIR"

func TestMain(m *testing.M) {
	if dir := os.Getenv(childDirEnv); dir != "" {
		if err := runChild(dir, os.Args[1:]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	m.Run()
}

// runChild joins, prints its address, and stays until its input ends.
func runChild(dir string, args []string) error {
	shared, err := Join(context.Background(), dir, Options{})
	if err != nil {
		return err
	}
	if len(args) > 0 && args[0] == "announce" {
		release, err := shared.Announce()
		if err != nil {
			return err
		}
		defer release()
	}
	relay, err := shared.StartRelay(0, false)
	if err != nil {
		return err
	}
	defer relay.Close()
	ui, err := relay.StartUI(0) // only to show that it prints nothing
	if err != nil {
		return err
	}
	defer ui.Close()
	fmt.Println(relay.Addr())
	_, _ = io.Copy(io.Discard, os.Stdin)
	return shared.Close()
}

type child struct {
	cmd    *exec.Cmd
	input  io.Closer
	output *bufio.Reader // standard output and standard error together
}

func spawn(tb testing.TB, dir string, args ...string) *child {
	tb.Helper()
	cmd := exec.CommandContext(testContext(tb), os.Args[0], args...)
	cmd.Env = append(os.Environ(), childDirEnv+"="+dir)
	input, err := cmd.StdinPipe()
	require.NoError(tb, err)
	output, err := cmd.StdoutPipe()
	require.NoError(tb, err)
	cmd.Stderr = cmd.Stdout
	require.NoError(tb, cmd.Start())
	c := &child{cmd: cmd, input: input, output: bufio.NewReader(output)}
	tb.Cleanup(c.kill)
	return c
}

// joined waits until the child has joined, and returns its address.
func (c *child) joined(tb testing.TB) string {
	tb.Helper()
	line, _ := c.output.ReadString('\n')
	require.Regexp(tb, `^127\.0\.0\.1:\d+\n$`, line)
	return strings.TrimSpace(line)
}

func (c *child) kill() {
	_ = c.cmd.Process.Kill()
	_ = c.cmd.Wait()
}

// exit ends the child in good order, and checks that it printed nothing more.
func (c *child) exit(tb testing.TB) {
	tb.Helper()
	require.NoError(tb, c.input.Close())
	rest, err := io.ReadAll(c.output)
	require.NoError(tb, err)
	assert.Empty(tb, string(rest))
	require.NoError(tb, c.cmd.Wait())
}
