package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// workerVariable makes this program a worker. Its value is a workerSpec as JSON.
const workerVariable = "LLMRETRY_BENCH_WORKER"

// gracePeriod is how long a stopping worker may take, as in Kubernetes by default.
const gracePeriod = 30 * time.Second

type workerSpec struct{ Approach, Server, Queue, Provider, Backup string }

// workerProcess is a worker in a process of its own.
type workerProcess struct {
	// kill ends it abruptly. It may be called again.
	kill func()
	// stdin closes when this process ends, however it does, and that ends the worker.
	stdin  io.Writer
	stdout io.Reader
}

// spawnWorker runs an approach's worker in a process of its own, and returns
// once it has started. kill ends it abruptly.
func (env *testEnv) spawnWorker(ctx context.Context, c approach, queue, providerURL string) (kill func(), err error) {
	p, err := spawn(ctx, workerSpec{Approach: c.name, Server: env.addr, Queue: queue, Provider: providerURL})
	if err != nil {
		return nil, err
	}
	return p.kill, nil
}

func spawn(ctx context.Context, spec workerSpec) (*workerProcess, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	specJSON, err := json.Marshal(spec)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	cmd := exec.CommandContext(ctx, self, os.Args[1:]...) // a worker reads flags too
	cmd.Env, cmd.Stderr = append(os.Environ(), workerVariable+"="+string(specJSON)), os.Stderr
	p := &workerProcess{kill: sync.OnceFunc(func() {
		cancel()
		_ = cmd.Wait() // it reports the kill
	})}
	if err := p.start(cmd); err != nil {
		p.kill()
		return nil, fmt.Errorf("start a worker for %s: %w", spec.Approach, err)
	}
	return p, nil
}

func (p *workerProcess) start(cmd *exec.Cmd) (err error) {
	if p.stdin, err = cmd.StdinPipe(); err != nil {
		return err
	}
	if p.stdout, err = cmd.StdoutPipe(); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	_, err = fmt.Fscanln(p.stdout, new(string))
	return err
}

// stop ends the worker gracefully, and returns how many requests it made to Temporal.
func (p *workerProcess) stop() (requests int, err error) {
	defer p.kill()
	if _, err := fmt.Fprintln(p.stdin, "stop"); err != nil {
		return 0, err
	}
	_, err = fmt.Fscanln(p.stdout, &requests)
	return requests, err
}

// serveAsWorker is the other end of a workerProcess.
func serveAsWorker(specJSON string) error {
	var spec workerSpec
	if err := json.Unmarshal([]byte(specJSON), &spec); err != nil {
		return err
	}
	known := slices.Concat(approaches, loops, failoverLoops(spec.Backup), []approach{wrappedSDK})
	named, err := choose(known, []string{spec.Approach}, func(c approach) string { return c.name })
	if err != nil {
		return err
	}
	var requests atomic.Int64
	c, err := dial(spec.Server, counting("", &requests))
	if err != nil {
		return err
	}
	defer c.Close()
	w, err := named[0].startWorker(c, spec.Queue, spec.Provider)
	if err != nil {
		return err
	}
	fmt.Println("ready")
	if _, err := fmt.Scanln(new(string)); err != nil {
		return nil // the parent has gone
	}
	stopped := make(chan struct{})
	go func() {
		w.Stop()
		close(stopped)
	}()
	select {
	case <-stopped:
	case <-time.After(gracePeriod):
	}
	fmt.Println(requests.Load())
	return nil
}
