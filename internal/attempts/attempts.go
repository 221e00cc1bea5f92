// Package attempts keeps a call's attempt log.
//
// Temporal stores only an activity's last failure, so the log travels in pieces:
// in heartbeats while an activity runs, and in its result or failure afterwards.
// Each attempt has an ID, by which [Merge] puts the pieces together.
package attempts

import (
	"cmp"
	"slices"
	"time"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

// A longer log loses its middle, so that it always fits in a payload beside the answer.
const keptFirst, keptLast = 50, 150

// Next returns the record of the attempt that follows those in an activity's
// progress. It began at start, and f is nil if it succeeded.
func Next(p wire.Progress, start time.Time, f *classify.Failure) policy.Attempt {
	record := policy.Attempt{Target: p.Target, Stage: p.Stage, Number: p.Retry, Time: start.UTC().Truncate(time.Microsecond)}
	if n := len(p.Attempts); n > 0 {
		record.Number = p.Attempts[n-1].Number + Spent(p.Attempts[n-1:])
	} else if p.Stage == policy.RetryStage {
		record.Number++ // the retry stage's first attempt is no retry
	}
	if p.FirstID > 0 {
		record.ID = p.FirstID + len(p.Attempts)
	}
	if f != nil {
		record.Code, record.Status = f.Code, f.Status
		record.Message, record.RequestID = wire.Clip(f.Message, 500), wire.Clip(f.RequestID, 100)
	}
	return record
}

// Spent counts the attempts that a budget pays for, which leaves out the mended ones.
func Spent(log []policy.Attempt) (spent int) {
	for _, a := range log {
		if a.Mend == "" {
			spent++
		}
	}
	return spent
}

// Lost returns a record for each execution before this one that died with its
// worker. last is the activity's last heartbeat, and noticed is when they are logged.
func Lost(last wire.Progress, execution int32, noticed time.Time) []policy.Attempt {
	if last.Polling {
		return nil // the provider goes on with the response
	}
	lost := int(execution - 1 - last.Execution)
	if lost >= 0 && last.Execution > 0 && last.State != wire.Waiting {
		lost++ // the execution that sent the heartbeat never finished its attempt
	}
	logged := len(last.Attempts)
	last.Attempts = slices.Clip(last.Attempts)
	for range lost {
		last.Attempts = append(last.Attempts, Next(last, noticed, wire.Lost()))
	}
	return last.Attempts[logged:]
}

// The reasons for which a wait ends early.
const (
	ByOperator = "ended by an operator"
	ByAnswer   = "ended by another call's answer"
)

// EndWait corrects the last record of a log, whose wait has ended with this much left.
func EndWait(log []policy.Attempt, left time.Duration, why string) {
	if n := len(log); n > 0 && left > 0 && log[n-1].Wait > 0 {
		last := &log[n-1]
		last.Wait = policy.Duration(max(last.Wait.Std()-left, time.Millisecond).Round(time.Millisecond))
		last.Why += ", " + why
	}
}

// Append returns a log with the attempts that followed it. It keeps its own
// record of any that it has already, and gives an ID to those that lack one.
func Append(log, later []policy.Attempt) []policy.Attempt {
	later = slices.Clone(later)
	for i := range later {
		later[i].ID = cmp.Or(later[i].ID, NextID(log)+i)
	}
	log = Merge(later, log)
	if len(log) > keptFirst+keptLast {
		log = slices.Delete(log, keptFirst, len(log)-keptLast)
	}
	return log
}

// NextID returns the ID of the attempt that follows a log.
func NextID(log []policy.Attempt) int {
	if len(log) == 0 {
		return 1
	}
	return log[len(log)-1].ID + 1
}

// Merge returns the attempts of two pieces of one log, in order. Where both have
// an attempt, it takes the record in preferred.
func Merge(other, preferred []policy.Attempt) []policy.Attempt {
	log := slices.Concat(preferred, other)
	slices.SortStableFunc(log, compare)
	return slices.CompactFunc(log, func(a, b policy.Attempt) bool { return compare(a, b) == 0 })
}

func compare(a, b policy.Attempt) int {
	if a.ID == 0 || b.ID == 0 { // stored before attempts had IDs
		return cmp.Or(a.Time.Compare(b.Time), a.Number-b.Number)
	}
	return a.ID - b.ID
}
