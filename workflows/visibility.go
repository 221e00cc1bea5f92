package workflows

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/attempts"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

// summary labels the call's next activity, or the timer before it, in the Web UI.
func (c *call) summary() string {
	summary := escapeMarkdown(c.target.String(), 100)
	switch {
	case c.stage == policy.FallbackStage:
		summary += fmt.Sprintf(" · fallback retry %d of %d · keyword %q", c.made+1, c.budget(), escapeMarkdown(c.keyword, 40))
	case c.stage == policy.OutageStage:
		summary += fmt.Sprintf(" · outage wait, retry %d", c.made+1)
	case c.made > 0:
		summary += fmt.Sprintf(" · retry %d of %d", c.made, c.budget())
	default:
		summary += fmt.Sprintf(" · retry stage, up to %d retries", c.budget())
	}
	if c.pending != nil {
		summary += " · polling " + escapeMarkdown(c.pending.ID, 80)
	}
	if c.via != "" {
		summary += " · after " + c.via
	}
	return summary
}

var markup = regexp.MustCompile("[][*`<>&~$#|\\\\\r\n]|://|--|\\b_|_\\b")

// escapeMarkdown clips a name for a summary, and keeps the Web UI from reading it as Markdown.
func escapeMarkdown(name string, size int) string {
	if name = wire.Clip(name, size); !markup.MatchString(name) {
		return name
	}
	return "`" + oneLine(name) + "`"
}

// oneLine returns text as one line that cannot end a code span or a fence.
func oneLine(text string) string {
	return strings.Join(strings.Fields(strings.ReplaceAll(text, "`", "'")), " ")
}

// publish makes a call that is about to wait visible from outside.
func (c *call) publish(ctx workflow.Context) {
	c.showLog(ctx)
	if c.memoSlot == 0 {
		if c.memoSlot = slices.Index(c.run.memos[:], false) + 1; c.memoSlot == 0 {
			return
		}
		c.run.memos[c.memoSlot-1] = true
	}
	progress := c.progress
	progress.RunID = c.run.info.WorkflowExecution.RunID
	setMemo(ctx, wire.MemoKey(c.memoSlot), progress)
}

// unpublish undoes publish when the call ends.
func (c *call) unpublish(ctx workflow.Context) {
	if len(c.log) > 1 {
		c.showLog(ctx)
	}
	if c.memoSlot > 0 {
		c.run.memos[c.memoSlot-1] = false
		setMemo(ctx, wire.MemoKey(c.memoSlot), nil)
	}
	if c.run.hasParked && len(c.run.open) == 0 {
		c.run.hasParked = false
		setMemo(ctx, wire.ParkedMemo, nil)
	}
}

// publishParked tells readers to ask the workflow for its calls, until it has none.
func (r *run) publishParked(ctx workflow.Context, first wire.Progress) {
	if !r.hasParked {
		r.hasParked = true
		setMemo(ctx, wire.ParkedMemo, first)
	}
}

// failureInterval is how often a run repeats a failure in its memo, each time at the cost of an event.
const failureInterval = time.Minute

// publishFailure shows that a call has failed for good, which its workflow may never tell anyone.
func (c *call) publishFailure(ctx workflow.Context, err *Error) {
	if c.format1 || err.Stop == policy.Canceled || err.Code == classify.ContextWindowExceeded && c.canShrink() {
		return
	}
	cause, last := c.causeOf(err), &c.run.lastFailure
	failure := policy.Attempt{Target: cause.Target, Time: workflow.Now(ctx).UTC(), Code: cause.Code, Status: cause.Status, Message: wire.Clip(cause.Message, 200)}
	if age := failure.Time.Sub(last.Time); age >= failureInterval || age > 0 && (failure.Code != last.Code || failure.Target != last.Target) {
		*last = failure
		setMemo(ctx, wire.FailureMemo, wire.Failure{RunID: c.run.info.WorkflowExecution.RunID, Cause: failure})
	}
}

func setMemo(ctx workflow.Context, key string, value any) {
	if err := workflow.UpsertMemo(ctx, map[string]any{key: value}); err != nil {
		workflow.GetLogger(ctx).Warn("Cannot publish the call's progress", "error", err)
	}
}

// showLog puts the end of the log in the workflow's current details, unless
// the workflow uses them itself. They render as Markdown, hence the fence.
func (c *call) showLog(ctx workflow.Context) {
	if current := workflow.GetCurrentDetails(ctx); current != "" && current != c.run.details {
		return
	}
	const shown = 20
	var details strings.Builder
	fmt.Fprintf(&details, "Attempts of call %d\n\n```text\n", c.number)
	for _, a := range c.log[max(0, len(c.log)-shown):] {
		result := "OK"
		if a.Code != "" {
			result = fmt.Sprintf("%s: %s → %s", a.Code, wire.Clip(a.Message, 160), attempts.Then(a))
		}
		line := fmt.Sprintf("%s %s %s: %s", a.Time.Format("15:04:05Z"), a.Target, attempts.Name(a), result)
		details.WriteString(oneLine(line) + "\n")
	}
	c.run.details = details.String() + "```"
	workflow.SetCurrentDetails(ctx, c.run.details)
}
