package starter

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/converter"

	"github.com/llmretry/llmretry/internal/attempts"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/workflows"
)

// queryTimeout is short because a query waits for a worker, and there may be none.
const queryTimeout = 2 * time.Second

// ErrUndecodable means that a workflow's calls were stored by a data converter
// that the client lacks.
var ErrUndecodable = errors.New("its calls are encoded by a data converter that this client lacks")

// Status describes a workflow that is running or has finished.
type Status struct {
	WorkflowID string `json:"workflow_id"`
	TaskQueue  string `json:"-"`
	// Status is Temporal's, in lower case: running, completed, failed and so on.
	Status string `json:"status"`
	// Calls are the open calls, with their whole logs.
	Calls []Call `json:"calls"`
	// Attempts is the log of a finished call. A workflow of your own has one only
	// if it returned a call's result or error.
	Attempts []policy.Attempt `json:"attempts,omitempty"`
	// NoWorker is true if the workflow is running and no worker is there to continue it.
	NoWorker bool `json:"no_worker,omitempty"`
}

// Status describes a workflow and its calls. It needs no worker.
func (c *Client) Status(ctx context.Context, workflowID string) (Status, error) {
	d, err := c.describe(ctx, workflowID, "")
	if err == nil {
		err = c.completeLogs(ctx, d)
	}
	if err != nil {
		return Status{}, err
	}
	status := Status{
		WorkflowID: workflowID, TaskQueue: d.info.GetTaskQueue(),
		Status: strings.ToLower(d.info.GetStatus().String()), Calls: append([]Call{}, d.calls...),
	}
	if d.running() {
		status.NoWorker = c.lacksWorker(ctx, status.TaskQueue, workflowID)
	} else {
		status.Attempts = c.finalLog(ctx, workflowID)
	}
	return status, nil
}

// Inspect returns a workflow's open calls, with their whole logs. It needs no worker.
func (c *Client) Inspect(ctx context.Context, workflowID string) ([]Call, error) {
	d, err := c.describe(ctx, workflowID, "")
	if err != nil {
		return nil, err
	}
	err = c.completeLogs(ctx, d)
	return d.calls, err
}

func (c *Client) finalLog(ctx context.Context, workflowID string) []policy.Attempt {
	var result workflows.Result[struct{}]
	err := c.temporal.GetWorkflow(ctx, workflowID, "").Get(ctx, &result)
	if failure, ok := workflows.AsError(err); ok {
		return failure.Attempts
	}
	return result.Attempts
}

// completeLogs adds the attempts that a description lacks. It asks the workflow,
// and reads the history if no worker answers.
func (c *Client) completeLogs(ctx context.Context, d *description) error {
	// A heartbeat has the whole log only while the call is in its first activity.
	incomplete := func(call Call) bool {
		return call.activity == nil || call.activity.id != wire.ActivityID(call.Number, 1) || call.Target.Model == ""
	}
	if !d.partial && !slices.ContainsFunc(d.calls, incomplete) {
		return nil
	}
	if answered := c.askWorkflow(ctx, d); answered || len(d.calls) == 0 {
		return nil
	}
	run := d.info.GetExecution()
	events := c.temporal.GetWorkflowHistory(ctx, run.GetWorkflowId(), run.GetRunId(), false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	logs, err := attempts.FromHistory(events, converter.ActivitySerializationContext{
		Namespace: c.options.Namespace, WorkflowID: run.GetWorkflowId(), WorkflowType: d.info.GetType().GetName(),
	}, c.options.DataConverter)
	for i, call := range d.calls {
		d.calls[i].Attempts = append([]policy.Attempt{}, attempts.Merge(logs[call.Number], call.Attempts)...)
	}
	return err
}

// askWorkflow adds what only the workflow knows, and reports whether a worker answered.
func (c *Client) askWorkflow(ctx context.Context, d *description) bool {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	var open []wire.Progress
	value, err := c.temporal.QueryWorkflow(ctx, d.info.GetExecution().GetWorkflowId(), d.info.GetExecution().GetRunId(), wire.CallsQuery)
	if err != nil || value.Get(&open) != nil {
		return false
	}
	described := d.calls
	d.calls = nil
	for _, progress := range open {
		call := d.call(progress)
		i, found := slices.BinarySearchFunc(described, call, byNumber)
		if found && described[i].activity != nil && call.State == Running {
			inActivity := described[i]
			call.activity = inActivity.activity
			call.Attempts = attempts.Append(call.Attempts, inActivity.activity.progress.Attempts)
			if inActivity.State != Running || len(inActivity.activity.progress.Attempts) > 0 {
				inActivity.Attempts, inActivity.Cause = call.Attempts, cmp.Or(inActivity.Cause, call.Cause)
				inActivity.Target, inActivity.Of = cmp.Or(inActivity.Target, call.Target), call.Of
				call = inActivity
			}
		}
		d.calls = append(d.calls, call)
	}
	return true
}
