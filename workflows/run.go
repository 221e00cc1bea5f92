package workflows

import (
	"errors"
	"maps"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/internal/host"
	"github.com/llmretry/llmretry/internal/transcript"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

const (
	// quickTimeout is for the activities that help a call, and cost nothing to run again.
	quickTimeout = 10 * time.Second
	// An activity's input carries new text up to maxInline, and one workflow
	// task's inputs up to maxInlinePerTask, far from Temporal's limits of 2 and
	// 4 MiB. The activity asks for anything more.
	maxInline        = 64 << 10
	maxInlinePerTask = 1 << 20
	// maxRepeated is the size up to which an activity's input repeats text that history has already.
	// An activity usually runs on its workflow's worker, whose cache has the text; elsewhere it queries.
	maxRepeated = 1 << 10
)

// run is what the calls of one workflow run share.
type run struct {
	host    *host.Host
	info    *workflow.Info
	signals workflow.ReceiveChannel

	lastTool      int
	lastCall      int
	open          map[int]*call
	memos         [wire.MaxMemos]bool
	details       string
	lastFailure   policy.Attempt
	conversations []*Conversation
	carried       map[string]transcript.Snapshot
	// carriedIn and carriedOut count the bytes resumed, and those carried inline.
	carriedIn, carriedOut int

	copyBarrier
	historyBudget

	// load is the weight of the pending activities.
	load      int
	lines     map[lineKey]*line
	outages   map[string]*outage
	alarm     alarm
	hasParked bool

	inlineTask, inlined int

	workerPolicy recorded[workerPolicy]
	defaultRetry recorded[policy.Retry]
}

// start sets the run up when it first uses llmretry.
func (r *run) start(ctx workflow.Context) error {
	if r.info != nil {
		return nil
	}
	r.info, r.lines, r.outages = workflow.GetInfo(ctx), map[lineKey]*line{}, map[string]*outage{}
	r.open, r.carried = map[int]*call{}, map[string]transcript.Snapshot{}
	r.answers = map[answerKind]answerSizes{}
	r.signals = workflow.GetSignalChannel(ctx, wire.SteerSignal)
	workflow.GoNamed(ctx, ownCoroutine, r.listen)
	return errors.Join(
		workflow.SetQueryHandler(ctx, wire.PageQuery, r.page),
		workflow.SetQueryHandler(ctx, wire.CallsQuery, r.progress),
		workflow.SetQueryHandler(ctx, wire.MessagesQuery, r.messages),
	)
}

// canInline reports whether an activity's input may carry this much new text.
func (r *run) canInline(size int) bool {
	if task := r.info.GetCurrentHistoryLength(); task != r.inlineTask {
		r.inlineTask, r.inlined = task, 0
	}
	if size > maxInline || r.inlined+size > maxInlinePerTask {
		return false
	}
	r.inlined += size
	return true
}

// cache puts a transcript in this worker's cache, which spares a query to an
// activity that runs here. No command depends on it.
func (r *run) cache(ctx workflow.Context, name string, s transcript.Snapshot) {
	if !workflow.IsReplaying(ctx) {
		r.host.Cache.Put(r.cacheKey(name), s)
	}
}

func (r *run) forgetConversations() {
	for _, c := range r.conversations {
		r.host.Cache.Remove(r.cacheKey(c.name))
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
		r.handleSignals(ctx)
	}
}

// handleSignals acts on the signals that have arrived. A call does so itself before
// each activity, or a timer that fired in the same workflow task would beat a cancel.
func (r *run) handleSignals(ctx workflow.Context) {
	for steer := (wire.Steer{}); r.signals.ReceiveAsync(&steer); steer = (wire.Steer{}) {
		switch {
		case steer.Action == wire.Wake:
			r.wakeCalls(ctx, steer)
		case steer.Call == 0:
			for _, c := range r.openCalls() {
				c.steer(steer)
			}
		case r.open[steer.Call] != nil:
			r.open[steer.Call].steer(steer)
		}
	}
}
