package workflows

import (
	"bytes"
	"cmp"
	"encoding/json"

	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/internal/stage"
	"github.com/llmretry/llmretry/policy"
)

// policyFor returns a call's policy: the worker's, as history has it, with the
// call's overrides. Nothing in it comes from this build's defaults.
func (r *run) policyFor(ctx workflow.Context, o options) (policy.Policy, error) {
	worker, err := r.workerPolicy.snapshot(ctx, "llmretry.policy", func() workerPolicy {
		config := r.host.Config.Current()
		p := config.Policy
		p.Timeouts.Heartbeat = cmp.Or(p.Timeouts.Heartbeat, policy.Default().Timeouts.Heartbeat)
		return workerPolicy{p, config.Providers.OtherAPIs()}
	})
	p := worker.Policy
	if err == nil {
		p, err = o.apply(ctx, p)
	}
	p.Timeouts.Heartbeat = cmp.Or(p.Timeouts.Heartbeat, worker.Timeouts.Heartbeat, format1Heartbeat)
	if r.hasFormat1Policy() {
		p.Outage.Timeout = new(policy.Duration(0))
	}
	if err != nil || p.Enabled {
		return p, err
	}
	defaults := format1Retry()
	if defaultsAreRecorded.applies(ctx) {
		defaults, err = r.defaultRetry.snapshot(ctx, "llmretry.default-retry", func() policy.Retry { return policy.Default().Retry })
	}
	return stage.Resolve(p, defaults), err
}

// recorded is a value from outside the workflow that history keeps.
type recorded[T any] struct {
	encoded json.RawMessage
	value   T
}

// snapshot returns the value as history has it. A marker is written only the
// first time, and after the value has changed.
func (r *recorded[T]) snapshot(ctx workflow.Context, id string, current func() T) (T, error) {
	var encoded json.RawMessage
	err := workflow.MutableSideEffect(ctx, id,
		func(workflow.Context) any {
			now, _ := json.Marshal(current()) // a valid policy always marshals
			return json.RawMessage(now)
		},
		func(a, b any) bool { return bytes.Equal(a.(json.RawMessage), b.(json.RawMessage)) },
	).Get(&encoded)
	if err == nil && !bytes.Equal(encoded, r.encoded) {
		*r = recorded[T]{encoded: encoded}
		err = json.Unmarshal(encoded, &r.value)
	}
	return r.value, err
}
