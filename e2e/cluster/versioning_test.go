package cluster_test

import (
	"encoding/json"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/e2e/cluster"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/workflows"
)

const (
	// Each tool result is large, so that an agent leaves its run every few turns, and its
	// transcript has to be copied from the last run.
	turns, toolBytes = 14, 400 << 10
	// deployAt is the turn during which build 2 becomes the current one.
	deployAt = 2

	request = `{"model":"m","tools":[{"type":"function","function":{"name":"fetch"}}],"messages":[{"role":"user","content":"hello"}]}`
)

func TestAgentsUnderWorkerVersioning(t *testing.T) {
	c := cluster.Start(t)
	temporal, err := client.Dial(client.Options{HostPort: c.Address, Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler))})
	require.NoError(t, err)
	defer temporal.Close()
	input := workflows.AgentInput{Input: workflows.Input{Request: json.RawMessage(request)}}

	t.Run("a pinned agent keeps its build in every run", func(t *testing.T) {
		d := newDeployment(t, temporal, workflow.VersioningBehaviorPinned)
		d.start(workflows.AgentWorkflow, input)
		assert.Regexp(t, `^1+$`, d.finish())
		assert.True(t, d.continuedAsNew())
	})

	t.Run("a pinned workflow's agent keeps its build in the child", func(t *testing.T) {
		d := newDeployment(t, temporal, workflow.VersioningBehaviorPinned)
		d.start(callAgent)
		assert.Regexp(t, `^1+$`, d.finish())
	})

	t.Run("with no default behaviour the agent follows the current build", func(t *testing.T) {
		d := newDeployment(t, temporal, workflow.VersioningBehaviorUnspecified)
		d.start(workflows.AgentWorkflow, input)
		assert.Regexp(t, `^1+2+$`, d.finish())
	})

	t.Run("with no default behaviour a pinned workflow's agent changes builds in the child", func(t *testing.T) {
		d := newDeployment(t, temporal, workflow.VersioningBehaviorUnspecified)
		d.start(callAgent)
		assert.Regexp(t, `^111+2+$`, d.finish())
	})

	t.Run("a pinned agent can be moved once its build is gone", func(t *testing.T) {
		d := newDeployment(t, temporal, workflow.VersioningBehaviorPinned)
		d.start(workflows.AgentWorkflow, input)
		d.resume()
		d.workers["1"].Stop()
		_, err := temporal.UpdateWorkflowExecutionOptions(d.ctx, client.UpdateWorkflowExecutionOptionsRequest{
			WorkflowId: d.name,
			WorkflowExecutionOptionsChanges: client.WorkflowExecutionOptionsChanges{
				VersioningOverride: &client.VersioningOverrideChange{Value: &client.AutoUpgradeVersioningOverride{}},
			},
		})
		require.NoError(t, err)
		assert.Regexp(t, `^1+2+$`, d.finish())
	})

	t.Run("a pinned loop can upgrade as it continues as new", func(t *testing.T) {
		d := newDeployment(t, temporal, workflow.VersioningBehaviorPinned)
		d.start(upgradingLoop, nil)
		assert.Regexp(t, `^1+2+$`, d.finish())
	})

	t.Run("its new run needs the old build to copy the transcript", func(t *testing.T) {
		d := newDeployment(t, temporal, workflow.VersioningBehaviorPinned)
		d.start(upgradingLoop, nil)
		d.workers["2"].Stop()
		d.resume()
		require.Eventually(t, d.continuedAsNew, time.Minute, 200*time.Millisecond)
		d.workers["1"].Stop()
		d.startWorker("2", workflow.VersioningBehaviorPinned)
		require.Eventually(t, func() bool {
			pending := d.describe().GetPendingActivities()
			return len(pending) == 1 && pending[0].GetActivityType().GetName() == wire.CopyActivity && pending[0].GetLastFailure() != nil
		}, 2*time.Minute, 200*time.Millisecond)
		d.startWorker("1", workflow.VersioningBehaviorPinned)
		assert.Regexp(t, `^1+2+$`, d.finish())
	})
}

func callAgent(ctx workflow.Context) error {
	_, err := workflows.Agent(ctx, json.RawMessage(request), workflows.AgentOptions{})
	return err
}

// upgradingLoop takes one turn at a time, and moves to a new build between two of them.
func upgradingLoop(ctx workflow.Context, carried *workflows.Carried) (err error) {
	var chat *workflows.Conversation
	if carried == nil {
		chat, err = workflows.NewConversation(ctx, json.RawMessage(request))
	} else {
		chat, err = workflows.ResumeConversation(ctx, carried)
	}
	if err != nil {
		return err
	}
	for !workflow.GetInfo(ctx).GetTargetWorkerDeploymentVersionChanged() {
		result, err := chat.Run(ctx, workflows.AgentOptions{MaxTurns: 2})
		if err != nil || result.Stopped == "" {
			return err
		}
	}
	upgrade := workflow.ContinueAsNewErrorOptions{InitialVersioningBehavior: workflow.ContinueAsNewVersioningBehaviorAutoUpgrade}
	return workflow.NewContinueAsNewErrorWithOptions(ctx, upgrade, upgradingLoop, chat.Carry(ctx))
}
