package cli

import (
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/llmretry/llmretry/llmtest"
)

// setDiskFull fails a process's writes to files, as a full disk does, but needs no root.
func (p *process) setDiskFull(full bool) {
	var limit syscall.Rlimit
	require.NoError(p.t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	if full {
		limit.Cur = 0
	}
	_, _, errno := syscall.RawSyscall6(syscall.SYS_PRLIMIT64, uintptr(p.cmd.Process.Pid), syscall.RLIMIT_FSIZE, uintptr(unsafe.Pointer(&limit)), 0, 0, 0)
	if errno != 0 {
		p.t.Skipf("cannot limit the size of files: %v", errno)
	}
}

func (u *user) diskIsFull() string {
	return "the disk under the data directory " + filepath.Join(u.home, "llmretry") + " is full"
}

// fillingDisk returns a user, and a function that fills a process's disk while the first request is in flight.
func fillingDisk(t *testing.T) (u *user, fill func(*process)) {
	t.Parallel()
	filled := make(chan struct{})
	u = userOf(t, llmtest.NewProviderFunc(func(llmtest.Request) llmtest.Step {
		<-filled
		return llmtest.Answer("paid for")
	}))
	answer := sync.OnceFunc(func() { close(filled) })
	t.Cleanup(answer)
	u.write("llmretry/llmretry.yaml", quick+"timeouts: {heartbeat: 3s}")
	return u, func(p *process) {
		u.awaitRequests(1)
		p.setDiskFull(true)
		answer()
		p.says(u.diskIsFull()).says("Temporal cannot store an answer")
	}
}

func TestFullDiskIsNamedAndBuysNothingTwice(t *testing.T) {
	for _, where := range []string{"run", "dev"} {
		t.Run(where, func(t *testing.T) {
			u, fill := fillingDisk(t)
			var server *process
			if where == "dev" {
				server, _ = u.dev()
			}
			p := u.start(call("c", "--json", "--verbose")...)
			if server == nil {
				server = p
			}
			fill(server)
			server.setDiskFull(false)
			assert.Equal(t, "paid for", p.exits(0).json("response.choices.0.message.content"))
			assert.Equal(t, 1, u.requests())
			assert.NotContains(t, p.stderr.String(), "worker died")
		})
	}
}

func TestInterruptOnAFullDiskPrintsTheAnswer(t *testing.T) {
	u, fill := fillingDisk(t)
	p := u.start(call("c", "--verbose")...)
	fill(p)
	assert.Equal(t, "paid for", p.interrupt().exits(130).says("had no room").stdout.String())
}

func TestFullDiskAtTheStartSendsNothing(t *testing.T) {
	u := newUser(t)
	const shell = "/bin/sh"
	if _, err := os.Stat(shell); err != nil {
		t.Skip(err)
	}
	for _, args := range [][]string{call("c"), {"status"}, {"dev", "--port", "0", "--ui-port", "0", "--console-port", "0"}} {
		p := u.command(args...)
		p.cmd.Path, p.cmd.Args = shell, append([]string{shell, "-c", `ulimit -f 0 && exec "$0" "$@"`}, p.cmd.Args...)
		p.start().exits(1).says(u.diskIsFull())
	}
	assert.Zero(t, u.requests())
}
