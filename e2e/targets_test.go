package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry"
	"github.com/llmretry/llmretry/activities"
	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/starter"
	"github.com/llmretry/llmretry/workflows"
)

// byModel plays one step for each model.
func byModel(steps map[string]llmtest.Step) *llmtest.Provider {
	return llmtest.NewProviderFunc(func(r llmtest.Request) llmtest.Step { return steps[gjson.GetBytes(r.Body, "model").Str] })
}

const twoBackups = `{"retry":{"max_retries":0},"fallback":{"enabled":false},"failover":[{"model":"b"},{"model":"c"}]}`

func TestBackupsRefusalDoesNotEndTheList(t *testing.T) {
	r := newRig(t, byModel(map[string]llmtest.Step{"m": overloaded, "b": malformed, "c": ok}), setup{policy: twoBackups})
	result, err := r.chat()
	require.NoError(t, err)
	assert.Equal(t, "retry1:SERVER retry1:INVALID_REQUEST retry1:OK", story(result.Attempts))
	r.replays("third-target")
}

func TestFailureHeadlinesWhatAPersonShouldActOn(t *testing.T) {
	t.Parallel()
	for want, steps := range map[classify.Code][3]llmtest.Step{
		classify.Quota:          {noCredit, badKey, overloaded},
		classify.Auth:           {overloaded, badKey, malformed},
		classify.InvalidRequest: {overloaded, malformed, throttled},
		classify.RateLimit:      {throttled, overloaded, overloaded},
	} {
		t.Run(string(want), func(t *testing.T) {
			r := newRig(t, byModel(map[string]llmtest.Step{"m": steps[0], "b": steps[1], "c": steps[2]}), setup{policy: twoBackups})
			_, err := r.chat()
			failure, found := workflows.AsError(err)
			require.True(t, found, "%v", err)
			assert.Equal(t, want, failure.Code)
			require.Len(t, failure.Targets, 3)
			for i, model := range []string{"m", "b", "c"} {
				assert.Equal(t, steps[i].Status, failure.Targets[i].Status)
				assert.ErrorContains(t, err, fmt.Sprintf("on default/%s, %s: ", model, string(failure.Targets[i].Code)))
			}
		})
	}
}

// Turns replies once in each run, after that run's wait.
func Turns(ctx workflow.Context, waits []time.Duration, carried *workflows.Carried) (err error) {
	var chat *workflows.Conversation
	if carried == nil {
		chat, err = workflows.NewConversation(ctx, prompt("go"))
	} else {
		chat, err = workflows.ResumeConversation(ctx, carried)
	}
	if err == nil {
		err = workflow.Sleep(ctx, waits[0])
	}
	if err == nil {
		_, err = chat.Reply(ctx)
	}
	if err != nil || len(waits) == 1 {
		return err
	}
	return workflow.NewContinueAsNewError(ctx, Turns, waits[1:], chat.Carry(ctx))
}

func TestConversationStaysOnItsBackupAcrossRuns(t *testing.T) {
	backup := llmtest.NewProvider(ok)
	s := withBackup(t, backup, `{"failover":[{"provider":"backup"}]}`)
	s.register = func(w worker.Worker) { w.RegisterWorkflow(Turns) }
	r := newRig(t, llmtest.NewProvider(overloaded), s)
	require.NoError(t, r.execute(Turns, make([]time.Duration, 3), nil).Get(r.ctx, nil))
	assert.Equal(t, 9, r.requests(), "only the first turn asks the dead target")
	assert.Len(t, backup.Requests(), 3)
	r.replays("", Turns)
}

func TestConversationRechecksItsOwnTargetWithOneRequest(t *testing.T) {
	var asked []string
	var recovered atomic.Bool
	provider := llmtest.NewProviderFunc(func(r llmtest.Request) llmtest.Step {
		model := gjson.GetBytes(r.Body, "model").Str
		if asked = append(asked, model); model == "m" && !recovered.Load() {
			return overloaded
		}
		return ok
	})
	defer provider.Close()
	env := provider.Environment()
	env.RegisterDelayedCallback(func() { recovered.Store(true) }, 10*time.Minute)
	env.ExecuteWorkflow(func(ctx workflow.Context) error {
		chat, err := workflows.NewConversation(ctx, prompt("go"), workflows.WithPolicy(func(p *policy.Policy) { p.Failover = []policy.Target{{Model: "b"}} }))
		for turn := 0; turn < 8 && err == nil; turn++ {
			if _, err = chat.Reply(ctx); err == nil {
				err = workflow.Sleep(ctx, 2*time.Minute)
			}
		}
		return err
	})
	require.NoError(t, env.GetWorkflowError())
	assert.Equal(t, "mmmmmmmmmb"+"bb"+"mb"+"bb"+"m"+"m", strings.Join(asked, ""))
}

func TestChangedKeyEarnsOneRetry(t *testing.T) {
	path := filepath.Join(t.TempDir(), "key")
	save := func(key string) { assert.NoError(t, os.WriteFile(path, []byte(key+"\r\n"), 0o600)) }
	save("the-first-key-1")
	provider := llmtest.NewProviderFunc(func(r llmtest.Request) llmtest.Step {
		if r.Number == 2 {
			assert.Equal(t, "Bearer the-second-key-2", r.Header.Get("Authorization"))
			return ok
		}
		save("the-second-key-2")
		return llmtest.Fail(401, "Expired: "+strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
	})
	var tokens atomic.Int32
	r := newRig(t, provider, setup{policy: `{"retry":{"max_retries":0}}`, options: llmretry.Options{Providers: []activities.Provider{
		{Name: "default", BaseURL: provider.URL, APIKeyFile: path},
		{Name: "restless", BaseURL: provider.URL, TokenSource: func(context.Context) (string, error) { return fmt.Sprint("a-new-token-", tokens.Add(1)), nil }},
	}}})
	result, err := r.chat()
	require.NoError(t, err)
	assert.Equal(t, "retry1:AUTH retry1:OK", story(result.Attempts))
	assert.NotContains(t, string(r.historyBytes())+r.logs.String(), "the-first-key")

	_, err = r.Chat(r.ctx, hello, starter.CallOptions{})
	assert.Len(t, requireFailure(t, err, classify.Auth, policy.NotRetried).Attempts, 1, "the key has not changed")
	_, err = r.Chat(r.ctx, hello, starter.CallOptions{Provider: "restless"})
	assert.Len(t, requireFailure(t, err, classify.Auth, policy.NotRetried).Attempts, 2, "a key that always changes")
}
