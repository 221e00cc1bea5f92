package console

import (
	"cmp"
	"slices"
	"time"

	"github.com/llmretry/llmretry/starter"
)

// nextBatch returns the most urgent workflows, and how many of those that were
// open at the first read have not been described.
func (p *poller) nextBatch() (ids []string, unseen int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var due []*cachedWorkflow
	now := time.Now()
	for _, w := range p.workflows {
		if w.rank = w.urgency(now); w.rank > 0 {
			due = append(due, w)
		}
		if w.checked.IsZero() && !w.late {
			unseen++
		}
	}
	if unseen == 0 && p.listedAll.Load() && p.readFailures.Load() && !p.isComplete() {
		close(p.complete)
	}
	slices.SortFunc(due, func(a, b *cachedWorkflow) int {
		return cmp.Or(cmp.Compare(b.rank, a.rank), b.Started.Compare(a.Started))
	})
	return p.fillBatch(due), unseen
}

// fillBatch takes workflows in order. Those of quiet task queues get few places, and
// those go to the queues that have waited longest, so that a large one hides no small one.
func (p *poller) fillBatch(due []*cachedWorkflow) (ids []string) {
	var queues []string
	quiet := map[string][]string{}
	for _, w := range due {
		switch queue := w.TaskQueue; {
		case w.checked.IsZero() && !w.late || len(w.calls) > 0 || !p.isQuiet(queue):
			ids = append(ids, w.ID)
		case quiet[queue] == nil:
			queues = append(queues, queue)
			fallthrough
		default:
			quiet[queue] = append(quiet[queue], w.ID)
		}
	}
	ids = ids[:min(len(ids), batchSize-quietBatchSize)]
	for _, queue := range queues { // However old the others are, a workflow that has never been described goes first.
		slices.SortStableFunc(quiet[queue], func(a, b string) int { return p.workflows[a].checked.Compare(p.workflows[b].checked) })
	}
	for range quietBatchSize {
		if len(queues) == 0 {
			break
		}
		queue := slices.MinFunc(queues, func(a, b string) int { return p.lastTurn[a] - p.lastTurn[b] })
		p.turns++
		ids, quiet[queue], p.lastTurn[queue] = append(ids, quiet[queue][0]), quiet[queue][1:], p.turns
		queues = slices.DeleteFunc(queues, func(q string) bool { return len(quiet[q]) == 0 })
	}
	return ids
}

func (p *poller) isQuiet(queue string) bool {
	return time.Since(p.lastCall[queue]) > quietAfter && time.Since(p.host.LastCall(queue)) > quietAfter
}

// urgency is the age of the cached calls in seconds, times a weight for how much they
// matter. It grows with age so that no workflow starves, and is zero while they are fresh.
func (w *cachedWorkflow) urgency(now time.Time) float64 {
	age := now.Sub(w.checked).Seconds()
	retryDue := func(call starter.Call) bool { return call.Until.Before(now) }
	switch {
	case w.checked.IsZero() && (w.Waited || !w.shown.IsZero()):
		return 70
	case w.checked.IsZero():
		return 60
	case age < 0.75:
		return 0
	case now.Sub(w.shown) < 3*time.Second:
		return 100 * age
	case slices.ContainsFunc(w.calls, retryDue), len(w.calls) == 0 && w.checked.Sub(w.Started) < 10*time.Second:
		return 8 * age
	case age < 3:
		return 0
	case len(w.calls) > 0:
		return 4 * age
	default:
		return age
	}
}
