package stage_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/stage"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func upTo(r *rand.Rand, most time.Duration) policy.Duration {
	return policy.Duration((1 + time.Duration(r.Int64N(most.Milliseconds()))) * time.Millisecond)
}

// forAll checks a property on seeded valid policies and failures.
func forAll(t *testing.T, property func(*rand.Rand, policy.Policy, *classify.Failure)) {
	for seed := range uint64(3000) {
		r := rand.New(rand.NewPCG(seed, 1))
		p := policy.Default()
		p.Retry.Mode = pick(r, policy.Any, policy.Whitelist, policy.Blacklist)
		p.Retry.Codes = policy.Codes{pick(r, classify.Codes()...), pick(r, classify.Codes()...), pick(r, classify.Codes()...)}
		p.Retry.MaxRetries, p.Fallback.MaxRetries = r.IntN(51), r.IntN(51)
		p.Retry.InitialDelay, p.Fallback.InitialDelay = upTo(r, time.Minute), upTo(r, time.Minute)
		p.Retry.MaxDelay, p.Fallback.MaxDelay = p.Retry.InitialDelay+upTo(r, time.Hour), p.Fallback.InitialDelay+upTo(r, time.Hour)
		p.Retry.Multiplier, p.Retry.Jitter, p.Fallback.Jitter = 1+99*r.Float64(), pick(r, 0, 1, r.Float64()), pick(r, 0, 1, r.Float64())
		p.Retry.RetryAfter = pick(r, policy.Honor, policy.Cap)
		p.Fallback.Keywords = []string{"Gremlin"}
		require.NoError(t, p.Validate())

		property(r, p, &classify.Failure{
			Code:    pick(r, classify.Codes()...),
			Message: pick(r, "nothing of note", "a GREMLIN got in", "Server BUSY", "系统繁忙"),
			Wait:    pick(r, 0, upTo(r, 2*time.Hour).Std()),
		})
		require.False(t, t.Failed(), "seed %d", seed)
	}
}

// at is the state after a stage's made attempts.
func at(s policy.Stage, made int) stage.State { return stage.State{Stage: s, Made: made} }

func TestWaitsStayWithinTheirBounds(t *testing.T) {
	forAll(t, func(r *rand.Rand, p policy.Policy, f *classify.Failure) {
		step := stage.Next(p, at(pick(r, policy.RetryStage, policy.FallbackStage), 1+r.IntN(51)), f, r.Float64())
		most := map[policy.Stage]policy.Duration{policy.RetryStage: p.Retry.MaxDelay, policy.FallbackStage: p.Fallback.MaxDelay}[step.Stage]
		switch {
		case step.Action != stage.Retry:
			assert.Zero(t, step.Wait)
		case f.Wait > 0 && p.Retry.RetryAfter == policy.Honor:
			assert.GreaterOrEqual(t, step.Wait.Std(), f.Wait)
			assert.LessOrEqual(t, step.Wait.Std(), f.Wait+most.Std())
			assert.LessOrEqual(t, f.Wait, time.Hour)
		default:
			assert.Positive(t, step.Wait)
			assert.LessOrEqual(t, step.Wait, most)
		}
	})
}

func TestJitterSpreadsAroundTheSchedule(t *testing.T) {
	forAll(t, func(_ *rand.Rand, p policy.Policy, f *classify.Failure) {
		f.Wait = 0
		for _, planned := range stage.Predict(p, policy.Target{}, f, false).Retries {
			jitter := map[policy.Stage]float64{policy.RetryStage: p.Retry.Jitter, policy.FallbackStage: p.Fallback.Jitter}[planned.Stage]
			for _, bound := range []policy.Duration{planned.Least, planned.Most} {
				assert.InDelta(t, float64(planned.Wait), float64(bound), float64(planned.Wait)*jitter+float64(2*time.Millisecond))
			}
		}
	})
}

func TestEachStageSpendsItsWholeBudgetOrNone(t *testing.T) {
	forAll(t, func(_ *rand.Rand, p policy.Policy, f *classify.Failure) {
		f.Wait = 0
		listed := false
		for _, code := range p.Retry.Codes {
			listed = listed || code == f.Code
		}
		retried := map[policy.Mode]bool{policy.Any: true, policy.Whitelist: listed, policy.Blacklist: !listed}[p.Retry.Mode]
		retried = retried && f.Code != classify.InvalidOutput
		own := strings.Contains(f.Message, "GREMLIN")
		stock := !own && f.Message != "nothing of note" && (retried || f.Code == classify.Unknown && p.Retry.Mode == policy.Whitelist)

		want := 0
		if retried && f.Code != classify.Aborted {
			want += p.Retry.MaxRetries
		}
		if (own || stock) && f.Code != classify.Aborted {
			want += p.Fallback.MaxRetries
		}
		assert.Len(t, stage.Predict(p, policy.Target{}, f, false).Retries, want)

		f.Final = true
		assert.Empty(t, stage.Predict(p, policy.Target{}, f, false).Retries)
	})
}

