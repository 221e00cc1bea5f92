package gate

import (
	"slices"
	"sort"
	"time"
)

const (
	// maxLog bounds a log's memory. A larger window is left to the rate.
	maxLog = 8192
	// A window is confirmed once it has been filled again, with at least minConfirm requests.
	minConfirm = 4
)

// sendLog holds the last minute's requests that were not refused, oldest first.
type sendLog []logEntry

type logEntry struct {
	seq    uint64
	sent   time.Time
	tokens int
}

func (l *sendLog) add(e logEntry) {
	*l = l.after(e.sent.Add(-time.Minute - maxVerdict))
	*l = append((*l)[max(len(*l)-maxLog, 0):], e)
}

func (l *sendLog) remove(seq uint64) {
	if i := len(l.before(seq)); i < len(*l) && (*l)[i].seq == seq {
		*l = slices.Delete(*l, i, i+1)
	}
}

func (l sendLog) after(t time.Time) sendLog {
	return l[sort.Search(len(l), func(i int) bool { return l[i].sent.After(t) }):]
}

func (l sendLog) before(seq uint64) sendLog {
	return l[:sort.Search(len(l), func(i int) bool { return l[i].seq >= seq })]
}

// The indices of a usage. A provider's window counts in one of two units.
const (
	inRequests = iota
	inTokens
)

type usage [2]float64

func usageOf(tokens int) usage { return usage{inRequests: 1, inTokens: float64(max(tokens, 1))} }

func (l sendLog) usage() (sum usage) {
	for _, e := range l {
		sum[inRequests]++
		sum[inTokens] += usageOf(e.tokens)[inTokens]
	}
	return sum
}

// window is the quota on what is sent within a period, kept as a sliding window
// log. It repeats the pattern that the provider admitted one period earlier,
// which suits fixed windows as well as sliding ones.
type window struct {
	quota
	period time.Duration
	fits   usage // what is known to fit in a period; zero when there is no guess
	// Until a refusal rules out one unit, a request may go if either has room for it.
	ruledOut [2]bool
}

// guess takes the use at a refusal as the limit. The log ends before that refusal.
func (w *window) guess(period time.Duration, log sendLog, at time.Time, h hints) {
	*w = window{period: period, ruledOut: [2]bool{inRequests: h.tokens, inTokens: h.exhausted && !h.tokens}}
	w.fits = w.used(log, at)
}

// discount corrects a guess that counted a request that has now been refused too.
func (w *window) discount(tokens int) {
	for unit, size := range usageOf(tokens) {
		w.fits[unit] = max(w.fits[unit]-size, 0)
	}
}

func (w *window) used(log sendLog, at time.Time) usage { return log.after(at.Add(-w.period)).usage() }

// due is when enough has left the window for a request of this size.
func (w *window) due(log sendLog, tokens int) time.Time {
	due := never
	for unit, limit := range w.fits {
		if limit > 0 && !w.ruledOut[unit] {
			due = earliest(due, log.lastOver(unit, limit-usageOf(tokens)[unit]).Add(w.period))
		}
	}
	return due
}

// lastOver is when the entry was sent at which the log, summed from its end, exceeds room.
func (l sendLog) lastOver(unit int, room float64) time.Time {
	for _, e := range slices.Backward(l) {
		if room -= usageOf(e.tokens)[unit]; room < 0 {
			return e.sent
		}
	}
	return time.Time{}
}

// admitted takes in the request that ends the log.
func (w *window) admitted(log sendLog, at time.Time) {
	if used := w.used(log, at); w.fits != (usage{}) {
		w.quota.admitted(clamp(w.fits[inRequests], minConfirm, confirmRun))
		w.fits = usage{max(w.fits[inRequests], used[inRequests]), max(w.fits[inTokens], used[inTokens])}
	}
}

// refused takes in the refusal of the request that follows the log, and reports whether the window stands.
func (w *window) refused(log sendLog, at time.Time, tokens int, probe bool, run int) bool {
	if probe {
		return w.confirmed
	}
	used := w.used(log, at)
	for unit, limit := range w.fits {
		// A unit that foresaw the refusal is the one that the provider counts.
		if used[unit]+usageOf(tokens)[unit] > limit && (w.credit > 0 || w.period > time.Second) && w.ruledOut == [2]bool{} {
			w.ruledOut[1-unit] = true
			return true
		}
	}
	if w.confirmed && used[inRequests] > 0 && float64(run) >= w.fits[inRequests] {
		// One refusal after a whole window may be only jitter, so it costs one request's room.
		w.fits = usage{min(w.fits[inRequests], used[inRequests]), min(w.fits[inTokens], used[inTokens])}
		return true
	}
	// What is about to leave the window has made no room, so it is no part of the limit.
	untried := w.credit == 0 && !w.confirmed
	w.fits = w.used(log, at.Add(w.period/4))
	if w.ruledOut = [2]bool{}; !untried && !w.quota.refused() || w.fits == (usage{}) {
		*w = window{}
	}
	return w.confirmed
}

// perSecond is the window's limit as a rate of requests of the mean size.
func (w *window) perSecond(meanTokens float64) float64 {
	if w.ruledOut[inRequests] {
		return w.fits[inTokens] / max(meanTokens, 1) / w.period.Seconds()
	}
	return w.fits[inRequests] / w.period.Seconds()
}
