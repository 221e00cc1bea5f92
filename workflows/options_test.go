package workflows_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry"
	"github.com/llmretry/llmretry/activities"
	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/workflows"
)

func TestOptionThatCannotApplyIsRefused(t *testing.T) {
	do := func(ctx workflow.Context, option workflows.Option) error {
		_, err := workflows.Do[int](ctx, "Double", 21, option)
		return err
	}
	for want, call := range map[string]func(workflow.Context) error{
		"WithField does not apply":    func(ctx workflow.Context) error { return do(ctx, workflows.WithField("seed", 1)) },
		`no provider is named "typo"`: func(ctx workflow.Context) error { return do(ctx, workflows.WithProvider("typo")) },
		"OnOverflow applies only":     func(ctx workflow.Context) error { return do(ctx, workflows.OnOverflow(workflows.DropOldest)) },
		"only to Chat": func(ctx workflow.Context) error {
			_, err := workflows.Responses(ctx, hello, workflows.OnOverflow(workflows.DropOldest))
			return err
		},
	} {
		provider := scripted(t)
		env := provider.Environment()
		activities.Register(env, "Double", func(context.Context, int) (int, error) { t.Error("it ran"); return 0, nil })
		failure, found := workflows.AsError(run(env, call))
		require.True(t, found, want)
		assert.Equal(t, classify.InvalidRequest, failure.Code)
		assert.Contains(t, failure.Message, want)
		assert.Empty(t, provider.Requests())
	}
}

func TestChatShrinksOnOverflow(t *testing.T) {
	provider := scripted(t, overflow, ok)
	require.NoError(t, run(provider.Environment(), func(ctx workflow.Context) error {
		request := json.RawMessage(`{"model":"m","messages":[{"role":"user","content":"long ago"},{"role":"user","content":"now"}]}`)
		_, err := workflows.Chat(ctx, request, workflows.OnOverflow(workflows.DropOldest))
		return err
	}))
	assert.Equal(t, `["now"]`, gjson.GetBytes(provider.Requests()[1].Body, "messages.#.content").Raw)
}

func TestRequestThatNoActivityCanReadFailsTheCall(t *testing.T) {
	env := scripted(t).Environment(func(o *llmretry.Options) { o.CacheBytes = 1024 })
	failure, found := workflows.AsError(run(env, func(ctx workflow.Context) error {
		_, err := workflows.Chat(ctx, json.RawMessage(fmt.Sprintf(`{"model":"m","input":%q}`, strings.Repeat("x", 100<<10))))
		return err
	}))
	require.True(t, found)
	assert.Contains(t, failure.Message, "cannot query its workflow")
}
