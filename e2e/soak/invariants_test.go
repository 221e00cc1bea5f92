package soak

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/worker"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/policy"
)

// invariants maps the name of each invariant to a check that returns its violations.
var invariants = map[string]func(*record) []string{
	"every call ends":                                (*record).checkCallsEnd,
	"a call stays within its budget":                 (*record).checkBudgets,
	"a stated wait is respected":                     (*record).checkWaits,
	"a failure is classified correctly":              (*record).checkCodes,
	"an answer is paid for once":                     (*record).checkNoRepeatedAnswer,
	"a retry sends the same bytes":                   (*record).checkSameBody,
	"a killed worker's calls recover":                (*record).checkRecovery,
	"a graceful stop lets requests finish":           (*record).checkGracefulStop,
	"every history replays":                          (*record).checkReplay,
	"no key is written anywhere":                     (*record).checkNoKeyLeak,
	"memory and goroutines return to their baseline": (*record).checkUsage,
	"no worker races or panics":                      (*record).checkNoCrash,
}

func (r *record) checkCallsEnd() (violations []string) {
	for id, result := range r.results {
		if result == "" {
			violations = append(violations, id+" has neither an answer nor a failure with a code")
		}
	}
	return violations
}

func (r *record) checkBudgets() (violations []string) {
	for _, c := range r.calls {
		budget := 1 + c.policy.Retry.MaxRetries
		if c.policy.Fallback.Enabled {
			budget += c.policy.Fallback.MaxRetries
		}
		budget *= 1 + c.countCommands(wire.Resume, c.span)
		sent := map[string]int{}
		for _, x := range c.exchanges {
			if sent[x.target]++; sent[x.target] > budget {
				violations = append(violations, fmt.Sprintf("%v is past a budget of %d", x, budget))
			}
		}
		if len(sent) > 1+len(c.policy.Failover) {
			violations = append(violations, fmt.Sprintf("%v went to %d targets", c.id, len(sent)))
		}
		// A dead worker can keep a call from noticing its deadline.
		if limit, took := c.policy.Timeouts.Call.Std(), c.to.Sub(c.from); limit > 0 && took > limit+c.maxRecoveryTime() {
			violations = append(violations, fmt.Sprintf("%v took %s of its %s", c.id, took, limit))
		}
	}
	return violations
}

func (r *record) checkWaits() (violations []string) {
	for _, c := range r.calls {
		for x, next := range c.consecutive() {
			if x.failure == nil || x.disconnected || next.target != x.target || next.start.Sub(x.end) >= x.failure.wait {
				continue
			}
			between := span{x.start, next.start}
			if c.countCommands(wire.RetryNow, between)+c.countCommands(wire.Resume, between) == 0 && r.whyLost(c, x, next) == "" {
				violations = append(violations, fmt.Sprintf("%v came %s after %v, which asked for %s", next, next.start.Sub(x.end), x, x.failure.wait))
			}
		}
	}
	return violations
}

func (r *record) checkCodes() (violations []string) {
	for _, c := range r.calls {
		for _, x := range c.exchanges {
			var want classify.Code
			if x.failure != nil {
				want = x.failure.code
			}
			if a := c.logged(x); a != nil && a.Code != want && !c.timedOut(x) {
				violations = append(violations, fmt.Sprintf("%v is logged as %q, not %q: %s", x, a.Code, want, a.Message))
			}
		}
		for x, next := range c.consecutive() {
			permanent := x.failure != nil && x.failure.code.Permanent()
			if permanent && next.target == x.target && c.countCommands(wire.Resume, span{x.start, next.start}) == 0 && r.whyLost(c, x, next) == "" {
				violations = append(violations, fmt.Sprintf("%v retried %v", next, x))
			}
		}
	}
	return violations
}

func (r *record) checkNoRepeatedAnswer() (violations []string) {
	for _, c := range r.calls {
		for x, next := range c.consecutive() {
			if x.failure == nil && r.whyLost(c, x, next) == "" {
				violations = append(violations, fmt.Sprintf("%v repeats %v", next, x))
			}
		}
	}
	return violations
}

func (r *record) checkSameBody() (violations []string) {
	for _, c := range r.calls {
		for x, next := range c.consecutive() {
			if next.body != x.body {
				violations = append(violations, fmt.Sprintf("%v differs from %v", next, x))
			}
		}
	}
	return violations
}

func (r *record) checkRecovery() (violations []string) {
	for _, c := range r.calls {
		for x, took := range r.recoveries(c) {
			if took > c.maxRecoveryTime() {
				violations = append(violations, fmt.Sprintf("%v waited %s", x, took))
			}
		}
	}
	return violations
}

func (r *record) checkGracefulStop() (violations []string) {
	for _, c := range r.calls {
		for _, x := range c.exchanges {
			stopping := r.workers[x.worker].stopping
			if stopping.IsZero() || x.end.Before(stopping) || c.timedOut(x) {
				continue
			}
			a := c.logged(x)
			if x.disconnected || x.failure == nil && (a == nil || a.Code != "") && !r.longOutage(c, span{x.start, c.to}) && !c.pastDeadline(x.end) {
				violations = append(violations, fmt.Sprintf("%v was dropped", x))
			}
		}
	}
	return violations
}

