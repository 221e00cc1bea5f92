package workflows

import "go.temporal.io/sdk/workflow"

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
	resumeDoesNotBlock   change = "llmretry.resume-does-not-block"
)

// applies is false while replaying a history from before the change.
func (c change) applies(ctx workflow.Context) bool {
	return workflow.GetVersion(ctx, string(c), workflow.DefaultVersion, 1) == 1
}
