package workflows

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

// leg is a call's turn on one target, with budgets of its own.
type leg struct {
	*call
	target policy.Target
	via    string
	// backups are the targets that may follow this one.
	backups []policy.Target

	stage policy.Stage
	// made counts the stage's attempts.
	made       int
	keyword    string
	downSince  time.Time
	unreadable int
	// pending is the background response that the leg waits for, if any.
	pending *wire.Pending
}

// stages takes the leg through the retry stage and then the fallback stage.
func (l *leg) stages(ctx workflow.Context) (json.RawMessage, *Error) {
	l.stage, l.progress.Target = policy.RetryStage, l.target
	body, failure := l.attempt(ctx)

	for used := 0; failure != nil && (failure.Stop == policy.BudgetSpent || failure.Stop == policy.NotRetried); used++ {
		next := l.nextFallback(ctx, failure, used)
		if next.Stop != "" {
			if used > 0 || next.Stop != policy.NotRetried {
				failure.Stop = next.Stop
			}
			l.explain(0, string(failure.Stop))
			break
		}
		l.stage, l.made, l.keyword = policy.FallbackStage, used, next.Keyword
		l.explain(next.Wait, next.Why())
		if !l.sleep(ctx, wire.Waiting, next.Wait.Std()) {
			return nil, canceled()
		}
		body, failure = l.attempt(ctx)
	}
	return body, failure
}

func (l *leg) nextFallback(ctx workflow.Context, failure *Error, used int) policy.Decision {
	p := l.policy
	if slices.Contains(l.stopOn(), failure.Code) {
		p.Fallback.StockKeywords = nil // only the user's own keywords overrule that
	}
	next := p.NextFallback(&failure.Failure, used, l.random(l.lastAttemptTime()))
	if next.Stop == "" && l.outOfTime(ctx, next.Wait.Std()) {
		next.Stop = policy.Deadline
	}
	return next
}

// stopOn lists the codes for which the workflow has something better than a retry.
func (l *leg) stopOn() policy.Codes {
	switch {
	case len(l.backups) > 0:
		return policy.ServedElsewhere()
	case l.conversation != "":
		return policy.Codes{classify.ContextWindowExceeded}
	default:
		return nil
	}
}

// attempt runs the stage's activity, and again each time that it is deferred.
func (l *leg) attempt(ctx workflow.Context) (json.RawMessage, *Error) {
	for {
		if l.outOfTime(ctx, 0) {
			return nil, &Error{Failure: *wire.TooLate(), Stop: policy.Deadline}
		}
		outcome, failure := l.dispatch(ctx)
		if outcome.Body == nil {
			l.dropOwnTarget(ctx)
		}
		if outcome.Pending != nil {
			if outcome, failure = l.poll(ctx, outcome.Pending); outcome.Deferred != nil {
				if !l.sleep(ctx, wire.Waiting, outcome.Deferred.Wait.Std()) {
					return nil, canceled()
				}
				continue
			}
		}
		if outcome.Deferred == nil {
			return outcome.Body, failure
		}
		if failure := l.awaitTurn(ctx, outcome.Deferred); failure != nil {
			return nil, failure
		}
	}
}

// dropOwnTarget follows an activity, which tells the default provider's name. The
// failover list may use that name for the target that the leg is on.
func (l *leg) dropOwnTarget(ctx workflow.Context) {
	if len(l.backups) == 1 && l.backups[0] == l.progress.Target && ownTargetIsNoBackup.applies(ctx) {
		l.backups = nil
	}
}

func (l *leg) lastAttemptTime() time.Time {
	if len(l.log) == 0 { // the call was only ever deferred
		return l.since
	}
	return l.log[len(l.log)-1].Time
}

// random draws from a time that is in history, so that replay draws the same.
func (l *leg) random(seed time.Time) float64 {
	return rand.New(rand.NewPCG(uint64(seed.UnixMicro()), uint64(l.number))).Float64()
}

// budget is the number of retries that the current stage allows.
func (l *leg) budget() int {
	if l.stage == policy.FallbackStage {
		return l.policy.Fallback.MaxRetries
	}
	return l.policy.Retry.MaxRetries
}
