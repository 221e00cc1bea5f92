package workflows

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/internal/wire"
)

const (
	defaultToolTimeout = 10 * time.Minute
	// queueCheckAfter is how long a tool waits for a worker before the agent
	// asks whether its queue has any. That doubles, up to less than the five
	// minutes for which the server remembers a poller.
	queueCheckAfter, maxQueueCheckAfter = 20 * time.Second, 4 * time.Minute
	// maxMissingTurns is how many turns in a row may ask for a tool that no worker
	// has. A deploy can cause one or two; more would only burn paid turns.
	maxMissingTurns = 3
	// NoToolWorker is the type of the application error with which an agent
	// fails when nobody polls its tool queue, or no worker there has the tool.
	NoToolWorker = "NO_TOOL_WORKER"
)

// toolbox runs the tools that an agent's request declares.
type toolbox struct {
	*agent
	declared []string
	// missing is a tool of this turn that the workers of the queue missingOn lack.
	missing, missingOn string
	missingTurns       int
	// workerSeen is when each tool queue last showed a worker, if it ever has.
	workerSeen map[string]time.Time
}

func newToolbox(a *agent) *toolbox {
	t := &toolbox{agent: a, workerSeen: map[string]time.Time{}}
	for _, name := range gjson.GetBytes(a.conversation.head, "tools.#.function.name").Array() {
		// llmretry's own activities are on the same queue by default, and are no tools.
		if name.Str != "" && !strings.HasPrefix(name.Str, "llmretry.") {
			t.declared = append(t.declared, name.Str)
		}
	}
	return t
}

// run runs calls in parallel, and returns their results in order. If the reply was
// truncated, its last call may be unfinished.
func (t *toolbox) run(ctx workflow.Context, calls []gjson.Result, truncated bool) ([]toolResult, error) {
	results := make([]toolResult, len(calls))
	var fatal error
	running := workflow.NewWaitGroup(ctx)
	for i, call := range calls {
		running.Go(ctx, func(ctx workflow.Context) {
			result, err := t.call(ctx, call.Get("function"), truncated && i == len(calls)-1)
			if results[i], fatal = result, cmp.Or(fatal, err); err != nil {
				results[i] = toolError("the tool was not run.")
			}
		})
	}
	running.Wait(ctx)

	if t.missingTurns++; t.missing == "" {
		t.missingTurns = 0
	}
	if t.missingTurns == maxMissingTurns {
		fatal = t.noToolWorker("no worker on task queue %q has an activity named %s", t.missingOn, t.missing)
	}
	t.missing = ""
	return results, cmp.Or(ctx.Err(), fatal)
}

// call returns what the model is told. An error is one that ends the loop.
func (t *toolbox) call(ctx workflow.Context, function gjson.Result, mayBeCut bool) (toolResult, error) {
	name := function.Get("name").Str
	if !slices.Contains(t.declared, name) {
		return toolError("unknown tool %.100q. The tools are: %s.", name, strings.Join(t.declared, ", ")), nil
	}
	arguments := strings.TrimSpace(function.Get("arguments").String())
	if mayBeCut && !json.Valid([]byte(arguments)) && cutCallIsNotRun.applies(ctx) {
		return toolError("%s was not run, because the token limit cut its arguments. Call it again with shorter ones.", name), nil
	}
	if arguments = cmp.Or(arguments, "{}"); !json.Valid([]byte(arguments)) || arguments[0] != '{' {
		return toolError("invalid arguments for %s: they must be one JSON object.", name), nil
	}
	if tools := t.conversation.options.tools; findTool(tools, name) >= 0 {
		return tools[findTool(tools, name)].run(ctx, t, json.RawMessage(arguments))
	}
	return t.runActivity(ctx, name, name, json.RawMessage(arguments), workflow.ActivityOptions{})
}

// runActivity runs a tool's activity, which is a name or a function.
func (t *toolbox) runActivity(ctx workflow.Context, name string, activity, input any, own workflow.ActivityOptions) (toolResult, error) {
	r, scheduled := t.conversation.run, workflow.Now(ctx)
	for checkAfter := queueCheckAfter; ; checkAfter = min(2*checkAfter, maxQueueCheckAfter) {
		if err := r.reserve(ctx); err != nil {
			return toolResult{}, err
		}
		options := t.activityOptions(name, own, checkAfter)
		result := r.schedule(ctx, options, activity, input)
		err := result.await(ctx, nil)
		r.load--

		timeout, timedOut := errors.AsType[*temporal.TimeoutError](err)
		neverStarted := timedOut && timeout.TimeoutType() == enums.TIMEOUT_TYPE_SCHEDULE_TO_START
		if !neverStarted {
			t.workerSeen[options.TaskQueue] = workflow.Now(ctx)
		}
		switch {
		case err == nil:
			var told toolResult
			slowStep(ctx, func() { told = resultOfActivity(ctx, result) })
			return told, nil
		case isNotRegistered(err): // its message lists the worker's other activities
			t.missing, t.missingOn = name, options.TaskQueue
			return toolError("%s is not available at the moment.", name), nil
		case isUnstorable(err):
			return toolResult{text: tooLargeContent(name, err)}, nil
		case !timedOut:
			return toolFailed(name, err), nil
		case !neverStarted:
			return toolError("%s timed out. It may or may not have taken effect.", name), nil
		case own.ScheduleToStartTimeout > 0 || own.ScheduleToCloseTimeout > 0:
			return toolError("%s was not run, because no worker took it in time.", name), nil
		}
		// The tool never started, so it is safe to schedule again.
		if err := t.checkQueue(ctx, name, options.TaskQueue, scheduled); err != nil {
			return toolResult{}, err
		}
	}
}

