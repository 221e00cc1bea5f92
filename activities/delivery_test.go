package activities

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.temporal.io/api/serviceerror"

	"github.com/llmretry/llmretry/internal/host"
	"github.com/llmretry/llmretry/internal/wire"
)

func TestAnswerThatTheWorkflowRejectedIsNotReused(t *testing.T) {
	earlier := &execution{call: wire.Call{Number: 1, FirstID: 1}, ran: make(chan struct{}), result: wire.Result{Body: []byte(`{}`)}}
	close(earlier.ran)
	r := &runner{executions: map[*execution]struct{}{earlier: {}}}
	for rejections, want := range []bool{true, false} {
		next := &execution{runner: r, began: time.Now(), call: wire.Call{Number: 1, FirstID: 2, Rejections: rejections}}
		_, reused := next.awaitPredecessor(t.Context())
		assert.Equal(t, want, reused)
	}
}

// timedOutEnvironment is a server that no longer knows the activity.
type timedOutEnvironment struct {
	host.Environment
	signals []wire.Steer
}

func (*timedOutEnvironment) Heartbeat(context.Context, ...any) error {
	return serviceerror.NewNotFound("timed out")
}

func (env *timedOutEnvironment) Steer(_ context.Context, s wire.Steer) error {
	env.signals = append(env.signals, s)
	return nil
}

func TestLateAnswerIsDeliveredOnlyIfItFits(t *testing.T) {
	for unfit, signals := range map[string]int{"": 1, "it breaks the schema": 0} {
		env := new(timedOutEnvironment)
		late, err := (&execution{env: env}).deliver(t.Context(), wire.Result{Body: []byte(`{}`), Unfit: unfit})
		assert.True(t, late)
		assert.NoError(t, err)
		assert.Len(t, env.signals, signals)
	}
}
