package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
)

// workerVariable makes this program a worker. Its value is a workerSpec as JSON.
const workerVariable = "LLMRETRY_BENCH_WORKER"

type workerSpec struct{ Approach, Server, Queue, Provider string }

// spawnWorker runs an approach's worker in a process of its own, and returns
// once it has started. kill ends it abruptly.
func (env *testEnv) spawnWorker(ctx context.Context, c approach, queue, providerURL string) (kill func(), err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	spec, err := json.Marshal(workerSpec{Approach: c.name, Server: env.addr, Queue: queue, Provider: providerURL})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	cmd := exec.CommandContext(ctx, self)
	cmd.Env, cmd.Stderr = append(os.Environ(), workerVariable+"="+string(spec)), os.Stderr
	kill = func() {
		cancel()
		_ = cmd.Wait() // it reports the kill
	}
	if err := startAndAwaitLine(cmd); err != nil {
		kill()
		return nil, fmt.Errorf("start a worker for %s: %w", c.name, err)
	}
	return kill, nil
}

func startAndAwaitLine(cmd *exec.Cmd) error {
	// The pipe closes when this process ends, however it does, and that ends the worker.
	if _, err := cmd.StdinPipe(); err != nil {
		return err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	_, err = fmt.Fscanln(out, new(string))
	return err
}

// serveAsWorker is the other end of spawnWorker.
func serveAsWorker(specJSON string) error {
	var spec workerSpec
	if err := json.Unmarshal([]byte(specJSON), &spec); err != nil {
		return err
	}
	named, err := choose(slices.Concat(approaches, loops, []approach{wrappedSDK}), []string{spec.Approach}, func(c approach) string { return c.name })
	if err != nil {
		return err
	}
	c, err := dial(spec.Server)
	if err != nil {
		return err
	}
	defer c.Close()
	if _, err := named[0].startWorker(c, spec.Queue, spec.Provider); err != nil {
		return err
	}
	fmt.Println("ready")
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}
