package workflows

import (
	"encoding/json"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/stage"
	"github.com/llmretry/llmretry/policy"
)

// change names a fix that alters a workflow's commands. Histories from before it
// must replay as they ran. Each is asked about only on the path that it affects,
// so other runs store no marker.
type change string

const (
	nullClearsList       change = "llmretry.null-clears-list"
	optionsAreChecked    change = "llmretry.options-are-checked"
	backgroundIsAwaited  change = "llmretry.background-is-awaited"
	embeddingsKeepModel  change = "llmretry.embeddings-keep-model"
	ownTargetIsNoBackup  change = "llmretry.own-target-is-no-backup"
	agentReportsLength   change = "llmretry.agent-reports-length"
	busyToolWorkerIsKept change = "llmretry.busy-tool-worker-is-kept"
	defaultsAreRecorded  change = "llmretry.defaults-are-recorded"
	resumeDoesNotBlock   change = "llmretry.resume-does-not-block"
	everyTargetCounts    change = "llmretry.every-target-counts"
	conversationStays    change = "llmretry.conversation-stays"
	cutCallIsNotRun      change = "llmretry.cut-call-is-not-run"
	embeddingsAreSplit   change = "llmretry.embeddings-are-split"
	fullHistoryIsRefused change = "llmretry.full-history-is-refused"
	hugeResultIsLeftOut  change = "llmretry.huge-result-is-left-out"
)

// applies is false while replaying a history from before the change.
func (c change) applies(ctx workflow.Context) bool {
	return workflow.GetVersion(ctx, string(c), workflow.DefaultVersion, 1) == 1
}

// patchAsRecorded drops the null lists that an older history ignored.
func patchAsRecorded(ctx workflow.Context, patch json.RawMessage) json.RawMessage {
	for _, list := range []string{"failover", "hold.codes", "retry.codes", "fallback.keywords", "fallback.stock_keywords"} {
		if gjson.GetBytes(patch, list).Raw == "null" && !nullClearsList.applies(ctx) {
			patch, _ = sjson.DeleteBytes(patch, list) // the path was just read
		}
	}
	return patch
}

// stepAsRecorded is [stage.Next], but for the steps that older histories took instead: a
// backup's refusal ended the list, and the last target's failure was the call's.
func (c *call) stepAsRecorded(ctx workflow.Context, state stage.State, f *classify.Failure, random float64) stage.Step {
	step := stage.Next(c.targetPolicy(), state, f, random)
	atHome := state
	atHome.Away = false
	if earlier := stage.Next(c.targetPolicy(), atHome, f, random); earlier.Action != step.Action && (c.phantomBackup || !everyTargetCounts.applies(ctx)) {
		step = earlier
	}
	if step.Action == stage.Failover && c.phantomBackup {
		state.HasBackup = false
		step = stage.Next(policy.Policy{Hold: c.policy.Hold}, state, f, 0)
	}
	shrinks := state.CanShrink && step.Action == stage.Fail && step.Cause.Code == classify.ContextWindowExceeded
	if step.Action == stage.Fail && step.Cause != f && !shrinks && !everyTargetCounts.applies(ctx) {
		step.Cause = f
	}
	return step
}
