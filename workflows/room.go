package workflows

import (
	"cmp"
	"fmt"
	"time"

	"github.com/tidwall/gjson"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

// These figures decide a workflow's commands, so a change to any needs a version.
const (
	// Temporal terminates a run at 50 MiB or 51,200 events. Calls stop short of that by
	// enough for the workflow to return a result, or to continue as new.
	fullSize, fullLength = 47 << 20, 50_000
	// An activity adds up to callEvents, and callOverhead bytes beside its request and its answer.
	callEvents, callOverhead = 6, 4 << 10
	// usualAnswer is the least that is reserved for an answer whose size is not known.
	usualAnswer = 8 << 10
	// firstAnswer is reserved until one has come. It is more text than most models can write at once.
	firstAnswer = 128 << 10
)

// room is a share of a run's history.
type room struct{ bytes, events int }

// historyBudget is what a run knows of the history that its calls are about to add.
type historyBudget struct {
	// reserved is for the activities under way.
	reserved room
	answers  map[answerKind]answerSizes
}

// answerKind groups the answers that are likely to be of one size.
type answerKind struct {
	// source is an API or a wrapped activity.
	source string
	media  bool
}

// answerSizes sums the answers of one kind.
type answerSizes struct{ bytes, count int }

func hasRoom(info *workflow.Info, needed room) bool {
	return info.GetCurrentHistorySize()+needed.bytes <= fullSize && info.GetCurrentHistoryLength()+needed.events <= fullLength
}

func historyIsFull(info *workflow.Info) string {
	return fmt.Sprintf("the run's history has %d bytes in %d events, where Temporal terminates it at 50 MiB or 51,200 events; "+
		"give the rest of the work to child workflows, or continue-as-new", info.GetCurrentHistorySize(), info.GetCurrentHistoryLength())
}

// awaitRoom fails a call that history has no room for. While that depends on how large the answers
// under way turn out, it parks the call, so a cautious estimate costs only time.
func (c *call) awaitRoom(ctx workflow.Context) *Error {
	r := c.run
	fits := func() bool {
		own := c.expectedRoom()
		return hasRoom(r.info, room{own.bytes + r.reserved.bytes, own.events + r.reserved.events})
	}
	// A background response that is being polled has been paid for.
	if c.format1 || c.pending != nil || !c.parked && (fits() || !fullHistoryIsRefused.applies(ctx)) {
		return nil
	}
	if !c.park(ctx, wire.Queued, time.Time{}, func() bool { return r.reserved == room{} || fits() }) {
		return errSuspended
	}
	if fits() || ctx.Err() != nil || c.outOfTime(ctx, 0) { // the caller sees to the last two
		return nil
	}
	return &Error{Failure: *wire.Refused(classify.RequestTooLarge, "the call was not sent: %s", historyIsFull(r.info)), Stop: policy.NotRetried}
}

func (c *call) expectedRoom() room {
	answer := c.answerSize
	if seen := c.run.answers[c.kind()]; answer == 0 && seen.count > 0 {
		answer = max(usualAnswer, seen.bytes/seen.count*3/2)
	}
	if answer == 0 && c.asksForMedia {
		answer = wire.AlwaysFits
	}
	answer = cmp.Or(answer, firstAnswer)
	// Anything larger than a payload is either refused or stored elsewhere.
	return room{min(c.newBytes, maxInline) + min(answer, wire.AlwaysFits) + callOverhead, callEvents}
}

// asksForMedia reports whether a request asks for pictures or audio, or for the probability of each token, which is as bulky.
func asksForMedia(request []byte) bool {
	found := gjson.GetManyBytes(request, `modalities.#(!="text")`, `tools.#(type=="image_generation")`, `include.#(%"*logprobs")`, "logprobs")
	return found[0].Exists() || found[1].Exists() || found[2].Exists() || found[3].Bool()
}

func (c *call) kind() answerKind {
	return answerKind{cmp.Or(c.activity, string(c.api)), c.asksForMedia}
}

// reserveRoom is for the activity that is about to be scheduled.
func (c *call) reserveRoom() {
	c.room = c.expectedRoom()
	c.run.reserved.bytes += c.room.bytes
	c.run.reserved.events += c.room.events
}

// releaseRoom follows the activity's end, with the size of its answer if it has one.
func (c *call) releaseRoom(answer int) {
	r := c.run
	r.reserved.bytes -= c.room.bytes
	r.reserved.events -= c.room.events
	if seen := r.answers[c.kind()]; answer > 0 {
		r.answers[c.kind()] = answerSizes{seen.bytes + answer, seen.count + 1}
	}
}
