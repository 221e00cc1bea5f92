package run

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/cmd/llmretry/internal/backend"
	"github.com/llmretry/llmretry/starter"
)

const (
	// startGrace is how long a worker that was started beside this command may
	// take to poll, and restartGrace how long one may be gone in mid-call.
	startGrace, restartGrace = 3 * time.Second, 10 * time.Second
	recheckInterval          = 250 * time.Millisecond
	checkInterval            = 2 * time.Second
)

// onRemoteWorkers leaves the call to `llmretry dev` or an outside server's workers. It stores
// nothing unless there is one, since a call that the user saw fail must not be paid for later.
func (c *Call) onRemoteWorkers(ctx context.Context, queue string) error {
	if err := c.awaitWorker(ctx, queue, startGrace); err != nil {
		return err
	}
	if err := c.start(ctx, queue); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		for sleep(ctx, checkInterval) {
			if err := c.awaitWorker(ctx, queue, restartGrace); err != nil {
				cancel(err)
			}
		}
	}()
	return c.wait(ctx)
}

// awaitWorker returns an error if the task queue has no worker for as long as grace.
func (c *Call) awaitWorker(ctx context.Context, queue string, grace time.Duration) error {
	for deadline := time.Now().Add(grace); ; {
		err := c.checkWorker(ctx, queue)
		if err == nil || time.Now().After(deadline) || !sleep(ctx, recheckInterval) {
			return backend.WithCode(classify.Transport, err)
		}
	}
}

func (c *Call) checkWorker(ctx context.Context, queue string) error {
	if c.server.DevPolls(queue) {
		return nil
	}
	if !c.server.Outside() {
		return errors.New("llmretry dev, which was making the call, has stopped")
	}
	err := c.server.Starter(queue).CheckWorkers(ctx)
	if errors.Is(err, starter.ErrNoWorker) {
		return fmt.Errorf("%w; start one with llmretry worker", err)
	}
	return err
}

// sleep waits for d, and reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