// activityOptions fills in what a tool's own options leave unset.
func (t *toolbox) activityOptions(name string, options workflow.ActivityOptions, checkAfter time.Duration) workflow.ActivityOptions {
	r := t.conversation.run
	options.TaskQueue = cmp.Or(options.TaskQueue, t.ToolTaskQueue, r.info.TaskQueueName)
	options.Summary = cmp.Or(options.Summary, fmt.Sprintf("tool %s · turn %d", escapeMarkdown(name, 100), t.turns))
	options.StartToCloseTimeout = cmp.Or(options.StartToCloseTimeout, t.timeout())
	retry := *cmp.Or(options.RetryPolicy, &temporal.RetryPolicy{MaximumAttempts: int32(min(max(t.ToolAttempts, 1), math.MaxInt32))})
	retry.NonRetryableErrorTypes = append(slices.Clip(retry.NonRetryableErrorTypes), wire.SizeErrorType)
	options.RetryPolicy = &retry
	switch {
	case options.TaskQueue != r.info.TaskQueueName:
		options.ScheduleToStartTimeout = cmp.Or(options.ScheduleToStartTimeout, checkAfter)
	case options.HeartbeatTimeout > 0 || options.ActivityID != "": // the tool sends its own heartbeats
	case t.conversation.options.taskQueue == "": // this queue's workers make the calls, so they have the plugin
		r.lastTool++
		options.ActivityID, options.HeartbeatTimeout = fmt.Sprint(wire.ToolPrefix, r.lastTool), t.lastPolicy.Timeouts.Heartbeat.Std()
	}
	return options
}

// checkQueue fails if the tool queue has no worker. One that may only be busy
// gets the time that a tool may take, since it polls again after that.
func (t *toolbox) checkQueue(ctx workflow.Context, tool, queue string, scheduled time.Time) error {
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		TaskQueue:           workflow.GetInfo(ctx).TaskQueueName,
		Summary:             "is anyone polling the tool queue?",
		StartToCloseTimeout: quickTimeout,
		RetryPolicy:         &temporal.RetryPolicy{MaximumAttempts: 3},
	})
	var found *bool
	if err := workflow.ExecuteActivity(ctx, wire.PollersActivity, queue).Get(ctx, &found); err != nil {
		return ctx.Err() // when in doubt, keep waiting
	}
	now := workflow.Now(ctx)
	if found != nil && *found {
		t.workerSeen[queue] = now
		return nil
	}
	mayBeBusy := found == nil || !t.workerSeen[queue].IsZero() && busyToolWorkerIsKept.applies(ctx)
	if mayBeBusy && min(now.Sub(scheduled), now.Sub(t.workerSeen[queue])) < max(t.timeout(), defaultToolTimeout) {
		return nil
	}
	return t.noToolWorker("no worker polls the tool task queue %q, so %s cannot run", queue, tool)
}

func (t *toolbox) timeout() time.Duration { return cmp.Or(t.ToolTimeout.Std(), defaultToolTimeout) }

// noToolWorker has the agent's usage as its details.
func (t *toolbox) noToolWorker(format string, args ...any) error {
	return temporal.NewNonRetryableApplicationError(fmt.Sprintf(format, args...), NoToolWorker, nil, t.byTarget)
}

// isUnstorable tells Temporal's refusal of a tool's result from a tool's own error in the same words.
func isUnstorable(err error) bool {
	if application, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		return application.Type() == wire.SizeErrorType
	}
	_, byServer := errors.AsType[*temporal.ServerError](err)
	return byServer && wire.IsTooLarge(err)
}

// tooLargeContent has the result's size if the tool's worker has measured it.
func tooLargeContent(tool string, err error) string {
	size := "over the server's limit, which is usually 2 MiB"
	if application, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		if bytes := 0; application.HasDetails() && application.Details(&bytes) == nil {
			size = fmt.Sprintf("%d bytes", bytes)
		}
	}
	return fmt.Sprintf("Error: %s ran, but its result is too large to store: it is %s. Ask it for less at a time. "+
		"For larger results, its worker needs Temporal's external storage.", tool, size)
}

// rootMessage leaves out Temporal's wrapping, which names workers and event ids.
func rootMessage(err error) string {
	if application, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		return application.Message()
	}
	return cmp.Or(errors.Unwrap(err), err).Error()
}