func TestJitterReachesBothEnds(t *testing.T) {
	p, f := policy.Default(), &classify.Failure{Code: classify.Server}
	assert.Equal(t, "450ms", stage.Next(p, at(policy.RetryStage, 1), f, 0).Wait.String())
	assert.Equal(t, "550ms", stage.Next(p, at(policy.RetryStage, 1), f, 0.99999).Wait.String())
	f.Wait = 150 * time.Millisecond
	assert.Equal(t, "150ms", stage.Next(p, at(policy.RetryStage, 5), f, 0).Wait.String())
	assert.Equal(t, "164ms", stage.Next(p, at(policy.RetryStage, 5), f, 0.99999).Wait.String())
}

func TestSharedWaitIsNoLongerThanTheCallWouldWait(t *testing.T) {
	retry := policy.Default().Retry
	assert.Equal(t, time.Minute, stage.SharedWait(retry, time.Minute))
	assert.Zero(t, stage.SharedWait(retry, 2*time.Hour))
	retry.RetryAfter = policy.Cap
	assert.Equal(t, 10*time.Second, stage.SharedWait(retry, 2*time.Hour))
}

func TestCrashMatchesAStockKeyword(t *testing.T) {
	assert.Equal(t, "timed out", stage.Keyword(policy.Default(), stage.State{}, wire.Lost()))
}

func TestWhatFollowsATarget(t *testing.T) {
	quota, overflow := &classify.Failure{Code: classify.Quota}, &classify.Failure{Code: classify.ContextWindowExceeded}
	invalid, final := &classify.Failure{Code: classify.InvalidRequest}, wire.Unstorable("answer", 0)
	p := policy.Default()
	p.Hold.Codes = policy.Codes{classify.Quota}
	for name, tc := range map[string]struct {
		state  stage.State
		latest *classify.Failure
		action stage.Action
		cause  *classify.Failure
	}{
		"a backup comes before a hold":   {stage.State{HasBackup: true}, quota, stage.Failover, quota},
		"a bad request is sent nowhere":  {stage.State{HasBackup: true}, invalid, stage.Fail, invalid},
		"any target's failure may hold":  {stage.State{Earlier: []stage.Ending{{Failure: quota}}}, invalid, stage.Hold, quota},
		"unless the last one is final":   {stage.State{Earlier: []stage.Ending{{Failure: quota}}}, final, stage.Fail, final},
		"an operator's typo holds again": {stage.State{Redirected: true}, final, stage.Hold, final},
		"shrinking comes before a hold":  {stage.State{CanShrink: true, Earlier: []stage.Ending{{Failure: overflow}}}, quota, stage.Fail, overflow},
		"no time is left":                {stage.State{HasBackup: true, HasDeadline: true}, quota, stage.Fail, quota},
		"it was canceled":                {stage.State{Redirected: true, Stopped: policy.Canceled}, quota, stage.Fail, quota},
	} {
		tc.state.Stage, tc.state.Made = policy.RetryStage, 1
		step := stage.Next(p, tc.state, tc.latest, 0)
		assert.Equal(t, tc.action, step.Action, name)
		assert.Same(t, tc.cause, step.Cause, name)
	}
}

func TestModeAnyWithABackupForecastsNoRetryAndNoKeyword(t *testing.T) {
	p, err := policy.Default().Patch([]byte(`{"retry":{"mode":"any"},"failover":[{"model":"b"}]}`))
	require.NoError(t, err)
	forecast := stage.Predict(p, policy.Target{}, &classify.Failure{Code: classify.Auth, Message: "bad key, try again"}, false)
	assert.Equal(t, stage.Forecast{Stop: policy.NotRetried, Failover: p.Failover, Requests: 1 + 6 + 3}, forecast)
}

func ExamplePredict() {
	failure := &classify.Failure{Code: classify.Server, Message: "The engine is overloaded"}
	for _, r := range stage.Predict(policy.Default(), policy.Target{}, failure, false).Retries {
		fmt.Printf("%s %d of %d after %s (%s)\n", r.Stage, r.Retry, r.Of, r.Wait, r.Why())
	}
	// Output:
	// retry 1 of 5 after 500ms (backoff)
	// retry 2 of 5 after 1s (backoff)
	// retry 3 of 5 after 2s (backoff)
	// retry 4 of 5 after 4s (backoff)
	// retry 5 of 5 after 8s (backoff)
	// fallback 1 of 3 after 2s (keyword "overloaded", backoff)
	// fallback 2 of 3 after 4s (keyword "overloaded", backoff)
	// fallback 3 of 3 after 8s (keyword "overloaded", backoff)
}
