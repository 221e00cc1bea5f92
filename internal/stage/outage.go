package stage

import (
	"math"
	"time"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/policy"
)

const (
	// A policy that leaves outage.timeout out gets defaultOutage if it allows as many retries as
	// these. Recorded policies depend on all three, so they cannot follow a change of the defaults.
	defaultOutage                      = policy.Duration(time.Hour)
	usualRetries, usualFallbackRetries = 5, 3

	// MaxRoundWait is where the backoff between rounds stops growing.
	MaxRoundWait = policy.Duration(time.Minute)
)

// Tally counts a call's failures on one target.
type Tally struct {
	// Free failures cost nothing. The others are Counted.
	Free, Counted int
	LastWasFree   bool
}

// Add counts one more failure.
func (t *Tally) Add(free bool) {
	if t.LastWasFree = free; free {
		t.Free++
	} else {
		t.Counted++
	}
}

// Ending is how a call's last try on a target ended.
type Ending struct {
	Failure      *classify.Failure
	WorthWaiting bool
	Ago          time.Duration
}

// StatedLeft is what remains of the wait that the target stated.
func (e Ending) StatedLeft(r policy.Retry) time.Duration {
	return max(SharedWait(r, e.Failure.Wait)-e.Ago, 0)
}

// OutageTimeout returns how long the outage wait lasts under a policy.
func OutageTimeout(p policy.Policy) policy.Duration {
	switch {
	case p.Outage.Timeout != nil:
		return *p.Outage.Timeout
	case !p.Enabled || !p.Fallback.Enabled || p.Retry.MaxRetries < usualRetries || p.Fallback.MaxRetries < usualFallbackRetries:
		return 0 // whoever lowers a budget means that number of requests
	default:
		return defaultOutage
	}
}

// RoundWait is the backoff before a round of the outage wait, counted from 1.
func RoundWait(p policy.Policy, round int, random float64) policy.Duration {
	first := p.Fallback.InitialDelay
	return backoff{initial: first, limit: max(first, MaxRoundWait), multiplier: 2, jitter: p.Fallback.Jitter}.delay(round, random)
}

// worthWaiting is true if refusals, which are free, are what used up the target's retries.
// Failures that may have been paid for keep a budget of their own, also within the wait.
func worthWaiting(p policy.Policy, s State, f *classify.Failure, stop policy.Stop) bool {
	inBudget := s.Tally.LastWasFree || s.Tally.Counted <= p.Retry.MaxRetries
	passing := f.Code.Transient() && Retries(p, State{}, f) && !waitsTooLong(p.Retry, f.Wait)
	return OutageTimeout(p) > 0 && s.Tally.Free > 0 && inBudget && passing && stop != policy.Deadline && stop != policy.Canceled
}

// waitOut makes step the next round of the outage wait, or gives it the reason for none.
func (s State) waitOut(step Step, p policy.Policy, endings []Ending, random float64) Step {
	stated := time.Duration(math.MaxInt64)
	for _, ending := range endings {
		if ending.WorthWaiting {
			stated = min(stated, ending.StatedLeft(p.Retry))
		}
	}
	left := OutageTimeout(p).Std() - s.Waited
	wait := policy.Duration(max(min(RoundWait(p, s.Round+1, random).Std(), left), stated))
	if s.Woken {
		wait = policy.Duration(stated)
	}
	switch {
	case left <= 0 || stated > left:
		step.Stop = policy.OutageTimeout
	case s.outOfTime(wait):
		step.Stop = policy.Deadline
	default:
		step.Action, step.Stage, step.Retry, step.Wait, step.Stated = WaitOut, policy.OutageStage, s.Round+1, wait, stated > 0
	}
	return step
}
