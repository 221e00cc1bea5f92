package e2e

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/starter"
)

// usualOutage undoes quickPolicy's exception.
const usualOutage = `"outage":{"timeout":null}`

// switchable fails until it is told that it has recovered.
func switchable(failure llmtest.Step) (*llmtest.Provider, *atomic.Bool) {
	var recovered atomic.Bool
	return llmtest.NewProviderFunc(func(llmtest.Request) llmtest.Step {
		if recovered.Load() {
			return ok
		}
		return failure
	}), &recovered
}

func TestLoneCallWaitsOutAnOutage(t *testing.T) {
	provider, recovered := switchable(overloaded)
	r := newRig(t, provider, setup{policy: `{` + usualOutage + `,"fallback":{"max_retries":3,"initial_delay":"100ms"}}`})
	r.startChat()
	waiting := r.await(starter.Waiting, "outage retry 5")
	assert.Equal(t, classify.Server, waiting.Cause.Code)
	assert.Contains(t, string(r.historyBytes()), "outage wait, retry 4")

	recovered.Store(true)
	result, err := r.chat()
	require.NoError(t, err)
	assert.Equal(t, policy.OutageStage, result.Attempts[len(result.Attempts)-1].Stage)
	r.replays("outage-wait")
}

// The calls' timers are an hour long here, so only the first answer can bring the others back.
func TestCallsOnSeveralWorkersWakeWhenOneIsAnswered(t *testing.T) {
	provider, recovered := switchable(overloaded)
	s := setup{policy: `{"retry":{"max_retries":0},"fallback":{"enabled":false,"initial_delay":"1h"},"outage":{"timeout":"9h"}}`}
	r := newRig(t, provider, s)
	r.startWorker(s)
	var all errgroup.Group
	var waiting starter.Call
	for i, prefix := 0, r.id; i < 20; i++ {
		id := fmt.Sprint(prefix, "-", i)
		r.id = id
		r.startChat()
		all.Go(func() error { return r.Wait(r.ctx, id, nil, nil) })
		require.NoError(t, r.RetryNow(r.ctx, r.await(starter.Waiting, "outage retry 1")))
		waiting = r.await(starter.Waiting, "outage retry 2")
	}
	recovered.Store(true)
	require.NoError(t, r.RetryNow(r.ctx, waiting))
	require.NoError(t, all.Wait())
}
