package activities

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"github.com/llmretry/llmretry/internal/attempts"
	"github.com/llmretry/llmretry/internal/host"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

const (
	heartbeatInterval = wire.HeartbeatTimeout / 4
	completeTimeout   = 10 * time.Second
	// largeAnswer is a size that a payload codec might grow past Temporal's limit.
	largeAnswer = 768 << 10
)

var (
	errAbandoned = errors.New("nobody waits for this activity any more")
	errPaused    = wire.Interrupted("an operator paused or reset it")
)

// execution is one run of an activity by Temporal. It usually makes one attempt,
// more after short waits, and none if it is deferred.
type execution struct {
	*runner
	config *host.Config
	env    host.Environment
	call   wire.Call
	info   activity.Info
	began  time.Time
	// probe lets the next request pass a closed gate.
	probe bool

	stopping  <-chan struct{}
	interrupt context.CancelCauseFunc
	done      chan struct{}

	mu       sync.Mutex
	progress wire.Progress
}

// execute runs one execution, and keeps Temporal informed of it.
func (r *runner) execute(ctx context.Context, call wire.Call, try func(*execution, context.Context) attempt) (wire.Result, error) {
	// The SDK cancels its context when the worker stops or a heartbeat fails.
	// Neither is a reason to drop a request that is being paid for.
	detached := context.WithoutCancel(ctx)
	work, interrupt := context.WithCancelCause(detached)
	defer interrupt(nil)
	e := r.newExecution(ctx, call, interrupt)
	defer r.track(e)()
	defer context.AfterFunc(ctx, func() { e.interruptIfAsked(context.Cause(ctx)) })()
	if r.host.Defer != nil {
		if wait, deferred := r.host.Defer(e.info.WorkflowExecution.ID); deferred {
			try = func(*execution, context.Context) attempt {
				return attempt{deferral: &wire.Deferral{Wait: policy.Duration(wait)}, pending: call.Pending}
			}
		}
	}

	// Most attempts end before the first heartbeat, and so cost the server nothing extra.
	stopHeartbeats := everyHeartbeat(func() { e.heartbeat(detached) })
	result, err := e.run(work, try)
	stopHeartbeats()

	if failure, ok := errors.AsType[*temporal.ApplicationError](err); ok && !failure.NonRetryable() {
		e.heartbeat(detached) // hands the log to the next execution
	}
	if e.isStopping() || len(result.Body) > largeAnswer {
		return e.complete(detached, result, err)
	}
	return result, err
}

func (r *runner) newExecution(ctx context.Context, call wire.Call, interrupt context.CancelCauseFunc) *execution {
	e := &execution{
		runner: r, config: r.host.Config.Latest(), env: host.EnvironmentOf(ctx), info: activity.GetInfo(ctx), began: time.Now(),
		stopping: activity.GetWorkerStopChannel(ctx), interrupt: interrupt, done: make(chan struct{}),
	}
	for _, target := range []*policy.Target{&call.Target, cmp.Or(call.Own, &call.Target)} {
		if to, err := e.config.Providers.Endpoint(target.Provider); err == nil && call.API != "" {
			target.Provider = to.Name
		}
	}
	call.HasBackup = call.HasBackup && call.LastBackup != call.Target
	e.call, e.progress = call, call.Progress()

	// If the details cannot be read, earlier executions count as lost, which keeps the budget.
	var last wire.Progress
	if call.Pending == nil && activity.HasHeartbeatDetails(ctx) && activity.GetHeartbeatDetails(ctx, &last) == nil {
		p := &e.progress
		p.State, p.Execution, p.Attempts, p.Retry = last.State, last.Execution, last.Attempts, p.Retry+attempts.Spent(last.Attempts)
	}
	e.probe = call.Probe && e.info.Attempt == 1 || last.Due.Sub(e.info.StartedTime) > time.Second
	return e
}

func (e *execution) heartbeat(ctx context.Context) {
	e.interruptIfAsked(e.env.Heartbeat(ctx, e.snapshot()))
}

// interruptIfAsked takes the server's answer to a heartbeat.
func (e *execution) interruptIfAsked(err error) {
	switch {
	case isAbandoned(err):
		e.interrupt(errAbandoned)
	case errors.Is(err, activity.ErrActivityPaused) || errors.Is(err, activity.ErrActivityReset):
		e.interrupt(errPaused)
	}
}

func isAbandoned(err error) bool {
	_, gone := errors.AsType[*serviceerror.NotFound](err)
	return gone || temporal.IsCanceledError(err)
}

// everyHeartbeat calls beat at each interval until stop, which waits for a call under way.
func everyHeartbeat(beat func()) (stop func()) {
	quit, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		for ticks := time.Tick(heartbeatInterval); ; {
			select {
			case <-ticks:
				beat()
			case <-quit:
				return
			}
		}
	}()
	return func() {
		close(quit)
		<-done
	}
}

// complete reports the result without the SDK, in two cases. A stopping worker
// waits for the SDK's report only briefly, while Drain waits for this one. And the
// SDK would turn a result that is too large into a retry, which pays again.
func (e *execution) complete(ctx context.Context, result wire.Result, failure error) (wire.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, completeTimeout)
	defer cancel()
	switch err := e.env.Complete(ctx, result, failure); {
	case err == nil:
		return wire.Result{}, activity.ErrResultPending
	case result.Body != nil && wire.IsTooLarge(err):
		e.update(func(p *wire.Progress) { p.Attempts = p.Attempts[:len(p.Attempts)-1] })
		made := failedWith(wire.Unstorable())
		return wire.Result{}, e.toError(made, e.logFailure(ctx, e.nextRecord(made), made.Failure))
	default:
		return result, failure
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
	left := wire.MaxActivityWait - time.Since(e.began)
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
