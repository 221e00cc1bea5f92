package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/llmretry/llmretry"
	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/internal/stage"
	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/starter"
	"github.com/llmretry/llmretry/workflows"
)

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

// randomCase returns a policy with short waits, and a failure for every request to meet.
func randomCase(seed uint64) (policy.Policy, llmtest.Step) {
	r, p := rand.New(rand.NewPCG(seed, 0)), policy.Default()
	short := policy.Duration(5 * time.Millisecond)
	p.Retry.InitialDelay, p.Retry.MaxDelay, p.Fallback.InitialDelay, p.Fallback.MaxDelay = short, short, short, short
	p.Retry.Mode = pick(r, policy.Any, policy.Whitelist, policy.Blacklist)
	p.Retry.Codes = pick(r, nil, policy.Codes{classify.Server, classify.Auth}, policy.Codes{classify.InvalidRequest, classify.Quota})
	p.Retry.MaxRetries, p.Fallback.MaxRetries = r.IntN(4), r.IntN(3)
	p.Retry.RetryAfter, p.Fallback.Enabled = pick(r, policy.Honor, policy.Honor, policy.Cap), r.IntN(5) > 0
	p.Fallback.Keywords = pick(r, nil, []string{"invalid", "incorrect", "quota"})
	p.Failover = pick(r, nil, []policy.Target{{Model: "b"}}, []policy.Target{{Provider: "default"}}, []policy.Target{{Model: "b"}, {Provider: "default"}, {Model: "c"}})
	p.Hold = policy.Hold{Codes: pick(r, nil, policy.Codes{classify.Quota, classify.Server}), Timeout: short}
	p.Timeouts.Call = pick(r, 0, policy.Duration(20*time.Minute))
	p.Outage.Timeout, p.Fallback.Jitter = pick(r, nil, new(policy.Duration(0)), new(20*short)), 0

	step := pick(r, overloaded, broken, throttled, badKey, noCredit, malformed, overflow, llmtest.Fail(404, "No such model; try again"))
	if wait := pick(r, 0, 0, 20*time.Millisecond, 2*time.Hour); wait > 0 {
		step = step.RetryAfter(wait)
	} else if p.Timeouts.Call > 0 && r.IntN(2) == 0 {
		step = step.RetryAfter(30 * time.Minute) // which the deadline does not allow
	}
	return p, step
}

// Only where requests take no time can the rounds of an outage wait be counted in advance.
func checkForecast(t *testing.T, p policy.Policy, step llmtest.Step, requests int, err error, exactTime bool) {
	t.Helper()
	response := classify.Response{Status: step.Status, Header: http.Header{}, Body: []byte(step.Body)}
	for name, value := range step.Header {
		response.Header.Set(name, value)
	}
	own := policy.Target{Provider: "default", Model: "m"}
	classified := new(classify.Classifier).Response(response)
	forecast := stage.Predict(p, own, classified, answer.IsRefusal(classified))
	failure, found := workflows.AsError(err)
	require.True(t, found, "%v", err)

	if exactTime {
		assert.Equal(t, forecast.Requests+forecast.OutageRequests, requests)
	}
	var retries, beforeOutage int
	var failover []policy.Target
	for i, attempt := range failure.Attempts {
		assert.Equal(t, i+1, attempt.ID)
		if attempt.Stage != policy.OutageStage {
			beforeOutage++
		}
		switch {
		case i == 0, attempt.Stage == policy.OutageStage:
		case attempt.Target == own:
			retries++
		case attempt.Target != failure.Attempts[i-1].Target:
			failover = append(failover, attempt.Target)
		}
	}
	assert.Len(t, failure.Attempts, requests)
	assert.Equal(t, forecast.Requests, beforeOutage)
	assert.Equal(t, forecast.Outage > 0, requests > beforeOutage)
	assert.Len(t, forecast.Retries, retries)
	assert.Equal(t, forecast.Failover, failover)
	assert.Equal(t, forecast.Hold > 0, failure.Stop == policy.HoldExpired)
	if forecast.Hold == 0 && len(failover) == 0 && forecast.Stop != policy.BudgetSpent {
		assert.Equal(t, forecast.Stop, failure.Stop)
	}
}

func TestForecastIsWhatACallDoesOnTheServer(t *testing.T) {
	t.Parallel()
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			p, step := randomCase(seed)
			patch, err := json.Marshal(p)
			require.NoError(t, err)
			r := newRig(t, llmtest.NewProvider(step), setup{policy: string(patch)})
			_, err = r.Chat(r.ctx, hello, starter.CallOptions{})
			checkForecast(t, p, step, r.requests(), err, false)
		})
	}
}

func TestForecastIsWhatACallDoesInTheTestEnvironment(t *testing.T) {
	for seed := range uint64(600) {
		p, step := randomCase(1000 + seed)
		p.Enabled = seed%8 != 0
		provider := llmtest.NewProvider(step)
		env := provider.Environment(func(o *llmretry.Options) { o.Policy = &p })
		env.ExecuteWorkflow(workflows.ChatWorkflow, workflows.Input{Request: hello})
		provider.Close()
		checkForecast(t, p, step, len(provider.Requests()), env.GetWorkflowError(), step.Header == nil)
		require.False(t, t.Failed(), "seed %d", 1000+seed)
	}
}
