// Package run makes one call from the command line, or joins it again: on the
// workers of a server that has some, and otherwise on a worker of its own.
package run

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"unicode/utf8"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflow/v1"

	"github.com/llmretry/llmretry"
	"github.com/llmretry/llmretry/activities"
	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/cmd/llmretry/internal/backend"
	"github.com/llmretry/llmretry/cmd/llmretry/internal/fault"
	"github.com/llmretry/llmretry/cmd/llmretry/internal/progress"
	"github.com/llmretry/llmretry/internal/host"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/starter"
	"github.com/llmretry/llmretry/workflows"
)

// maxID leaves room for a prefix in the 1,000 bytes that Temporal allows a task queue's name.
const maxID = 900

// Call is one run of the command.
type Call struct {
	Request Request
	// ID joins the call that has it, if there is one. See [NewID].
	ID       string
	Provider string
	// TaskQueue is that of an outside server's workers. Empty is the default one.
	TaskQueue string
	Files     backend.Files

	Reporter *progress.Reporter
	// Sink receives tokens only if this process makes the call.
	Sink   activities.Sink
	Logger *slog.Logger

	// Stored is set once the server has the call, and so it can be joined.
	Stored bool

	server *backend.Backend
}

// Result is a workflow's result.
type Result struct {
	workflows.Result[struct{}]
	// JSON is the result exactly as the workflow returned it.
	JSON json.RawMessage
}

// NewID returns an id that is short enough to type.
func NewID() string { return "call-" + strings.ToLower(rand.Text()[:12]) }

// Do makes or joins the call, and waits for its end. Ending ctx leaves it stored.
func (c *Call) Do(ctx context.Context) (*Result, error) {
	if len(c.ID) > maxID || !utf8.ValidString(c.ID) {
		return nil, fmt.Errorf("--id must be UTF-8 text of at most %d bytes", maxID)
	}
	choice, err := backend.Choose(c.Files)
	if err != nil {
		return nil, err
	}
	if choice.Outside() && c.Files.Config != "" {
		return nil, fmt.Errorf("--config is refused: the workers of %s make the call, under their own config", choice)
	}
	if choice.Outside() && !wire.FitsHeader(c.ID) {
		return nil, errors.New("--id must be printable ASCII on an outside server: Temporal's Go SDK cannot send any other, and its workers may use that")
	}
	if !choice.Outside() && c.TaskQueue != "" {
		return nil, errors.New("--task-queue is for an outside server, and none is configured")
	}
	if c.server, err = choice.Connect(ctx, c.Logger); err != nil {
		return nil, err
	}
	defer c.server.Close()
	existing, err := c.server.Find(ctx, c.ID)
	if err != nil {
		return nil, err
	}
	return c.route(ctx, existing)
}

// route decides whose worker makes the call. existing is nil for a new one.
func (c *Call) route(ctx context.Context, existing *workflow.WorkflowExecutionInfo) (*Result, error) {
	queue, dev := existing.GetTaskQueue(), c.server.Dev()
	if dev && (existing == nil || queue == starter.DefaultTaskQueue) && c.Files.Config != "" {
		return nil, errors.New("--config is refused: llmretry dev is running, and makes the call under its own config")
	}
	if existing != nil {
		// Before any worker starts, so that another request under this id revives nothing.
		if err := c.start(ctx, c.server.Starter(queue)); err != nil {
			return nil, err
		}
	}
	switch {
	case existing != nil && existing.GetStatus() != enums.WORKFLOW_EXECUTION_STATUS_RUNNING:
		return c.wait(ctx)
	case c.server.Outside():
		calls := c.server.Starter(cmp.Or(queue, c.TaskQueue))
		return c.onTheirWorkers(ctx, calls, calls.CheckWorkers)
	case dev && (existing == nil || queue == starter.DefaultTaskQueue):
		return c.onTheirWorkers(ctx, c.server.Starter(""), c.checkDev)
	default:
		return c.onOwnWorker(ctx, cmp.Or(queue, ownQueue(c.ID)))
	}
}

// start stores the call, or checks that the stored one has the same request.
func (c *Call) start(ctx context.Context, calls *starter.Client) error {
	if c.Stored {
		return nil
	}
	// Interrupted half-way, nobody could say whether the call was stored.
	_, err := calls.Start(context.WithoutCancel(ctx), workflowOf[c.Request.API], c.Request.Body, starter.CallOptions{ID: c.ID, Provider: c.Provider})
	if errors.Is(err, starter.ErrDifferentRequest) {
		return fmt.Errorf("%w; repeat the first request, or use another --id", err)
	}
	c.Stored = err == nil
	return fault.WithCode(classify.Transport, err)
}

func (c *Call) wait(ctx context.Context) (*Result, error) {
	var result Result
	c.Reporter.Client = c.server.Starter("")
	err := c.Reporter.Client.Wait(ctx, c.ID, &result.JSON, func(call starter.Call) { c.Reporter.Update(ctx, call) })
	if err == nil {
		err = json.Unmarshal(result.JSON, &result.Result)
	}
	if failure, ok := errors.AsType[*workflows.Error](err); ok {
		result.Attempts = failure.Attempts
	}
	c.Reporter.Finish(result.Attempts)
	if err != nil {
		return nil, fault.WithCode(classify.Unknown, err)
	}
	return &result, nil
}

// checkKey refuses a call that could only fail with AUTH, and so use up its id.
func (c *Call) checkKey(options llmretry.Options) error {
	plugin, err := llmretry.New(options)
	if err != nil {
		return err
	}
	to, err := host.Of(plugin).Config.Current().Providers.Endpoint(c.Provider)
	if err != nil {
		return err
	}
	return fault.WithCode(classify.Auth, to.Unready)
}
