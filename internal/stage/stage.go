// Package stage decides what follows a failed attempt. It is a pure state
// machine: the activity, the workflow, explain and the console all ask [Next].
//
//	retry stage → fallback stage → next target … → outage wait → hold → failed
package stage

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/policy"
)

// State is where a call stands when an attempt has failed.
type State struct {
	Stage policy.Stage
	// Made counts the stage's attempts on this target, including the one that failed.
	Made int
	// Stopped is set if the stage has already been given up, by its activity or at the gate.
	Stopped policy.Stop

	// HasBackup is true if another target is left to try.
	HasBackup bool
	// Earlier says how each of the call's other targets ended, if it was tried.
	Earlier []Ending
	// Away is true if the target is not where the caller would have the call start: it
	// is a backup, or is asked whether it is back. Its refusal says little about the request.
	Away bool
	// Redirected is true if an operator chose the first of those targets.
	Redirected bool
	// InConversation is true for a conversation's reply, and CanShrink if that
	// conversation can shorten its messages.
	InConversation, CanShrink bool

	// Tally counts the call's failures on this target, and Ago is the time since the last.
	Tally Tally
	Ago   time.Duration
	// Round counts the rounds of the outage wait so far, and Waited is how long that has lasted.
	Round  int
	Waited time.Duration
	// Woken is true if a target has answered another call, so the next round need not wait.
	Woken bool

	// TimeLeft is the time until the call's deadline, if it has one.
	TimeLeft    time.Duration
	HasDeadline bool
}

// Action is what a call does next.
type Action int

// The actions.
const (
	Retry    Action = iota // wait, and ask the same target again
	Failover               // go to the next target
	WaitOut                // wait, and ask each target that is worth waiting for once more
	Hold                   // wait for a person
	Fail
)

// Step is the decision after one failure.
type Step struct {
	Action Action `json:"-"`
	// Stop is why the target is given up. It is empty for a retry.
	Stop policy.Stop `json:"stop,omitempty"`

	// Stage, Retry and Of place a retry, as in "fallback retry 1 of 3".
	Stage policy.Stage `json:"stage"`
	Retry int          `json:"retry"`
	Of    int          `json:"of"`
	// Wait comes before a retry or a round of the outage wait, or is the length of a hold.
	Wait policy.Duration `json:"wait"`
	// Stated is true if the provider stated a wait.
	Stated bool `json:"stated,omitempty"`
	// Keyword is the one that led to a fallback retry.
	Keyword string `json:"keyword,omitempty"`

	// WorthWaiting is true if the target that is given up belongs in the outage wait.
	WorthWaiting bool `json:"-"`
	// Cause is the failure to hold on or to fail with: the latest, or one from Earlier.
	Cause *classify.Failure `json:"-"`
	// Expiry is why the call fails if its hold runs out.
	Expiry policy.Stop `json:"-"`
}

// Next decides what follows f. The policy must have been through [Resolve], and
// random, in [0, 1), is the source of jitter.
func Next(p policy.Policy, s State, f *classify.Failure, random float64) Step {
	step := nextRetry(p, s, f, random)
	if step.Stop == "" {
		return step
	}
	step = Step{Action: Fail, Stop: step.Stop, Cause: f, WorthWaiting: worthWaiting(p, s, f, step.Stop)}
	if step.Stop == policy.Canceled {
		return step
	}
	if s.HasBackup && s.failsOver(f) && !s.outOfTime(0) {
		step.Action = Failover
		return step
	}

	endings := append(slices.Clip(s.Earlier), Ending{f, step.WorthWaiting, s.Ago})
	var failures []*classify.Failure
	for _, ending := range endings {
		failures = append(failures, ending.Failure)
	}
	if i := slices.IndexFunc(failures, isOverflow); i >= 0 && s.CanShrink {
		step.Cause = failures[i] // the conversation shrinks, and calls again
		return step
	}
	if step.Stop != policy.Deadline {
		step.Cause = headline(failures)
	}
	if s.failsOver(f) && slices.ContainsFunc(endings, func(e Ending) bool { return e.WorthWaiting }) {
		if step = s.waitOut(step, p, endings, random); step.Action == WaitOut {
			return step
		}
	}
	if cause := holdCause(p.Hold, failures, s.Redirected); cause != nil && !s.outOfTime(0) {
		step.Action, step.Cause, step.Wait, step.Expiry = Hold, cause, p.Hold.Timeout, policy.HoldExpired
		if s.outOfTime(step.Wait) {
			step.Wait, step.Expiry = policy.Duration(s.TimeLeft), policy.Deadline
		}
	}
	return step
}

// nextRetry returns a retry in either stage, or a step with only the reason for none.
func nextRetry(p policy.Policy, s State, f *classify.Failure, random float64) Step {
	stop := s.Stopped
	if s.Stage == policy.OutageStage {
		if stop != policy.Canceled && !Retries(p, s, f) {
			return Step{Stop: policy.NotRetried}
		}
		return Step{Stop: cmp.Or(stop, policy.BudgetSpent)} // each round is one request
	}
	if stop == "" && s.Stage == policy.RetryStage {
		step := Step{Stage: policy.RetryStage, Retry: s.Made, Of: p.Retry.MaxRetries, Wait: retryWait(p.Retry, s.Made, f, random)}
		if step = s.allow(step, p, f, Retries(p, s, f)); step.Stop == "" {
			return step
		}
		stop = step.Stop
	}
	if stop != "" && stop != policy.BudgetSpent && stop != policy.NotRetried {
		return Step{Stop: stop} // the fallback stage would meet the same obstacle
	}

	step := Step{Stage: policy.FallbackStage, Retry: 1, Of: p.Fallback.MaxRetries, Keyword: Keyword(p, s, f)}
	if s.Stage == policy.FallbackStage {
		step.Retry += s.Made
	} else if step.Keyword == "" {
		return Step{Stop: stop}
	}
	step.Wait = fallbackWait(p, step.Retry, f, random)
	return s.allow(step, p, f, step.Keyword != "")
}

// allow returns a retry that its stage wants, unless something rules it out.
func (s State) allow(retry Step, p policy.Policy, f *classify.Failure, wanted bool) Step {
	switch {
	case !wanted:
		return Step{Stop: policy.NotRetried}
	case waitsTooLong(p.Retry, f.Wait):
		return Step{Stop: policy.WaitTooLong}
	case retry.Retry > retry.Of:
		return Step{Stop: policy.BudgetSpent}
	case s.outOfTime(retry.Wait):
		return Step{Stop: policy.Deadline}
	default:
		retry.Stated = f.Wait > 0
		return retry
	}
}

func (s State) outOfTime(after policy.Duration) bool {
	return s.HasDeadline && after.Std() >= s.TimeLeft
}

// Why explains a retry or a stop in a few words, for the attempt log.
func (s Step) Why() string {
	why := "backoff"
	if s.Stated {
		why = "stated wait"
	}
	switch {
	case s.Action == WaitOut:
		return "outage wait, " + why
	case s.Stop != "":
		return string(s.Stop)
	case s.Keyword != "":
		return fmt.Sprintf("keyword %q, %s", s.Keyword, why)
	default:
		return why
	}
}
