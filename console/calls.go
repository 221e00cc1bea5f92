package console

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"time"

	"go.temporal.io/api/serviceerror"

	"github.com/llmretry/llmretry/internal/attempts"
	"github.com/llmretry/llmretry/internal/gate"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/starter"
)

const (
	pageSize = 50
	// firstReadWait is long enough for a small namespace to be complete in its first answer.
	firstReadWait = 300 * time.Millisecond
)

// callsPage is one page of the calls that match, and a summary of all of them.
type callsPage struct {
	// Now lets the page count down on this clock rather than the browser's.
	Now      time.Time `json:"now"`
	Progress progress  `json:"progress"`
	// Error is why the list may be stale.
	Error string `json:"error,omitempty"`

	States map[starter.State]int `json:"states"`
	Causes []*cause              `json:"causes"`
	Gates  []gate.State          `json:"gates"`
	// Failures are those of the last failureWindow.
	Failures []*failureGroup `json:"failures"`

	// Matching counts the calls that match, by state.
	Matching map[starter.State]int `json:"matching"`
	Offset   int                   `json:"offset"`
	PageSize int                   `json:"page_size"`
	Calls    []row                 `json:"calls"`
}

// row is a call in the list.
type row struct {
	starter.Call
	// Shared is true if other calls are stuck on its target, so that its gate may queue it when its wait ends.
	Shared bool `json:"shared,omitempty"`
	// NextID is that of its next attempt.
	NextID int `json:"next_id"`
}

func (c *console) calls(_ http.ResponseWriter, r *http.Request) (any, error) {
	query := r.URL.Query()
	offset, err := strconv.Atoi(cmp.Or(query.Get("offset"), "0"))
	if err != nil || offset < 0 {
		return nil, badRequest("offset must be a whole number, 0 or more")
	}
	wanted := filterOf(query)
	snapshot := c.cache.read(r.Context(), firstReadWait)
	page := callsPage{
		Now: time.Now(), Progress: snapshot.progress, Error: c.redacted(snapshot.err), Gates: c.host.Gates(),
		States: countStates(snapshot.calls), Causes: causesOf(snapshot.calls), Failures: groupFailures(snapshot.failures),
		PageSize: pageSize, Calls: []row{},
	}
	onTarget := map[policy.Target]int{}
	for _, call := range snapshot.calls {
		if call.State != starter.Held {
			onTarget[call.Target]++
		}
	}
	matching := slices.DeleteFunc(snapshot.calls, func(call starter.Call) bool { return !wanted.matches(call) })
	if page.Offset = offset; offset >= len(matching) { // The list has shrunk.
		page.Offset = max(0, len(matching)-1) / pageSize * pageSize
	}
	page.Matching = countStates(matching)
	shown := matching[page.Offset:min(page.Offset+pageSize, len(matching))]
	for _, call := range shown {
		page.Calls = append(page.Calls, row{call, onTarget[call.Target] > 1, attempts.NextID(call.Attempts)})
	}
	if snapshot.progress.Complete { // Until then, finding the other calls matters more than refreshing these.
		c.cache.markShown(shown)
	}
	return page, nil
}

func countStates(calls []starter.Call) map[starter.State]int {
	counts := map[starter.State]int{}
	for _, call := range calls {
		counts[call.State]++
	}
	return counts
}

// attempts answers with one call's whole log, of which the cache has only the end.
func (c *console) attemptLog(_ http.ResponseWriter, r *http.Request) (any, error) {
	id := r.URL.Query().Get("workflow_id")
	number, err := strconv.Atoi(r.URL.Query().Get("call"))
	if err != nil || id == "" {
		return nil, badRequest("name a workflow_id and a call")
	}
	ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
	defer cancel()
	calls, err := c.starter.Inspect(ctx, id)
	if _, gone := errors.AsType[*serviceerror.NotFound](err); err != nil && !gone {
		return nil, refuse(http.StatusBadGateway, "temporal", "%v", err)
	}
	for _, call := range calls {
		if call.Number == number {
			return call.Attempts, nil
		}
	}
	return nil, refuse(http.StatusNotFound, "ended", "the call has ended")
}
