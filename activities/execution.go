package activities

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"github.com/llmretry/llmretry/internal/attempts"
	"github.com/llmretry/llmretry/internal/host"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

var (
	errAbandoned = errors.New("nobody waits for this activity any more")
	errOverdue   = errors.New("the attempt has outlasted its timeout")
	errPaused    = wire.Interrupted("an operator paused or reset it")
)

// execution is one run of an activity by Temporal. It usually makes one attempt,
// more after short waits, and none if it is deferred.
type execution struct {
	*runner
	config *host.Config
	env    host.Environment
	call   wire.Call
	target *target
	info   activity.Info
	began  time.Time
	// probe lets the next request pass a closed gate.
	probe bool

	stopping  <-chan struct{}
	interrupt context.CancelCauseFunc
	// ran is closed once result is set, and done once that has been delivered.
	ran, done chan struct{}
	result    wire.Result

	// beating keeps heartbeats in order, so that the server's last is the newest.
	beating sync.Mutex

	mu       sync.Mutex
	progress wire.Progress
	// lastHeard is when the server last heard from the execution.
	lastHeard time.Time
	// shown is the state that its last heartbeat had.
	shown wire.State
	// confirmedAt is when the server last let the call leave a queue.
	confirmedAt time.Time
	// overdue, if set, is when the attempt in flight should long have ended.
	overdue time.Time
}

// execute runs one execution, and keeps Temporal informed of it.
func (r *runner) execute(ctx context.Context, call wire.Call, try func(*execution, context.Context) attempt) (wire.Result, error) {
	// The SDK cancels its context when the worker stops or a heartbeat fails.
	// Neither is a reason to drop a request that is being paid for.
	detached := context.WithoutCancel(ctx)
	work, interrupt := context.WithCancelCause(detached)
	e := r.newExecution(ctx, call, interrupt)
	untrack := r.track(e)
	news, stopListening := r.host.Listeners.Listen(keyOf(e.info))
	defer context.AfterFunc(ctx, func() { e.interruptIfAsked(context.Cause(ctx)) })()
	if r.host.Defer != nil {
		if wait, deferred := r.host.Defer(e.info.WorkflowExecution.ID); deferred {
			try = func(*execution, context.Context) attempt {
				return attempt{deferral: &wire.Deferral{Wait: policy.Duration(wait)}, pending: call.Pending}
			}
		}
	}

	beats := heartbeats{info: e.info, news: news, beat: func() error {
		err := e.heartbeat(detached)
		e.interruptIfAsked(err)
		return err
	}}
	var result wire.Result
	err := errAbandoned // it stays so after a panic, which must not leave a retry or Drain waiting
	defer func() {
		go func() {
			if err == nil && result.Deferred == nil && e.env.RealTime() {
				e.keep(work, result, beats)
			}
			stopListening()
			interrupt(nil)
			untrack()
		}()
	}()
	func() {
		defer close(e.ran)
		defer beats.start()()
		result, err = e.run(work, try)
		e.result = result
	}()

	if failure, ok := errors.AsType[*temporal.ApplicationError](err); ok && !failure.NonRetryable() {
		_ = e.heartbeat(detached) // hands the log to the next execution
	}
	result, err = e.report(detached, result, err)
	return result, err
}

func (r *runner) newExecution(ctx context.Context, call wire.Call, interrupt context.CancelCauseFunc) *execution {
	e := &execution{
		runner: r, config: r.host.Config.Latest(), env: host.EnvironmentOf(ctx), info: activity.GetInfo(ctx), began: time.Now(),
		stopping: activity.GetWorkerStopChannel(ctx), interrupt: interrupt, ran: make(chan struct{}), done: make(chan struct{}), lastHeard: time.Now(),
	}
	if call.API != "" || call.HasTarget {
		e.nameProvider(&call.Target)
	}
	if call.Own != nil {
		e.nameProvider(call.Own)
	}
	call.HasBackup = call.HasBackup && call.LastBackup != call.Target
	e.call, e.progress, e.target = call, call.Progress(), r.targets.get(call.Target)
	e.target.forgetSleeper(e.info.WorkflowExecution)

	// If the details cannot be read, earlier executions count as lost, which keeps the budget.
	var last wire.Progress
	if call.Pending == nil && activity.HasHeartbeatDetails(ctx) && activity.GetHeartbeatDetails(ctx, &last) == nil {
		p := &e.progress
		p.State, p.Execution, p.Attempts, p.Retry = last.State, last.Execution, last.Attempts, p.Retry+attempts.Spent(last.Attempts)
	}
	e.probe = call.Probe && e.info.Attempt == 1
	if early := last.Due.Sub(e.info.StartedTime); early > time.Second && e.env.RealTime() {
		e.probe = true
		attempts.EndWait(e.progress.Attempts, early, attempts.ByOperator)
	}
	r.host.NoteCall(e.info.TaskQueue)
	return e
}

