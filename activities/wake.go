package activities

import (
	"context"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"
	"golang.org/x/sync/errgroup"

	"github.com/llmretry/llmretry/internal/gate"
	"github.com/llmretry/llmretry/internal/wire"
)

// A call that a worker has sent back to its workflow sleeps there on a timer. The worker
// signals it as soon as the target has room again, so the timer is only a safeguard.

const (
	wakeInterval = 500 * time.Millisecond
	// followInterval spaces the probes that a worker sends because another worker's was answered.
	followInterval = 5 * time.Second
	maxSleepers    = 10_000
	maxSignaling   = 16
)

// sleeper is a workflow run with calls that wait for a target.
type sleeper struct {
	run          workflow.Execution
	since, until time.Time
	// forAnswer is true if only an answer can show that the target is ready.
	forAnswer bool
	wake      func()
}

// expectBack notes that the call will sleep in its workflow for up to wait.
func (e *execution) expectBack(ctx context.Context, wait time.Duration, forAnswer bool) {
	if !e.env.RealTime() {
		return
	}
	t, env, now := e.target, e.env, time.Now()
	ctx = context.WithoutCancel(ctx)
	t.forgetSleeper(e.info.WorkflowExecution)
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.sleepers) < maxSleepers {
		t.sleepers = append(t.sleepers, sleeper{e.info.WorkflowExecution, now, now.Add(wait), forAnswer, func() {
			_ = env.Steer(ctx, wire.Steer{Action: wire.Wake, Target: t.name, Reopened: t.reopenedSince(now)}) // without it, the timer wakes the call
		}})
	}
	if !t.waking {
		t.waking = true
		go t.wakeSleepers(e.gates, e.stopping)
	}
}

func (t *target) forgetSleeper(run workflow.Execution) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sleepers = slices.DeleteFunc(t.sleepers, func(s sleeper) bool { return s.run == run })
}

// wakeSleepers runs until there are none, or the worker stops.
func (t *target) wakeSleepers(gates *gate.Set, stopping <-chan struct{}) {
	for more := true; more; {
		select {
		case <-time.After(wakeInterval):
		case <-stopping:
			return
		}
		var due []sleeper
		due, more = t.takeSleepers(gates.Spare(gate.Key(t.name)))
		var signals errgroup.Group
		signals.SetLimit(maxSignaling)
		for _, s := range due {
			signals.Go(func() error { s.wake(); return nil })
		}
		_ = signals.Wait()
	}
}

// takeSleepers returns up to room sleepers that are ready, oldest first, and whether any are left.
func (t *target) takeSleepers(room int) (due []sleeper, more bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	t.sleepers = slices.DeleteFunc(t.sleepers, func(s sleeper) bool {
		ready := now.Before(s.until) && len(due) < room && (!s.forAnswer || t.answeredAt.After(s.since))
		if ready {
			due = append(due, s)
		}
		return ready || now.After(s.until)
	})
	t.waking = len(t.sleepers) > 0
	return due, t.waking
}

func (t *target) noteReopened() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.reopenedAt = time.Now()
}

func (t *target) reopenedSince(since time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.reopenedAt.After(since)
}

// takeProbe reports whether a call from a gate that has reopened should try this worker's too.
func (t *target) takeProbe() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	due := t.isFailing() && time.Since(t.probedAt) > followInterval
	if due {
		t.probedAt = time.Now()
	}
	return due
}
