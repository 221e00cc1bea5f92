package workflows

import (
	"slices"

	"github.com/sashabaranov/go-openai"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/internal/answer"
)

// ChatEach makes a [Chat] call for each request, as many at a time as the target has
// room for. It returns their results and their errors in the order of the requests.
//
// A coroutine for each call does the same, but every blocked coroutine slows each
// workflow task, and replay. Use this for more than a few hundred calls.
func ChatEach[R ChatRequest](ctx workflow.Context, requests []R, opts ...Option) ([]*ChatResult, []error) {
	return each(ctx, len(requests), decoded[openai.ChatCompletionResponse], func(ctx workflow.Context, i int) (callSpec, error) {
		return requestSpec(ctx, answer.Chat, requests[i], newOptions(opts))
	})
}

// ResponsesEach is [ChatEach] for [Responses].
func ResponsesEach[R ResponsesRequest](ctx workflow.Context, requests []R, opts ...Option) ([]*ResponsesResult, []error) {
	return each(ctx, len(requests), decoded[openai.CreateResponseResponse], func(ctx workflow.Context, i int) (callSpec, error) {
		return requestSpec(ctx, answer.Responses, requests[i], newOptions(opts))
	})
}

// EmbeddingsEach is [ChatEach] for [Embeddings].
func EmbeddingsEach[R EmbeddingsRequest](ctx workflow.Context, requests []R, opts ...Option) ([]*EmbeddingsResult, []error) {
	all, listSize := make([]*embedding, len(requests)), workflow.GetInfo(ctx).GetCurrentHistorySize()
	eachCall(ctx, len(requests), func(ctx workflow.Context, i int) (callSpec, error) {
		all[i] = &embedding{listSize: &listSize}
		return all[i].firstSpec(ctx, requests[i], newOptions(opts))
	}, func(i int, got reply, err error) { all[i].accept(got, err) })
	sendRest(ctx, all...)

	results, errs := make([]*EmbeddingsResult, len(all)), make([]error, len(all))
	for i, e := range all {
		results[i], errs[i] = e.result(ctx)
	}
	return results, errs
}

// DoEach is [ChatEach] for [Do].
func DoEach[Out, In any](ctx workflow.Context, activity string, ins []In, opts ...Option) ([]*Result[Out], []error) {
	return each(ctx, len(ins), returned[Out], func(ctx workflow.Context, i int) (callSpec, error) {
		return wrappedSpec(ctx, activity, ins[i], newOptions(opts))
	})
}

// lookahead is how many calls a batch starts beyond those that can go.
const lookahead = 32

// batch makes calls that have no coroutine while they are parked in a line or their
// activity runs. There a call returns [errSuspended], with all of its state in itself,
// and the batch runs it again on a new coroutine once it can go on.
type batch struct {
	suspended []*member
	// starting counts the coroutines that have yet to start, and open the calls that have yet to end.
	starting, open int
}

// member is a call in a batch.
type member struct {
	*call
	ended func(reply, error)
}

var errSuspended = new(Error)

// suspendUntil is true if the call must return [errSuspended] rather than wait for ready.
func (c *call) suspendUntil(ready func() bool) bool {
	c.resumable = ready
	return c.inBatch && !ready()
}

func each[T any](ctx workflow.Context, n int, decode func(reply, error) (T, error), specOf func(workflow.Context, int) (callSpec, error)) ([]T, []error) {
	results, errs := make([]T, n), make([]error, n)
	eachCall(ctx, n, specOf, func(i int, got reply, err error) { results[i], errs[i] = decode(got, err) })
	return results, errs
}

// eachCall makes n calls as a batch, and tells ended of each.
func eachCall(ctx workflow.Context, n int, specOf func(workflow.Context, int) (callSpec, error), ended func(int, reply, error)) {
	var b batch
	for next := 0; next < n || b.open > 0; {
		awaitRegardless(ctx, func() bool {
			return b.open == 0 || next < n && b.hasRoom() || slices.ContainsFunc(b.suspended, (*member).canResume)
		})
		if hasRoom := b.hasRoom(); !b.resume() && hasRoom {
			for end := min(next+lookahead, n); next < end; next++ {
				i := next
				b.start(ctx, func(ctx workflow.Context) (callSpec, error) { return specOf(ctx, i) },
					func(got reply, err error) { ended(i, got, err) })
			}
		}
	}
}

// hasRoom is false until each new call has shown whether it is parked.
func (b *batch) hasRoom() bool {
	parked := 0
	for _, m := range b.suspended {
		if m.parked {
			parked++
		}
	}
	return b.starting == 0 && parked < lookahead && b.open < capacity+lookahead
}

func (b *batch) start(ctx workflow.Context, specOf func(workflow.Context) (callSpec, error), ended func(reply, error)) {
	b.starting, b.open = b.starting+1, b.open+1
	m := &member{ended: func(got reply, err error) {
		ended(got, err)
		b.open--
	}}
	workflow.Go(ctx, func(ctx workflow.Context) {
		b.starting--
		spec, err := specOf(ctx)
		if err == nil && spec.shrink != nil {
			err = invalid("OnOverflow does not apply to a list of requests")
		}
		if spec.inBatch = true; err == nil {
			m.call, err = newCall(ctx, spec)
		}
		if err != nil {
			m.ended(reply{}, err)
			return
		}
		b.advance(m.ctx, m)
	})
}

// resume reports whether any call could go on.
func (b *batch) resume() bool {
	waiting := len(b.suspended)
	b.suspended = slices.DeleteFunc(b.suspended, func(m *member) bool {
		if !m.canResume() {
			return false
		}
		b.starting++
		workflow.Go(m.ctx, func(ctx workflow.Context) {
			b.starting--
			b.advance(ctx, m)
		})
		return true
	})
	return len(b.suspended) < waiting
}

func (b *batch) advance(ctx workflow.Context, m *member) {
	if body, failure := m.goThroughStages(ctx); failure == errSuspended {
		b.suspended = append(b.suspended, m)
	} else {
		m.ended(m.end(ctx, body, failure))
	}
}

func (m *member) canResume() bool { return m.resumable() }
