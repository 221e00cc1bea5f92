package workflows

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

// summary labels the leg's next activity, or the timer before it, in the Web UI.
func (l *leg) summary() string {
	summary := literal(l.target.String(), 100)
	switch {
	case l.stage == policy.FallbackStage:
		summary += fmt.Sprintf(" · fallback retry %d of %d · keyword %q", l.made+1, l.budget(), literal(l.keyword, 40))
	case l.made > 0:
		summary += fmt.Sprintf(" · retry %d of %d", l.made, l.budget())
	default:
		summary += fmt.Sprintf(" · retry stage, up to %d retries", l.budget())
	}
	if l.pending != nil {
		summary += " · polling " + literal(l.pending.ID, 80)
	}
	if l.via != "" {
		summary += " · after " + l.via
	}
	return summary
}

var markup = regexp.MustCompile("[][*`<>&~$#|\\\\\r\n]|://|--|\\b_|_\\b")

// literal clips a name for a summary, and keeps the Web UI from reading it as Markdown.
func literal(name string, size int) string {
	if name = wire.Clip(name, size); !markup.MatchString(name) {
		return name
	}
	return "`" + unfenced(name) + "`"
}

// unfenced returns text as one line that cannot end a code span or a fence.
func unfenced(text string) string {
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
	c.setMemo(ctx, progress)
}

// withdraw undoes publish when the call ends.
func (c *call) withdraw(ctx workflow.Context) {
	if len(c.log) > 1 {
		c.showLog(ctx)
	}
	if c.memoSlot > 0 {
		c.run.memos[c.memoSlot-1] = false
		c.setMemo(ctx, nil)
	}
}

func (c *call) setMemo(ctx workflow.Context, value any) {
	if err := workflow.UpsertMemo(ctx, map[string]any{wire.MemoKey(c.memoSlot): value}); err != nil {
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
		outcome := "OK"
		if a.Code != "" {
			outcome = fmt.Sprintf("%s: %s → %s", a.Code, wire.Clip(a.Message, 160), a.Why)
		}
		line := fmt.Sprintf("%s %s %s #%d %s", a.Time.Format("15:04:05Z"), a.Target, a.Stage, a.Number, outcome)
		details.WriteString(unfenced(line) + "\n")
	}
	c.run.details = details.String() + "```"
	workflow.SetCurrentDetails(ctx, c.run.details)
}
