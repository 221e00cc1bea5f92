package soak

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/llmretry/llmretry/e2e/cluster"
)

// process is a child in one of the roles.
type process struct {
	name, address, logFile string
	baseline               usage
	// killed, or stopping and stopped, are set once it is gone.
	killed, stopping, stopped time.Time
	stalls                    []span

	cmd  *exec.Cmd
	in   io.WriteCloser
	out  *json.Decoder
	wait func() error
}

func (s *soak) spawn(program, role, name string, env ...string) *process {
	p := &process{name: name, logFile: filepath.Join(s.dir, name+".log"), cmd: exec.CommandContext(s.t.Context(), program)}
	cluster.EndWithParent(p.cmd)
	p.cmd.Env = append(os.Environ(), append(env, roleEnv+"="+role, "SOAK_NAME="+name)...)
	log, err := os.Create(p.logFile)
	require.NoError(s.t, err)
	defer log.Close()
	p.cmd.Stderr = log
	p.in, err = p.cmd.StdinPipe()
	require.NoError(s.t, err)
	out, err := p.cmd.StdoutPipe()
	require.NoError(s.t, err)
	require.NoError(s.t, p.cmd.Start())
	p.out, p.wait = json.NewDecoder(out), sync.OnceValue(p.cmd.Wait)
	s.t.Cleanup(func() { _ = p.wait() }) // the test's context has killed it by then

	if err := p.out.Decode(&p.address); err != nil {
		require.FailNow(s.t, name+" did not start", p.log())
	}
	return p
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // if it has already crashed, its log shows that
	_ = p.wait()
	p.killed = time.Now()
}

// stop calls meanwhile once the process has been asked to stop.
func (p *process) stop(meanwhile func()) error {
	p.stopping = time.Now()
	_ = p.in.Close()
	meanwhile()
	err := p.wait()
	p.stopped = time.Now()
	return err
}

func (p *process) alive() bool { return p.killed.IsZero() && p.stopping.IsZero() }

func (p *process) usage() (v usage, err error) {
	if _, err := fmt.Fprintln(p.in); err != nil {
		return v, err
	}
	err = p.out.Decode(&v)
	return v, err
}

func (p *process) log() string {
	text, _ := os.ReadFile(p.logFile) // missingCoverage reports an empty log
	return string(text)
}
