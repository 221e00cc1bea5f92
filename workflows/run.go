package workflows

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/internal/transcript"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

const (
	// maxPending is half of the 2,000 pending activities at which Temporal
	// refuses a run's workflow tasks.
	maxPending = 1000
	// An activity's input carries new text up to maxInline, and one workflow
	// task's inputs up to maxInlinePerTask, far from Temporal's limits of 2 and
	// 4 MiB. The activity asks for anything more.
	maxInline        = 64 << 10
	maxInlinePerTask = 1 << 20
	// maxRepeated is the size up to which storing a request a second time is
	// cheaper than the query that an activity on another worker would need.
	maxRepeated = 4 << 10
)

// run is what the calls of one workflow run share.
type run struct {
	worker  *workerInterceptor
	info    *workflow.Info
	slots   workflow.Semaphore
	signals workflow.ReceiveChannel

	lastTool      int
	lastCall      int
	open          map[int]*call
	memos         [wire.MaxMemos]bool
	details       string
	conversations []*Conversation
	carried       map[string]transcript.Snapshot
	// carriedIn and carriedOut count the bytes resumed, and those carried inline.
	carriedIn, carriedOut int

	// copies counts the transcripts that are being copied in the background, and
	// coroutines the user's own, beside the workflow's function.
	copies, coroutines int
	// reading is set during a query or an Update's validator, which cannot wait.
	reading bool

	inlineTask, inlined int
	// recorded and decoded save decoding the same policy for each call.
	recorded json.RawMessage
	decoded  policy.Policy
}

// start sets the run up when it first uses llmretry.
func (r *run) start(ctx workflow.Context) error {
	if r.info != nil {
		return nil
	}
	r.info, r.slots = workflow.GetInfo(ctx), workflow.NewSemaphore(ctx, maxPending)
	r.open, r.carried = map[int]*call{}, map[string]transcript.Snapshot{}
	r.signals = workflow.GetSignalChannel(ctx, wire.SteerSignal)
	workflow.GoNamed(ctx, wire.SteerSignal, r.listen)
	return errors.Join(
		workflow.SetQueryHandler(ctx, wire.PageQuery, r.page),
		workflow.SetQueryHandler(ctx, wire.CallsQuery, r.progress),
		workflow.SetQueryHandler(ctx, wire.MessagesQuery, r.messages),
	)
}

// snapshot returns the worker's policy as history has it. A marker is written
// only for a run's first call and after a change.
func (r *run) snapshot(ctx workflow.Context) (policy.Policy, error) {
	var recorded json.RawMessage
	err := workflow.MutableSideEffect(ctx, "llmretry.policy",
		func(workflow.Context) any {
			current, _ := json.Marshal(r.worker.policy()) // a valid policy always marshals
			return json.RawMessage(current)
		},
		func(a, b any) bool { return bytes.Equal(a.(json.RawMessage), b.(json.RawMessage)) },
	).Get(&recorded)
	if err == nil && !bytes.Equal(recorded, r.recorded) {
		r.recorded, r.decoded = recorded, policy.Policy{}
		err = json.Unmarshal(recorded, &r.decoded)
	}
	return r.decoded, err
}

// inline reports whether an activity's input may carry this much new text.
func (r *run) inline(size int) bool {
	if task := r.info.GetCurrentHistoryLength(); task != r.inlineTask {
		r.inlineTask, r.inlined = task, 0
	}
	if size > maxInline || r.inlined+size > maxInlinePerTask {
		return false
	}
	r.inlined += size
	return true
}

// share puts a transcript in this worker's cache, which spares a query to an
// activity that runs here. No command depends on it.
func (r *run) share(ctx workflow.Context, name string, s transcript.Snapshot) {
	if !workflow.IsReplaying(ctx) {
		r.worker.cache.Put(r.cacheKey(name), s)
	}
}

func (r *run) forgetConversations() {
	for _, c := range r.conversations {
		r.worker.cache.Remove(r.cacheKey(c.name))
	}
}

func (r *run) cacheKey(name string) transcript.Key {
	return transcript.Key{Namespace: r.info.Namespace, WorkflowID: r.info.WorkflowExecution.ID, Name: name}
}

func (r *run) openCalls() []*call {
	calls := make([]*call, 0, len(r.open))
	//workflowcheck:ignore sorted before use
	for _, number := range slices.Sorted(maps.Keys(r.open)) {
		calls = append(calls, r.open[number])
	}
	return calls
}

func (r *run) listen(ctx workflow.Context) {
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	for workflow.Await(ctx, func() bool { return r.signals.Len() > 0 }) == nil {
		r.heedOperator()
	}
}

// heedOperator acts on the signals that have arrived. A call does so itself before
// each activity, or a timer that fired in the same workflow task would beat a cancel.
func (r *run) heedOperator() {
	for steer := (wire.Steer{}); r.signals.ReceiveAsync(&steer); steer = (wire.Steer{}) {
		for _, c := range r.openCalls() {
			if steer.Call == 0 || steer.Call == c.number {
				c.steer(steer)
			}
		}
	}
}