// nameProvider fills in the name of the default provider, which only a worker knows.
func (e *execution) nameProvider(t *policy.Target) {
	if to, err := e.config.Providers.Endpoint(t.Provider); err == nil {
		t.Provider = to.Name
	}
}

// heartbeat saves the call's progress. It falls silent for a user's function that
// ignores its context, so that the server times the execution out.
func (e *execution) heartbeat(ctx context.Context) error {
	e.beating.Lock()
	defer e.beating.Unlock()
	e.mu.Lock()
	progress, overdue, now := e.progress, e.overdue, time.Now()
	e.shown = progress.State
	e.mu.Unlock()
	if !overdue.IsZero() && now.After(overdue) {
		return errOverdue
	}
	// Only an execution whose answer was lost has a successor, and that one logs the attempt as lost.
	if n := len(progress.Attempts); n > 0 && progress.Attempts[n-1].Code == "" {
		progress.Attempts = progress.Attempts[:n-1]
	}
	err := e.env.Heartbeat(ctx, progress)
	if !isUnanswered(err) && !isGone(err) {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.lastHeard = now
	}
	return err
}

func (e *execution) isShownAsQueued() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.shown == wire.Queued
}

func (e *execution) hasJustLeftQueue() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return time.Since(e.confirmedAt) < maxTakeover
}

func (e *execution) setOverdue(at time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.overdue = at
}

// interruptIfAsked takes the server's answer to a heartbeat. A request in flight goes on
// if the execution has only timed out, since its call may still want the answer.
func (e *execution) interruptIfAsked(err error) {
	switch {
	case isGone(err) && e.hasTimedOut() && e.snapshot().State == wire.Running && e.call.Pending == nil:
	case isAbandoned(err):
		e.interrupt(errAbandoned)
	case isPaused(err) && e.hasJustLeftQueue(): // "retry now" has come too late, and is about to undo its pause
	case isPaused(err):
		e.interrupt(errPaused)
	}
}

func (e *execution) isStopping() bool {
	select {
	case <-e.stopping:
		return true
	default:
		return false
	}
}

// untilStop returns a context that also ends when the worker starts to stop,
// for waits that another worker can take over at no cost.
func (e *execution) untilStop(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		select {
		case <-e.stopping:
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}

// waitLeft is how much longer this execution may wait before a request.
func (e *execution) waitLeft() time.Duration {
	left := e.info.StartToCloseTimeout - e.call.Timeouts.Request.Std() - wire.AttemptGrace - time.Since(e.began)
	if e.pastDeadline(left) {
		left = time.Until(e.deadline())
	}
	return max(left, 0)
}

func (e *execution) deadline() time.Time { return e.info.ScheduledTime.Add(e.call.TimeLeft.Std()) }

func (e *execution) pastDeadline(after time.Duration) bool {
	return e.call.TimeLeft > 0 && after >= time.Until(e.deadline())
}

func (e *execution) update(change func(*wire.Progress)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	change(&e.progress)
}

// snapshot is safe to read while the execution goes on, since the log only grows.
func (e *execution) snapshot() wire.Progress {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.progress
}

func (e *execution) log() []policy.Attempt { return e.snapshot().Attempts }

// attemptID is that of the attempt under way.
func (e *execution) attemptID() int { return max(e.call.FirstID, 1) + len(e.log()) }
