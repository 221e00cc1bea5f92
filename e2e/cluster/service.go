package cluster

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// patience bounds a start or a stop. It is generous, for a busy machine.
const patience = 3 * time.Minute

// Service is a server that a test can kill, stop, stall and start again.
type Service struct {
	Name string

	t       *testing.T
	logFile string
	command func() *exec.Cmd
	// probe returns nil if the service takes requests.
	probe func(context.Context) error
	// stopSignal is the one that Docker would send.
	stopSignal syscall.Signal

	process *os.Process
	exited  chan struct{}
}

func (c *Cluster) launch(s *Service) *Service {
	s.t, s.logFile = c.t, filepath.Join(c.logs, s.Name+".log")
	s.spawn()
	c.t.Cleanup(s.Stop)
	s.Await()
	return s
}

// Start runs the service again after Kill or Stop, and waits until it takes requests.
func (s *Service) Start() {
	s.spawn()
	s.Await()
}

func (s *Service) spawn() {
	log, err := os.OpenFile(s.logFile, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	require.NoError(s.t, err)
	defer log.Close()
	cmd, exited := s.command(), make(chan struct{})
	cmd.Stdout, cmd.Stderr = log, log
	EndWithParent(cmd)
	require.NoError(s.t, cmd.Start())
	s.process, s.exited = cmd.Process, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait() // the log says why
	}()
}

// Await waits until the service takes requests. If it exits meanwhile it is started again,
// as the compose file's restart policy would.
func (s *Service) Await() {
	for deadline := time.Now().Add(patience); ; time.Sleep(200 * time.Millisecond) {
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		err := s.probe(ctx)
		cancel()
		switch {
		case err == nil:
			return
		case time.Now().After(deadline):
			log, _ := os.ReadFile(s.logFile)
			require.FailNow(s.t, s.Name+" does not take requests", "%v\n%s", err, log[max(0, len(log)-4<<10):])
		case s.hasExited():
			s.t.Logf("%s has exited, and is started again", s.Name)
			time.Sleep(time.Second)
			s.spawn()
		}
	}
}

// Kill ends the service's processes without warning.
func (s *Service) Kill() {
	require.NoError(s.t, kill(s.process))
	<-s.exited
}

// Stop asks the service to shut down, and waits for that.
func (s *Service) Stop() {
	_ = s.process.Signal(s.stopSignal) // it may have exited
	select {
	case <-s.exited:
	case <-time.After(patience):
		s.t.Errorf("%s did not stop", s.Name)
		s.Kill()
	}
}

// Stall freezes the service's processes while it calls meanwhile. Their connections stay open.
func (s *Service) Stall(meanwhile func()) { require.NoError(s.t, Stall(s.process, meanwhile)) }

func (s *Service) hasExited() bool {
	select {
	case <-s.exited:
		return true
	default:
		return false
	}
}
