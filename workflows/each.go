package workflows

import "go.temporal.io/sdk/workflow"

// lookahead is how many calls [Each] starts beyond those that can go.
const lookahead = 32

// Each makes a call for each request, as many at a time as the target has room for,
// and returns their results and errors in the order of the requests.
//
//	results, errs := workflows.Each(ctx, workflows.Chat, requests)
//
// A coroutine for each call does the same, but every blocked coroutine slows replay.
// Each starts a call only shortly before it can go, so use it for more than a few hundred.
// call may be a function of your own, which must pass its options on.
func Each[R, T any](ctx workflow.Context, call func(workflow.Context, R, ...Option) (T, error), requests []R, opts ...Option) ([]T, []error) {
	results, errs := make([]T, len(requests)), make([]error, len(requests))
	var parked counter
	opts = append([]Option{func(o *options) { o.parkedCalls = &parked }}, opts...)
	var next, started, ended int
	for next < len(requests) {
		// Only a coroutine that has started can show whether its call is parked.
		hasRoom := func() bool { return started == next && parked.count < lookahead && next-ended < capacity+lookahead }
		if workflow.Await(ctx, hasRoom) != nil || ctx.Err() != nil {
			break
		}
		for end := min(next+lookahead, len(requests)); next < end; next++ {
			i := next
			workflow.Go(ctx, func(ctx workflow.Context) {
				started++
				results[i], errs[i] = call(ctx, requests[i], opts...)
				ended++
			})
		}
	}
	for i := next; i < len(requests); i++ {
		errs[i] = canceled().forTemporal()
	}
	awaitRegardless(ctx, func() bool { return ended == next })
	return results, errs
}

type counter struct{ count int }
