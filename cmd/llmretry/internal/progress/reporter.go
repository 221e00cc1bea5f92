// Package progress tells a person what a call is doing while they wait for it.
package progress

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/llmretry/llmretry/cmd/llmretry/internal/screen"
	"github.com/llmretry/llmretry/internal/attempts"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/starter"
)

// Reporter gives each failed attempt of one call a line, and below them shows
// the call's state: redrawn on a terminal, and elsewhere a line for each wait.
type Reporter struct {
	// Out is required, and so is Client for [Reporter.Update].
	Out    *screen.Screen
	Client *starter.Client
	// Indent starts each line.
	Indent string
	// OnHold, if set, is called when the call becomes held.
	OnHold func()

	mu        sync.Mutex
	mentioned []policy.Attempt
	phase     phase
	muted     bool
}

// phase is what must change for a call's state to be worth another line.
type phase struct {
	state     starter.State
	position  string
	mentioned int
}

// Update takes what [starter.Client.Wait] reports.
func (r *Reporter) Update(ctx context.Context, call starter.Call) {
	// Between two looks, more attempts can fail than the server keeps on show.
	if r.hasNews(call.Attempts) {
		whole, err := r.Client.Inspect(ctx, call.WorkflowID)
		if err != nil || len(whole) != 1 || !fromTheStart(whole[0].Attempts) {
			return // a later look, or Finish, has them all in order
		}
		call = whole[0]
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.muted {
		return
	}
	r.mention(call.Attempts)

	now := phase{call.State, call.Position(), len(r.mentioned)}
	changed := now != r.phase
	r.phase = now
	if changed && call.State == starter.Held && r.OnHold != nil {
		r.OnHold()
	}
	switch {
	case r.Out.Redraws():
		r.Out.Status(r.Indent + describe(call))
	case changed && (TimeLeft(call) != "" || call.State == starter.Queued):
		r.Out.Linef(screen.Plain, "%s%s", r.Indent, describe(call))
	}
}

// Mute holds updates back while an answer streams onto the screen.
func (r *Reporter) Mute(muted bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if muted && !r.muted {
		r.Out.EndLine()
	}
	r.muted = muted
}

// Finish takes the whole log, and mentions the failures that no update had.
func (r *Reporter) Finish(log []policy.Attempt) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.mention(log)
	r.Out.EndLine()
}

func (r *Reporter) hasNews(log []policy.Attempt) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return !r.muted && slices.ContainsFunc(log, r.isNews)
}

func (r *Reporter) isNews(a policy.Attempt) bool {
	return a.Code != "" && len(attempts.Merge(r.mentioned, []policy.Attempt{a})) > len(r.mentioned)
}

func (r *Reporter) mention(log []policy.Attempt) {
	for _, a := range log {
		if !r.isNews(a) {
			continue
		}
		what := Position(a)
		if len(r.mentioned) > 0 && a.Target != r.mentioned[0].Target && a.Target.Provider != "" {
			what += " on " + a.Target.String()
		}
		r.mentioned = append(r.mentioned, a)
		r.print(a, what)
	}
}

// print keeps an attempt to one line in a log, and within a terminal's width in two.
func (r *Reporter) print(a policy.Attempt, what string) {
	failed, sequel := fmt.Sprintf("%s%s %s failed: %s", r.Indent, a.Time.Local().Format(time.TimeOnly), what, Outcome(a)), Sequel(a)
	switch {
	case sequel == "":
		r.Out.Linef(screen.Yellow, "%s", failed)
	case r.Out.Terminal():
		r.Out.Linef(screen.Yellow, "%s", failed)
		r.Out.Linef(screen.Dim, "%s%*s → %s", r.Indent, len(time.TimeOnly), "", sequel)
	default:
		r.Out.Linef(screen.Yellow, "%s → %s", failed, sequel)
	}
}

func fromTheStart(log []policy.Attempt) bool {
	return len(log) > 0 && log[0].Stage == policy.RetryStage && log[0].Number == 1
}
