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
	"sync/atomic"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/interceptor"
	"google.golang.org/grpc/codes"

	"github.com/llmretry/llmretry/activities"
	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/cmd/llmretry/internal/backend"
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

	OnProgress func(starter.Call)
	// OnSpace is told when the embedded server's disk fills, and with nil when it has room again.
	OnSpace func(full error)
	// Sink receives tokens only if this process makes the call.
	Sink   activities.Sink
	Logger *slog.Logger
	// Interceptors are those of the Temporal client, and so of its worker.
	Interceptors []interceptor.ClientInterceptor

	// Stored is set once the server has the call, and so it can be joined.
	Stored bool
	// Result is set once the call has succeeded.
	Result Result
	// Unstored is set if the run ended early with an answer that the disk may have had no room for.
	Unstored json.RawMessage

	server *backend.Server
	// filled is set when the disk fills, after which the server's requests may fail for a while.
	filled atomic.Bool
}

// Result is a workflow's result.
type Result struct {
	workflows.Result[struct{}]
	// JSON is the result exactly as the workflow returned it.
	JSON json.RawMessage
}

// IsText reports whether the text is all of the answer. Embeddings, tool calls,
// refusals and further choices are only in its JSON.
func (r Result) IsText() bool {
	response := gjson.ParseBytes(r.Raw)
	return r.Text() != "" && !response.Get("choices.1").Exists() &&
		!response.Get("choices.0.message.tool_calls.0").Exists() && !response.Get(`output.#(call_id)`).Exists()
}

// NewID returns an id that is short enough to type.
func NewID() string { return "call-" + strings.ToLower(rand.Text()[:12]) }

// Do makes or joins the call, and waits for its end. Ending ctx leaves it stored.
func (c *Call) Do(ctx context.Context) (err error) {
	if len(c.ID) > maxID || !utf8.ValidString(c.ID) {
		return fmt.Errorf("--id must be UTF-8 text of at most %d bytes", maxID)
	}
	c.server, err = backend.Choose(c.Files)
	switch outside := c.server.Outside(); {
	case err != nil:
		return err
	case outside && c.Files.Config != "":
		return fmt.Errorf("--config is refused: the workers of %s make the call, under their own config", c.server)
	case outside && !wire.FitsHeader(c.ID):
		return errors.New("--id must be printable ASCII on an outside server: Temporal's Go SDK cannot send any other, and its workers may use that")
	case !outside && c.TaskQueue != "":
		return errors.New("--task-queue is for an outside server, and none is configured")
	}
	c.server.Interceptors = c.Interceptors
	c.server.OnSpace = func(full error) {
		c.filled.Store(true)
		c.OnSpace(full)
	}
	return c.server.Connect(ctx, c.Logger, func() error { return c.route(ctx) })
}

// route decides which worker makes the call.
func (c *Call) route(ctx context.Context) error {
	described, err := c.server.Client.DescribeWorkflowExecution(ctx, c.ID, "")
	if _, isNew := errors.AsType[*serviceerror.NotFound](err); err != nil && !isNew {
		return cmp.Or(c.server.CheckSpace(), c.server.LookupError(c.ID, err))
	}
	existing := described.GetWorkflowExecutionInfo() // This is nil for a new call.
	queue := cmp.Or(existing.GetTaskQueue(), c.TaskQueue, starter.DefaultTaskQueue)
	onDev := c.server.DevPolls(queue)
	if onDev && c.Files.Config != "" {
		return errors.New("--config is refused: llmretry dev is running, and makes the call under its own config")
	}
	if existing != nil {
		// Compare the requests before any worker starts, so that a refused join sends nothing.
		if err := c.start(ctx, queue); err != nil {
			return err
		}
	}
	if !c.server.Outside() {
		backend.TimeOutOrphans(ctx, c.server.Client, described)
	}
	switch {
	case existing != nil && existing.GetStatus() != enums.WORKFLOW_EXECUTION_STATUS_RUNNING:
		return c.wait(ctx)
	case c.server.Outside() || onDev:
		return c.onRemoteWorkers(ctx, queue)
	case existing != nil:
		return c.onLocalWorker(ctx, queue)
	default:
		return c.onLocalWorker(ctx, backend.RunQueue(c.ID))
	}
}

// start stores the call, or checks that the stored one has the same request.
func (c *Call) start(ctx context.Context, queue string) error {
	if c.Stored {
		return nil
	}
	// If this were interrupted, nobody could say whether the call was stored.
	_, err := c.server.Starter(queue).Start(context.WithoutCancel(ctx), workflowOf[c.Request.API], c.Request.Body, starter.CallOptions{ID: c.ID, Provider: c.Provider})
	if errors.Is(err, starter.ErrDifferentRequest) {
		return fmt.Errorf("%w; repeat the first request, or use another --id", err)
	}
	if c.Stored = err == nil; !c.Stored {
		err = cmp.Or(c.server.CheckSpace(), err)
	}
	return backend.WithCode(classify.Transport, err)
}

func (c *Call) wait(ctx context.Context) error {
	err := c.server.Starter("").Wait(ctx, c.ID, &c.Result.JSON, c.OnProgress)
	// Giving up would stop the worker, and lose the answer that it keeps.
	for c.filled.Load() && isServerAway(err) && sleep(ctx, recheckInterval) {
		err = c.server.Starter("").Wait(ctx, c.ID, &c.Result.JSON, c.OnProgress)
	}
	if err == nil {
		err = json.Unmarshal(c.Result.JSON, &c.Result.Result)
	}
	return backend.WithCode(classify.Unknown, err)
}

func isServerAway(err error) bool {
	code := serviceerror.ToStatus(err).Code()
	return code == codes.Unavailable || code == codes.DeadlineExceeded || errors.Is(err, context.DeadlineExceeded)
}
