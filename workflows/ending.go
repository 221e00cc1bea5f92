package workflows

import (
	"slices"
	"time"

	"github.com/llmretry/llmretry/internal/output"
	"github.com/llmretry/llmretry/internal/stage"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

// failures is a call's past on one target, which outlasts the rounds of an outage wait.
type failures struct {
	stage.Tally
	// since is the time of the first, on its worker's clock.
	since time.Time
	// rejections counts the unfit answers, and rejected is the last.
	rejections int
	rejected   *output.Rejected
}

func (f *failures) add(log []policy.Attempt) {
	for _, a := range log {
		if a.Code != "" && a.Mend == "" {
			if f.Add(a.Free); f.since.IsZero() {
				f.since = a.Time
			}
		}
	}
}

// ending is how a call's last try on a target ended.
type ending struct {
	// target is as the call names it, and shown has the default provider's name filled in.
	target, shown policy.Target
	err           *Error
	at            time.Time
	worthWaiting  bool
	failures      failures
}

func (e *ending) asOf(now time.Time) stage.Ending {
	return stage.Ending{Failure: &e.err.Failure, WorthWaiting: e.worthWaiting, Ago: now.Sub(e.at)}
}

// noteEnding records that the current target is given up, at least for now.
func (c *call) noteEnding(err *Error, at time.Time, step stage.Step) {
	err.Stop = step.Stop
	e := &ending{c.target, c.progress.Target, err, at, step.WorthWaiting, c.failures}
	if i := c.indexOfEnding(); i >= 0 {
		c.endings[i] = e
	} else {
		c.endings = append(c.endings, e)
	}
}

// indexOfEnding finds the current target's ending, or returns -1.
func (c *call) indexOfEnding() int {
	return slices.IndexFunc(c.endings, func(e *ending) bool { return e.target == c.target })
}

func (c *call) otherEndings(now time.Time) (others []stage.Ending) {
	for _, e := range c.endings {
		if e.target != c.target {
			others = append(others, e.asOf(now))
		}
	}
	return others
}

// errorOf returns the error that has a step's cause.
func (c *call) errorOf(step stage.Step) *Error {
	err := c.endings[slices.IndexFunc(c.endings, func(e *ending) bool { return &e.err.Failure == step.Cause })].err
	if step.Stop == policy.OutageTimeout && err.Code.Transient() {
		err.Stop = step.Stop // which ended every target that was waited for
	}
	return err
}

// causeOf describes one of the call's errors as an attempt on the target that gave it.
func (c *call) causeOf(err *Error) *policy.Attempt {
	if n := len(err.Attempts); n > 0 && err.Attempts[n-1].Code == err.Code {
		return new(err.Attempts[n-1])
	}
	cause := &policy.Attempt{Target: c.progress.Target, Code: err.Code, Status: err.Status, Message: wire.Clip(err.Message, 500)}
	if i := slices.IndexFunc(c.endings, func(e *ending) bool { return e.err == err }); i >= 0 {
		cause.Target = c.endings[i].shown
	}
	return cause
}

// shownName returns a target with the default provider's name filled in, if the call has learned that.
func (c *call) shownName(target policy.Target) policy.Target {
	if i := slices.IndexFunc(c.endings, func(e *ending) bool { return e.target == target }); i >= 0 {
		return c.endings[i].shown
	}
	return target
}

// targetFailures lists how the call ended on each target, if it had several.
func (c *call) targetFailures() (each []policy.TargetFailure) {
	if len(c.endings) < 2 {
		return nil
	}
	for _, e := range c.endings {
		each = append(each, policy.TargetFailure{Target: e.shown, Code: e.err.Code, Status: e.err.Status, Message: wire.Clip(e.err.Message, 300), Stop: e.err.Stop})
	}
	return each
}
