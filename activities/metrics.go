package activities

import (
	"cmp"
	"context"
	"runtime/debug"
	"sync"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

func (e *execution) observeSuccess(ctx context.Context, record policy.Attempt, body []byte) {
	e.trace(ctx, record, body)
	e.count(ctx, "llmretry_attempts", 1, map[string]string{"stage": string(record.Stage), "code": "OK"})
	e.countTokens(ctx, record.Usage)
	if record.Number > 1 || record.Stage != policy.RetryStage || e.call.Via != "" {
		e.count(ctx, "llmretry_rescues", 1, map[string]string{"stage": cmp.Or(e.call.Via, string(record.Stage))})
	}
}

// observeFailure logs the rule and not the provider's message, which can quote the prompt.
func (e *execution) observeFailure(ctx context.Context, record policy.Attempt, f *classify.Failure) {
	e.trace(ctx, record, nil)
	e.count(ctx, "llmretry_attempts", 1, map[string]string{"stage": string(record.Stage), "code": string(f.Code)})
	e.countTokens(ctx, record.Usage)
	fields := []any{
		"provider", record.Target.Provider, "model", record.Target.Model,
		"stage", string(record.Stage), "number", record.Number, "code", string(f.Code), "status", f.Status,
		"rule", f.Rule, "request_id", record.RequestID, "took", record.Duration.String(),
	}
	if record.Wait > 0 {
		e.observeWait(ctx, string(record.Stage), record.Wait.Std())
		fields = append(fields, "wait", record.Wait.String())
	}
	activity.GetLogger(ctx).Warn("LLM attempt failed", fields...)
}

func (e *execution) countTokens(ctx context.Context, usage policy.Usage) {
	e.count(ctx, "llmretry_tokens", usage.InputTokens, map[string]string{"kind": "input"})
	e.count(ctx, "llmretry_tokens", usage.OutputTokens, map[string]string{"kind": "output"})
}

func logPanic(ctx context.Context) {
	activity.GetLogger(ctx).Error("Recovered from a panic", "stack", string(debug.Stack()))
}

func (e *execution) observeWait(ctx context.Context, stage string, wait time.Duration) {
	activity.GetMetricsHandler(ctx).WithTags(map[string]string{"stage": stage}).Timer(wire.WaitMetric).Record(wait)
}

func (e *execution) count(ctx context.Context, name string, n int, tags map[string]string) {
	if n > 0 {
		e.metrics(ctx).WithTags(tags).Counter(name).Inc(int64(n))
	}
}

func (e *execution) metrics(ctx context.Context) client.MetricsHandler {
	target := e.labels.bound(e.call.Target)
	return activity.GetMetricsHandler(ctx).WithTags(map[string]string{"provider": target.Provider, "model": target.Model})
}

// labelSet bounds the targets that metrics name, since they come from input.
type labelSet struct {
	mu    sync.Mutex
	known map[policy.Target]bool
}

func (s *labelSet) bound(t policy.Target) policy.Target {
	const maxLabeled = 100
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.known[t] && len(s.known) == maxLabeled {
		return policy.Target{Provider: "other", Model: "other"}
	}
	if s.known == nil {
		s.known = map[policy.Target]bool{}
	}
	s.known[t] = true
	return t
}
