package activities

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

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
