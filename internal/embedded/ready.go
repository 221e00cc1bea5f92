package embedded

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
)

const (
	// readyTimeout is generous: a start takes well under a second on an idle machine.
	readyTimeout = 30 * time.Second
	probeName    = "llmretry-readiness-probe"
)

func (s *Server) clientOptions() client.Options {
	return client.Options{HostPort: s.addr, Namespace: namespace, ConnectionOptions: client.ConnectionOptions{TLS: s.tls}}
}

// awaitReady returns once requests reach the history and matching services.
// The client retries while they are starting.
func awaitReady(ctx context.Context, opts client.Options) error {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()

	opts.Logger = log.NewStructuredLogger(Options{}.logger())
	c, err := client.DialContext(ctx, opts)
	if err != nil {
		return err
	}
	defer c.Close()

	_, err = c.DescribeWorkflowExecution(ctx, probeName, "")
	if notFound := new(serviceerror.NotFound); err != nil && !errors.As(err, &notFound) {
		return err
	}
	_, err = c.DescribeTaskQueue(ctx, probeName, enums.TASK_QUEUE_TYPE_WORKFLOW)
	return err
}
