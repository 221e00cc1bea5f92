package soak

import (
	"cmp"
	"fmt"
	"strings"

	"go.temporal.io/sdk/worker"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/llmtest"
)

// invariants maps the name of each invariant to a check that returns its violations.
var invariants = map[string]func(*record) []string{
	"every call ends":                                (*record).checkCallsEnd,
	"no call is lost to a failure that passes":       (*record).checkNoCallLost,
	"a caller gets its own answer, whole":            (*record).checkAnswers,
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
	for id, w := range r.workflows {
		if w.result == "" {
			violations = append(violations, id+" has neither an answer nor a failure with a code: "+w.output)
		}
	}
	return violations
}

func (r *record) checkNoCallLost() (violations []string) {
	for id, w := range r.workflows {
		if w.job.mustComplete && w.result != "completed" && w.result != "" {
			violations = append(violations, id+" failed: "+w.output)
		}
	}
	return violations
}

func (r *record) checkAnswers() (violations []string) {
	for id, w := range r.workflows {
		if w.result != "completed" {
			continue
		}
		rest := w.output
		for _, text := range w.job.expectedTexts() {
			_, after, found := strings.Cut(rest, text)
			if rest = after; !found {
				violations = append(violations, fmt.Sprintf("%s lacks %.80q: %.200s", id, text, w.output))
				break
			}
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
		sent, refusals := map[string]int{}, c.outageRequests()
		for _, x := range c.exchanges {
			if x.failure == overloaded && refusals > 0 {
				refusals--
			} else if sent[x.target]++; sent[x.target] > budget {
				violations = append(violations, fmt.Sprintf("%v is past a budget of %d", x, budget))
			}
		}
		if len(sent) > 1+len(c.policy.Failover) {
			violations = append(violations, fmt.Sprintf("%v went to %d targets", c.id, len(sent)))
		}
		// A dead worker can keep a call from noticing its deadline.
		if limit, took := c.policy.Timeouts.Call.Std(), c.length()-r.downtime(c.span); limit > 0 && took > limit+c.maxRecoveryTime() {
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
		first := map[string]*exchange{}
		for _, x := range c.exchanges {
			var view string
			if c.id.index > 0 && r.workflows[c.id.workflow].job.turns > 0 {
				view = x.target // each target gets earlier turns in its own form
			}
			if first[view] = cmp.Or(first[view], x); x.body != first[view].body {
				violations = append(violations, fmt.Sprintf("%v differs from %v", x, first[view]))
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
	replayer.RegisterWorkflow(wrapped)
	replayer.RegisterWorkflow(fanOut)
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
	return v.Goroutines <= baseline.Goroutines+10 && v.HeapBytes <= baseline.HeapBytes+baseline.CacheBytes+4<<20
}
