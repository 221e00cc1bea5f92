package main

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/llmretry/llmretry/cmd/llmretry/internal/screen"
	"github.com/llmretry/llmretry/internal/attempts"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/starter"
	"github.com/llmretry/llmretry/workflows"
)

// progress prints a line for each failed attempt of one call. Below them it shows
// the call's state, which is redrawn on a terminal and elsewhere printed once for each wait.
type progress struct {
	out    *screen.Screen
	indent string
	// heldHint is printed when the call becomes held.
	heldHint string
	// answerOut gets the answer while it streams.
	answerOut *screen.Screen

	mu      sync.Mutex
	printed []policy.Attempt
	phase   phase
	// streaming is true while tokens arrive, when other lines would break up the answer.
	streaming bool
	streamed  strings.Builder
	// diskFilled is true once the disk has been full during the call.
	diskFilled bool
}

// phase is what must change before a call's state is printed again.
type phase struct {
	state    starter.State
	position string
	failures int
}

// update takes what [starter.Client.Wait] reports.
func (p *progress) update(call starter.Call) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.streaming {
		return
	}
	p.printNewFailures(call.Attempts)

	now := phase{call.State, call.Position(), len(p.printed)}
	changed := now != p.phase
	p.phase = now
	if changed && call.State == starter.Held {
		p.out.Linef(screen.Bold, "%s", p.heldHint)
	}
	switch {
	case p.out.Redraws():
		p.out.Status(p.indent + describeCall(call))
	case changed && (timeLeft(call) != "" || call.State == starter.Queued):
		p.out.Linef(screen.Plain, "%s%s", p.indent, describeCall(call))
	}
}

// finish prints the failed attempts that no update had. It takes the log from the
// call's error if that has one.
func (p *progress) finish(log []policy.Attempt, err error) {
	if failure, ok := errors.AsType[*workflows.Error](err); ok {
		log = failure.Attempts
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.printNewFailures(log)
	p.out.EndLine()
}

func (p *progress) printNewFailures(log []policy.Attempt) {
	for _, a := range log {
		if merged := attempts.Merge(p.printed, []policy.Attempt{a}); a.Code != "" && len(merged) > len(p.printed) {
			p.printed = merged
			p.printFailure(a)
		}
	}
}

// printFailure prints one line in a log file, and two on a terminal so that they fit.
func (p *progress) printFailure(a policy.Attempt) {
	a, name := p.blameDisk(a), attempts.Name(a)
	if a.Target != p.printed[0].Target && a.Target.Provider != "" {
		name += " on " + a.Target.String()
	}
	failed, next := fmt.Sprintf("%s%s %s failed: %s", p.indent, a.Time.Local().Format(time.TimeOnly), name, attemptResult(a)), attempts.Then(a)
	switch {
	case next == "":
		p.out.Linef(screen.Yellow, "%s", failed)
	case p.out.Terminal():
		p.out.Linef(screen.Yellow, "%s", failed)
		p.out.Linef(screen.Dim, "%s%*s → %s", p.indent, len(time.TimeOnly), "", next)
	default:
		p.out.Linef(screen.Yellow, "%s → %s", failed, next)
	}
}
