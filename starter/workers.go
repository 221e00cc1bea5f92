package starter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/taskqueue/v1"

	"github.com/llmretry/llmretry/internal/wire"
)

const (
	// The server lists a poller for minutes after it died. A live one polls
	// again within pollerLifetime.
	pollerLifetime = 75 * time.Second
	pingTimeout    = time.Second
)

// ErrNoWorker means that nothing polls the task queue.
var ErrNoWorker = errors.New("no worker is polling")

// CheckWorkers returns [ErrNoWorker] if nothing polls the client's task queue.
func (c *Client) CheckWorkers(ctx context.Context) error {
	return c.checkPollers(ctx, c.options.TaskQueue)
}

func (c *Client) checkPollers(ctx context.Context, queue string) error {
	described, err := c.temporal.DescribeTaskQueue(ctx, queue, enums.TASK_QUEUE_TYPE_WORKFLOW)
	if err != nil {
		return err
	}
	alive := func(p *taskqueue.PollerInfo) bool { return time.Since(p.GetLastAccessTime().AsTime()) < pollerLifetime }
	if !slices.ContainsFunc(described.GetPollers(), alive) {
		return fmt.Errorf("%w task queue %q in namespace %q", ErrNoWorker, queue, c.options.Namespace)
	}
	return nil
}

// lacksWorker reports whether a workflow's task queue has no worker.
func (c *Client) lacksWorker(ctx context.Context, queue, workflowID string) bool {
	if errors.Is(c.checkPollers(ctx, queue), ErrNoWorker) {
		return true
	}
	if !c.options.PingWorkers {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	_, err := c.temporal.QueryWorkflow(ctx, workflowID, "", wire.CallsQuery)
	// A workflow that has made no call rejects the query, which also takes a worker.
	_, rejected := errors.AsType[*serviceerror.QueryFailed](err)
	return err != nil && !rejected
}