func (r *record) checkReplay() (violations []string) {
	replayer, err := llmtest.NewReplayer(worker.WorkflowReplayerOptions{})
	if err != nil {
		return []string{err.Error()}
	}
	for id, runs := range r.runs {
		for _, run := range runs {
			if err := replayer.Replay(run); err != nil {
				violations = append(violations, fmt.Sprintf("%s: %v", id, err))
			}
		}
	}
	return violations
}

func (r *record) checkNoKeyLeak() []string { return r.find(keySpellings...) }

func (r *record) checkNoCrash() []string {
	return r.find("WARNING: DATA RACE", "\npanic: ", "fatal error: ", "Workflow panic")
}

func (r *record) find(needles ...string) (violations []string) {
	for place, text := range r.texts {
		for _, needle := range needles {
			if at := strings.Index(text, needle); at >= 0 {
				violations = append(violations, fmt.Sprintf("%s has %q", place, text[max(0, at-100):min(len(text), at+200)]))
			}
		}
	}
	return violations
}

func (r *record) checkUsage() (violations []string) {
	for name, now := range r.finalUsage {
		if baseline := r.workers[name].baseline; !now.near(baseline) {
			violations = append(violations, fmt.Sprintf("%s went from %+v to %+v", name, baseline, now))
		}
	}
	return violations
}

// near allows for what a worker keeps on purpose: transcripts, metrics, gates,
// and the tables that its libraries build on first use.
func (v usage) near(baseline usage) bool {
	return v.Goroutines <= baseline.Goroutines+10 && v.HeapBytes <= baseline.HeapBytes+cacheBytes+4<<20
}

// whyLost returns the documented reason why a response was not recorded, or "" if there is none. A
// response that is in history is never lost.
func (r *record) whyLost(c *call, x, next *exchange) string {
	killed := r.workers[x.worker].killed
	switch {
	case c.timedOut(x):
		return "past the request's timeout"
	case c.logged(x) != nil:
		return ""
	case !killed.IsZero() && killed.Before(next.start):
		return "its worker died"
	case r.longOutage(c, span{x.start, next.start}):
		return "the server was down too long"
	default:
		return ""
	}
}

// longOutage reports whether the server was down for long enough to miss a heartbeat.
func (r *record) longOutage(c *call, during span) bool {
	return slices.ContainsFunc(r.outages, func(outage span) bool {
		return outage.overlaps(during) && outage.to.Sub(outage.from) > c.heartbeat/2
	})
}

// orphaned reports whether x's worker was killed before the call got past x.
func (r *record) orphaned(c *call, x *exchange) bool {
	killed := r.workers[x.worker].killed
	return !killed.IsZero() && c.logged(x) == nil && c.nextProgress(x).After(killed)
}

// recoveries yields each request whose worker was killed, and how long its call took to send another or to
// end. It skips calls to throttledModel, which may correctly wait at the gate for longer.
func (r *record) recoveries(c *call) iter.Seq2[*exchange, time.Duration] {
	return func(yield func(*exchange, time.Duration) bool) {
		for _, x := range c.exchanges {
			if r.orphaned(c, x) && !strings.HasSuffix(x.target, throttledModel) && !yield(x, c.nextProgress(x).Sub(r.workers[x.worker].killed)) {
				return
			}
		}
	}
}

// maxRecoveryTime allows one heartbeat timeout to notice a dead worker, and as long again to retry.
func (c *call) maxRecoveryTime() time.Duration { return 2 * c.heartbeat }

func (c *call) nextProgress(x *exchange) time.Time {
	if i := slices.Index(c.exchanges, x); i+1 < len(c.exchanges) {
		return c.exchanges[i+1].start
	}
	return c.to
}

// consecutive yields each pair of consecutive requests.
func (c *call) consecutive() iter.Seq2[*exchange, *exchange] {
	return func(yield func(x, next *exchange) bool) {
		for i := 1; i < len(c.exchanges) && yield(c.exchanges[i-1], c.exchanges[i]); {
			i++
		}
	}
}

func (c *call) logged(x *exchange) *policy.Attempt {
	if i := slices.IndexFunc(c.attempts, func(a policy.Attempt) bool { return a.RequestID == x.id }); i >= 0 {
		return &c.attempts[i]
	}
	return nil
}

// timedOut reports whether the worker gave x all the time that the policy allows.
func (c *call) timedOut(x *exchange) bool {
	return slices.ContainsFunc(c.attempts, func(a policy.Attempt) bool {
		took := span{a.Time.Add(-time.Millisecond), a.Time.Add(a.Duration.Std() + time.Millisecond)}
		return a.Code == classify.Timeout && took.overlaps(span{x.start, x.start}) &&
			(a.Duration >= c.policy.Timeouts.Idle || c.pastDeadline(took.to))
	})
}

// pastDeadline counts from a little before the first activity, as the workflow does.
func (c *call) pastDeadline(at time.Time) bool {
	limit := c.policy.Timeouts.Call.Std()
	return limit > 0 && at.Sub(c.from) > limit-time.Second
}

func (c *call) countCommands(action wire.Action, during span) (n int) {
	for _, p := range c.commands {
		n += count(p.action == action && p.overlaps(during))
	}
	return n
}
