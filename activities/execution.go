package activities

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

// shortWait is about what the server takes to retry an activity, however soon
// it is told to. A shorter stated wait is served without leaving the activity.
const shortWait = time.Second

// execution is one run of the activity: one attempt as Temporal counts them.
// It usually sends one request, more after short waits, and none if deferred.
type execution struct {
	runner   *Runner
	settings *Settings
	call     wire.Call
	info     activity.Info
	began    time.Time
	probe    bool

	stopping  <-chan struct{}
	interrupt context.CancelCauseFunc
	done      chan struct{}

	mu       sync.Mutex
	progress wire.Progress
}

// result is what a try came to: an answer, a pending one, a failure or a deferral.
type result struct {
	answer.Answer
	failure  *classify.Failure
	pending  *wire.Pending
	deferral *wire.Deferral
	status   int
	header   http.Header
	took     time.Duration
}

type tryFunc func(context.Context, *execution) result

// attempts tries until there is something to tell Temporal.
func (e *execution) attempts(ctx context.Context, try tryFunc) (wire.Outcome, error) {
	if err := e.recordLost(ctx); err != nil {
		return wire.Outcome{}, err
	}
	for {
		res := try(ctx, e)
		switch {
		case res.pending != nil:
			return wire.Outcome{Pending: res.pending, Attempts: e.log()}, nil
		case res.failure == nil && res.deferral == nil:
			e.succeeded(ctx, res)
			return wire.Outcome{Body: e.settings.redactor.answer(res.Body), Attempts: e.log()}, nil
		case errors.Is(context.Cause(ctx), errAbandoned):
			return wire.Outcome{}, temporal.NewCanceledError()
		case res.deferral != nil && e.call.Pending != nil: // the server has another worker go on polling
			return wire.Outcome{}, e.report(interrupted("its worker stopped, or an operator paused it"), policy.Decision{}, nil)
		case res.deferral != nil && errors.Is(context.Cause(ctx), errPaused):
			// Completing would slip out of the operator's pause.
			e.update(func(p *wire.Progress) { p.State = wire.Waiting })
			return wire.Outcome{}, e.report(errPaused, policy.Decision{}, nil)
		case res.deferral != nil:
			res.deferral.Target = e.call.Target
			return wire.Outcome{Deferred: res.deferral, Attempts: e.log()}, nil
		}

		failure := e.redact(res.failure)
		next := e.failed(ctx, failure, res.took)
		wait := next.Wait.Std()
		if next.Stop == "" && e.call.Pending != nil { // a retry of this activity would poll the same response
			return wire.Outcome{Deferred: &wire.Deferral{Wait: next.Wait, Target: e.call.Target}, Attempts: e.log()}, nil
		}
		if next.Stop != "" || !next.Stated || failure.Wait >= shortWait || wait >= e.patience() || e.simulated() {
			return wire.Outcome{}, e.report(failure, next, res.Body)
		}
		e.waitBriefly(ctx, wait)
		if e.isStopping() {
			return wire.Outcome{Deferred: &wire.Deferral{Target: e.call.Target}, Attempts: e.log()}, nil
		}
	}
}

// waitBriefly spends the wait saving the log, so that a crash cannot refund
// the budget. The call is not marked as waiting: a crash may well come after
// its next request has left.
func (e *execution) waitBriefly(ctx context.Context, wait time.Duration) {
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	e.update(func(p *wire.Progress) { p.State = wire.Queued })
	e.heartbeat(ctx) // even if that takes longer than the wait
	<-waiting.Done()
}

// recordLost logs the executions that crashed. The server has already waited
// after each, so only a spent budget is left to act on.
func (e *execution) recordLost(ctx context.Context) error {
	lost := e.progress.LostBefore(e.info.Attempt)
	e.update(func(p *wire.Progress) { p.Execution = e.info.Attempt })
	for range lost {
		if next := e.failed(ctx, wire.Lost(), 0); next.Stop != "" {
			return e.report(wire.Lost(), next, nil)
		}
	}
	e.update(func(p *wire.Progress) { p.State, p.Until, p.Due = wire.Running, time.Time{}, time.Time{} })
	return nil
}

