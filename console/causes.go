package console

import (
	"cmp"
	"slices"
	"time"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/starter"
)

const (
	maxCauses = 8
	// maxLinks is how many of a group's failed workflows are named.
	maxLinks = 5
)

// causeKey is one code on one target.
type causeKey struct {
	Code   classify.Code `json:"code"`
	Target policy.Target `json:"target"`
}

// cause groups stuck calls. With no code, they queue at the target's gate for no known failure.
type cause struct {
	causeKey
	Calls int `json:"calls"`
	Held  int `json:"held"`
	// Message is the first that any of them has.
	Message string `json:"message"`
	// Next is the soonest end of a wait for a retry.
	Next time.Time `json:"next,omitzero"`
	// Running is true if one of them has a request in flight.
	Running bool `json:"running,omitempty"`
}

// causesOf counts each call once, and returns the commonest causes, starting with those that have held calls.
func causesOf(calls []starter.Call) []*cause {
	now, causes, byKey := time.Now(), []*cause{}, map[causeKey]*cause{}
	for _, call := range calls {
		failure := cmp.Or(call.Cause, &policy.Attempt{})
		key := causeKey{failure.Code, call.Target}
		if byKey[key] == nil {
			byKey[key] = &cause{causeKey: key}
			causes = append(causes, byKey[key])
		}
		c := byKey[key]
		c.Calls, c.Message = c.Calls+1, cmp.Or(c.Message, failure.Message)
		switch call.State {
		case starter.Held:
			c.Held++
		case starter.Running:
			c.Running = true
		case starter.Waiting:
			if call.Until.After(now) && (c.Next.IsZero() || call.Until.Before(c.Next)) {
				c.Next = call.Until
			}
		case starter.Queued:
		}
	}
	slices.SortStableFunc(causes, func(a, b *cause) int { return cmp.Or(b.Held-a.Held, b.Calls-a.Calls) })
	return causes[:min(len(causes), maxCauses)]
}

// failureGroup is the workflows in which a call has failed for good with one cause.
type failureGroup struct {
	causeKey
	Workflows int `json:"workflows"`
	// Latest has the newest few.
	Latest []starter.Failure `json:"latest"`
}

// groupFailures returns the groups, largest first.
func groupFailures(failures []starter.Failure) []*failureGroup {
	slices.SortFunc(failures, func(a, b starter.Failure) int {
		return cmp.Or(b.Cause.Time.Compare(a.Cause.Time), cmp.Compare(a.WorkflowID, b.WorkflowID))
	})
	groups, byKey := []*failureGroup{}, map[causeKey]*failureGroup{}
	for _, failure := range failures {
		key := causeKey{failure.Cause.Code, failure.Cause.Target}
		if byKey[key] == nil {
			byKey[key] = &failureGroup{causeKey: key}
			groups = append(groups, byKey[key])
		}
		g := byKey[key]
		if g.Workflows++; len(g.Latest) < maxLinks {
			g.Latest = append(g.Latest, failure)
		}
	}
	slices.SortStableFunc(groups, func(a, b *failureGroup) int { return b.Workflows - a.Workflows })
	return groups[:min(len(groups), maxCauses)]
}
