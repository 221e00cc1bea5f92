package starter

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/llmretry/llmretry/policy"
)

// steerTimeout bounds the action on each call, so that one cannot stall the rest.
const steerTimeout = 10 * time.Second

// Action is what [Client.Steer] does to calls.
type Action string

// Each action does what the [Client] method of the same name does.
const (
	RetryNow Action = "retry"
	Resume   Action = "resume"
	Cancel   Action = "cancel"
)

// AppliesTo reports whether the action is meant for a call in that state.
func (a Action) AppliesTo(state State) bool {
	switch a {
	case RetryNow:
		return state == Waiting || state == Queued
	case Resume:
		return state == Held
	default:
		return a == Cancel
	}
}

// SteerOptions configure [Client.Steer]. The zero value is usable.
type SteerOptions struct {
	// Target is where resumed calls go. An empty field keeps each call's own.
	Target policy.Target
	// If, when set, is given each call as it is just before the action, possibly
	// concurrently. A call that it rejects is left alone, with [ErrWrongState].
	If func(Call) bool
}

// SteerResult is the result of an action on one call.
type SteerResult struct {
	// Call is the call as it was given.
	Call Call
	// Err wraps [ErrWrongState] if the call has ended or is in another state.
	Err error
	// NoWorker is true if the action is stored, but has no effect until a worker
	// polls the call's TaskQueue. It is false for a call that names none.
	NoWorker bool
}

// Steer acts on the given calls in parallel, and returns their results in the
// same order. A failure on one call does not stop the others.
func (c *Client) Steer(ctx context.Context, action Action, calls []Call, options SteerOptions) []SteerResult {
	results := make([]SteerResult, len(calls))
	checks := map[string]func() bool{} // Each task queue is checked for workers once.
	var group errgroup.Group
	group.SetLimit(parallelism)
	for i, call := range calls {
		if checks[call.TaskQueue] == nil {
			checks[call.TaskQueue] = sync.OnceValue(func() bool {
				return call.TaskQueue != "" && c.lacksWorker(ctx, call.TaskQueue, call.WorkflowID)
			})
		}
		check := checks[call.TaskQueue]
		group.Go(func() error {
			// This comes first, because a worker may exit as soon as the action ends its call.
			noWorker := check()
			ctx, cancel := context.WithTimeout(ctx, steerTimeout)
			defer cancel()
			err := c.act(ctx, action, call, options)
			results[i] = SteerResult{Call: call, Err: err, NoWorker: noWorker && err == nil}
			return nil
		})
	}
	_ = group.Wait() // The errors are in the results.
	return results
}