// timed sends one request under its timeout. That ends before the activity's,
// after which the SDK would discard the result.
func (e *execution) timed(ctx context.Context, request func(context.Context) result) (res result) {
	e.update(func(p *wire.Progress) { p.State, p.Until = wire.Running, time.Time{} })
	start, limit := time.Now(), e.call.Timeouts.Request
	deadline, cause := start.Add(limit.Std()), timedOut("request-timeout", "the request timed out after %s", limit)
	if e.pastDeadline(limit.Std()) {
		deadline, cause = e.deadline(), wire.TooLate()
	}
	ctx, cancel := context.WithDeadlineCause(ctx, deadline, cause)
	defer cancel()
	defer func() {
		// A wrapped function and a provider's Transport are the user's code.
		if cause := recover(); cause != nil {
			logPanic(ctx)
			res = result{failure: wire.Refused(classify.Unknown, "the attempt panicked: %v", cause)}
		}
		res.took = time.Since(start)
	}()
	return request(ctx)
}

func (e *execution) succeeded(ctx context.Context, res result) {
	record := e.record(nil, res.took)
	record.Status, record.RequestID = res.status, wire.Clip(e.settings.Redact(res.RequestID), 100)
	e.update(func(p *wire.Progress) { p.Attempts = append(p.Attempts, record) })
	e.observeSuccess(ctx, record, res.Usage)
}

// failed logs a failure and decides what follows it.
func (e *execution) failed(ctx context.Context, f *classify.Failure, took time.Duration) policy.Decision {
	record := e.record(f, took)
	next := e.call.Retry.Next(f, record.Number-1, rand.Float64())
	switch {
	case e.call.Stage == policy.FallbackStage:
		next = policy.Decision{Stop: policy.BudgetSpent} // the workflow decides from here
	case slices.Contains(e.call.StopOn, f.Code):
		next = policy.Decision{Stop: policy.NotRetried}
	case next.Stop == "" && e.pastDeadline(next.Wait.Std()):
		next = policy.Decision{Stop: policy.Deadline}
	}
	record.Wait, record.Why = next.Wait, next.Why()
	e.update(func(p *wire.Progress) {
		p.Attempts = append(p.Attempts, record)
		p.State, p.Retry = wire.Waiting, next.Retry
		p.Until = time.Now().Add(next.Wait.Std()).UTC()
		p.Due = e.info.StartedTime.Add(time.Since(e.began) + next.Wait.Std()).UTC()
	})
	e.observeFailure(ctx, record, f)
	return next
}

func (e *execution) record(f *classify.Failure, took time.Duration) policy.Attempt {
	record := e.call.Record(len(e.log()), time.Now().Add(-took), f)
	record.Duration = policy.Duration(took.Round(time.Millisecond))
	return record
}

func (e *execution) redact(f *classify.Failure) *classify.Failure {
	hidden := *f
	hidden.Message = wire.Clip(e.settings.Redact(f.Message), 2<<10)
	hidden.RequestID = e.settings.Redact(f.RequestID)
	hidden.Reason = e.settings.Redact(f.Reason)
	return &hidden
}

// report turns a failure into the activity's error. It has no cause, since
// Temporal would store the cause's text unredacted.
func (e *execution) report(f *classify.Failure, next policy.Decision, response []byte) error {
	details := wire.NewReport(f, next.Stop, nil)
	// While the server will retry, the log travels in heartbeats alone: a
	// retried failure over 4 KiB is truncated.
	if next.Stop != "" || e.call.TimeLeft > 0 || e.info.Attempt >= e.call.AttemptsLeft() {
		details.Attempts = e.log()
		if (f.Code == classify.OutputLimit || f.Code == classify.ContentFilter) && len(response) <= answer.MaxSize {
			details.Response = e.settings.redactor.answer(response)
		}
	}
	return temporal.NewApplicationErrorWithOptions(f.Message, string(f.Code), temporal.ApplicationErrorOptions{
		NonRetryable:   next.Stop != "",
		NextRetryDelay: next.Wait.Std(),
		Details:        []any{details},
		// The failure has had its log line, and the SDK's would repeat the provider's text.
		Category: temporal.ApplicationErrorCategoryBenign,
	})
}

// patience is how much longer this execution may wait before a request.
func (e *execution) patience() time.Duration {
	left := wire.Patience - time.Since(e.began)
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
