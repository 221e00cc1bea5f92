// Package wire is what workflows, activities and clients say to each other
// through Temporal. All of it ends up in stored histories, so fields and names
// may be added, but never changed or reused.
package wire

import (
	"fmt"
	"strconv"
)

// Activity types.
const (
	CallActivity    = "llmretry.Call"
	PollActivity    = "llmretry.PollResponse"
	CancelActivity  = "llmretry.CancelResponse"
	CopyActivity    = "llmretry.CopyTranscript"
	PollersActivity = "llmretry.HasPollers"
	// CanStoreActivity takes a size in bytes, and returns whether a payload can have it.
	CanStoreActivity = "llmretry.CanStore"
	// WrappedPrefix comes before a wrapped activity's name, which leaves that name
	// free for the plain activity that older runs and agents' tools call.
	WrappedPrefix = "llmretry.Do."
)

// Queries and signals that any workflow answers once it has made a call.
const (
	// PageQuery takes a [PageRequest] and returns a page of a transcript.
	PageQuery = "llmretry.Page"
	// MessagesQuery takes a [MessagesRequest] and returns a [MessagesPage].
	MessagesQuery = "llmretry.Messages"
	// CallsQuery returns a [Progress] for each open call, with the attempts of
	// its finished activities. A pending activity has the rest in its heartbeat.
	CallsQuery = "llmretry.Calls"
	// SteerSignal takes a [Steer].
	SteerSignal = "llmretry.Steer"
)

// MemoPrefix starts the memo key of a call that waits in its workflow, on a
// timer or on hold. The value is a [Progress] with only the last attempt, so
// that Describe shows the call even when no worker runs. The entry stays until
// the call ends: a pending activity of the same call is newer.
const MemoPrefix = "llmretry.call."

// ParkedMemo is set while a run may have parked calls, which only [CallsQuery] lists.
// Its value is the [Progress] of the first.
const ParkedMemo = MemoPrefix + "parked"

// FailureMemo holds the [Failure] of a workflow's latest call that failed for good.
const FailureMemo = "llmretry.failure"

// MaxMemos bounds a run's memo entries. A run with this many may have more
// calls waiting, which only [CallsQuery] lists.
const MaxMemos = 100

// MemoKey returns the key of one of a run's memo slots. Calls reuse slots,
// because under a payload codec the server cannot tell that a key was cleared.
func MemoKey(slot int) string { return MemoPrefix + strconv.Itoa(slot) }

const activityIDFormat = "llmretry-%d-%d"

// ActivityID names the nth activity of a run's call.
func ActivityID(call, n int) string { return fmt.Sprintf(activityIDFormat, call, n) }

// CallOf returns the call that an activity belongs to, if it is one of ours.
func CallOf(activityID string) (call int, ok bool) {
	var n int
	_, err := fmt.Sscanf(activityID, activityIDFormat, &call, &n)
	return call, err == nil
}

// ToolPrefix starts the id of a tool's activity for which the plugin sends
// heartbeats, so that the death of its worker is noticed as soon as a call's.
const ToolPrefix = "llmretry-tool-"

// WaitMetric times waits, by stage. Activities record those that they serve or
// hand to the server, and workflows those on their timers.
const WaitMetric = "llmretry_wait"
