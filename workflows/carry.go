package workflows

import (
	"encoding/json"

	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/internal/transcript"
)

const (
	// maxCarriedInline is how much a [Carried] has in itself. That is stored twice,
	// in the old run's last event and the new run's first; pages are stored once.
	maxCarriedInline = 256 << 10
	// Temporal terminates a run at 50 MiB or 51,200 events.
	nearSizeLimit, nearLengthLimit = 40 << 20, 40_000
)

// Carried is a conversation on its way to the workflow's next run. Pass it as
// an argument of continue-as-new. It marshals as JSON.
type Carried struct{ carriedState }

type carriedState struct {
	RunID      string         `json:"run_id"`
	Transcript transcript.Ref `json:"transcript"`
	route
	// Appended follows a transcript that the last run failed to copy.
	Appended []json.RawMessage `json:"appended,omitempty"`
}

// ShouldContinueAsNew reports whether it is time for a workflow with
// conversations to continue as new. Carrying them stores them again, so it waits
// until the server suggests it and the run has added twice what it carried in,
// which keeps the total linear; or until the run nears Temporal's limits.
func ShouldContinueAsNew(ctx workflow.Context) bool {
	info, carriedIn := workflow.GetInfo(ctx), 0
	if r, ok := ctx.Value(runKey{}).(*run); ok {
		carriedIn = r.carriedIn
	}
	return nearLimits(info) || info.GetContinueAsNewSuggested() && info.GetCurrentHistorySize() >= 3*carriedIn
}

func nearLimits(info *workflow.Info) bool {
	return info.GetCurrentHistorySize() > nearSizeLimit || info.GetCurrentHistoryLength() > nearLengthLimit
}

// Carry returns the conversation as it is now, for [ResumeConversation].
func (c *Conversation) Carry(ctx workflow.Context) *Carried {
	if c.awaitCopy(ctx) != nil {
		return new(c.copy.from) // the next run may have better luck
	}
	snapshot, inline := c.log.Snapshot(), 0
	// All of a run's conversations share one payload, and so one allowance.
	if size := len(snapshot.Data); c.run.carriedOut+size <= maxCarriedInline {
		inline = size
		c.run.carriedOut += size
	}
	c.run.carried[c.name] = snapshot
	c.run.cache(ctx, c.name, snapshot)
	return &Carried{carriedState{RunID: c.run.info.WorkflowExecution.RunID, Transcript: snapshot.Ref(c.name, inline), route: c.route}}
}
