package starter

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/llmretry/llmretry/internal/attempts"
	"github.com/llmretry/llmretry/internal/wire"
)

// queryTimeout is short because a query waits for a worker, and there may be none.
const queryTimeout = 2 * time.Second

// ErrUndecodable means that a workflow's calls were stored by a data converter
// that the client lacks.
var ErrUndecodable = errors.New("its calls are encoded by a data converter that this client lacks")

// Inspect returns a workflow's open calls, with their whole logs.
func (c *Client) Inspect(ctx context.Context, workflowID string) ([]Call, error) {
	d, err := c.describe(ctx, workflowID, "")
	if err != nil {
		return nil, err
	}
	firstActivity := func(call Call) bool {
		return call.activity != nil && call.activity.id == wire.ActivityID(call.Number, 1)
	}
	if d.partial || slices.ContainsFunc(d.calls, func(call Call) bool { return !firstActivity(call) || call.Target.Model == "" }) {
		c.askWorkflow(ctx, d)
	}
	return d.calls, nil
}

// askWorkflow adds what only the workflow knows, if a worker answers for it.
func (c *Client) askWorkflow(ctx context.Context, d *description) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	var open []wire.Progress
	value, err := c.temporal.QueryWorkflow(ctx, d.info.GetExecution().GetWorkflowId(), d.info.GetExecution().GetRunId(), wire.CallsQuery)
	if err != nil || value.Get(&open) != nil {
		return
	}
	described := d.calls
	d.calls = nil
	for _, progress := range open {
		call := d.call(progress)
		i, found := slices.BinarySearchFunc(described, call, byNumber)
		if found && described[i].activity != nil && call.State == Running {
			inActivity := described[i]
			call.activity = inActivity.activity
			call.Attempts = attempts.Append(call.Attempts, inActivity.activity.attempts)
			if inActivity.State != Running || len(inActivity.activity.attempts) > 0 {
				inActivity.Attempts, inActivity.Cause = call.Attempts, cmp.Or(inActivity.Cause, call.Cause)
				inActivity.Target, inActivity.Of = cmp.Or(inActivity.Target, call.Target), call.Of
				call = inActivity
			}
		}
		d.calls = append(d.calls, call)
	}
}
