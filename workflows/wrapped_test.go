package workflows_test

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/http"
	"syscall"
	"testing"

	"github.com/sashabaranov/go-openai"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/activities"
	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/workflows"
)

func TestRequestThatAFunctionAbandonsDoesNotHideAnothersFailure(t *testing.T) {
	both := make(chan struct{})
	provider := llmtest.NewProviderFunc(func(r llmtest.Request) llmtest.Step {
		switch r.Number {
		case 1:
			<-both
			return overloaded
		case 2:
			close(both)
			return llmtest.Step{Stall: true}
		default:
			return ok
		}
	})
	defer provider.Close()
	env := provider.Environment()
	activities.Register(env, "two", func(ctx context.Context, _ int) (int, error) {
		target, errs := activities.TargetOf(ctx), make(chan error, 2)
		for range 2 {
			go func() {
				req, _ := http.NewRequestWithContext(ctx, http.MethodPost, target.BaseURL+"/chat/completions", bytes.NewReader(hello))
				resp, err := activities.KeepFailures(target.HTTPClient).Do(req)
				if err == nil {
					err = resp.Body.Close()
				}
				errs <- err
			}()
		}
		return 0, <-errs
	})
	assert.NoError(t, run(env, func(ctx workflow.Context) error {
		_, err := workflows.Do[int](ctx, "two", 0, workflows.WithModel("m"))
		return err
	}))
}

func TestAFailureAfterAPaidAnswerIsNotWaitedOut(t *testing.T) {
	provider := scripted(t, ok)
	env := provider.Environment()
	activities.Register(env, "index", func(ctx context.Context, databaseIsUp bool) (string, error) {
		to := activities.TargetOf(ctx)
		config := openai.DefaultConfig("")
		config.BaseURL, config.HTTPClient = to.BaseURL, to.HTTPClient
		_, err := openai.NewClientWithConfig(config).CreateChatCompletion(ctx, openai.ChatCompletionRequest{Model: to.Model})
		if err == nil && !databaseIsUp {
			err = &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
		}
		return "", err
	})
	err := run(env, func(ctx workflow.Context) error {
		_, errs := workflows.DoEach[string](ctx, "index", []bool{true, false}, workflows.WithModel("m"))
		return errors.Join(errs...)
	})
	require.Error(t, err)
	assert.Len(t, provider.Requests(), 1+9)
}
