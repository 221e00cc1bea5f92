package console

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.temporal.io/api/serviceerror"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/gate"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/starter"
)

const (
	pageSize  = 50
	maxCauses = 8
	// firstReadWait is long enough for a small namespace to be complete in its first answer.
	firstReadWait = 300 * time.Millisecond
)

// filter adds a search to the starter's.
type filter struct {
	starter.Filter
	// Search is part of the workflow's id or type, the target, the code or the message, in any case.
	Search string `json:"search,omitempty"`
}

func (f filter) matches(call starter.Call) bool {
	if !f.Matches(call) {
		return false
	}
	search := strings.ToLower(strings.TrimSpace(f.Search))
	if search == "" {
		return true
	}
	texts := []string{call.WorkflowID, call.WorkflowType, call.Target.String()}
	if call.Cause != nil {
		texts = append(texts, string(call.Cause.Code), call.Cause.Message)
	}
	return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(strings.ToLower(text), search) })
}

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

	// Matching counts the calls that match, by state.
	Matching map[starter.State]int `json:"matching"`
	Offset   int                   `json:"offset"`
	PageSize int                   `json:"page_size"`
	Calls    []starter.Call        `json:"calls"`
}

// cause groups the calls that failed with one code on one target. With no code, it
// groups those that are queued at the target's gate.
type cause struct {
	Code   classify.Code `json:"code"`
	Target policy.Target `json:"target"`
	Calls  int           `json:"calls"`
	Held   int           `json:"held"`
	// Message is that of the first of them.
	Message string `json:"message"`
	// Next is the soonest retry that is still to come.
	Next time.Time `json:"next,omitzero"`
}

func (c *console) calls(_ http.ResponseWriter, r *http.Request) (any, error) {
	query := r.URL.Query()
	offset, err := strconv.Atoi(cmp.Or(query.Get("offset"), "0"))
	if err != nil || offset < 0 {
		return nil, badRequest("offset must be a whole number, 0 or more")
	}
	wanted := filter{Search: query.Get("search"), Filter: starter.Filter{
		WorkflowID: query.Get("workflow_id"), State: starter.State(query.Get("state")),
		Code: classify.Code(query.Get("code")), Provider: query.Get("provider"), Model: query.Get("model"),
	}}

	snapshot := c.cache.read(r.Context(), firstReadWait)
	page := callsPage{
		Now: time.Now(), Progress: snapshot.progress, Error: c.redacted(snapshot.err), Gates: c.host.Gates(),
		States: countStates(snapshot.calls), Causes: causesOf(snapshot.calls), PageSize: pageSize,
	}
	matching := slices.DeleteFunc(snapshot.calls, func(call starter.Call) bool { return !wanted.matches(call) })
	if page.Offset = offset; offset >= len(matching) { // The list has shrunk.
		page.Offset = max(0, len(matching)-1) / pageSize * pageSize
	}
	page.Matching = countStates(matching)
	page.Calls = append([]starter.Call{}, matching[page.Offset:min(page.Offset+pageSize, len(matching))]...)
	if snapshot.progress.Complete { // Until then, finding the other calls matters more than refreshing these.
		c.cache.markShown(page.Calls)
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

// causesOf returns the commonest causes, starting with those that have held calls.
func causesOf(calls []starter.Call) []*cause {
	type key struct {
		classify.Code
		policy.Target
	}
	now, causes, byKey := time.Now(), []*cause{}, map[key]*cause{}
	count := func(call starter.Call, code classify.Code, message string) {
		k := key{code, call.Target}
		if byKey[k] == nil {
			byKey[k] = &cause{Code: code, Target: call.Target, Message: message}
			causes = append(causes, byKey[k])
		}
		byKey[k].add(call, now)
	}
	for _, call := range calls {
		if call.Cause != nil {
			count(call, call.Cause.Code, call.Cause.Message)
		}
		if call.State == starter.Queued {
			count(call, "", "")
		}
	}
	slices.SortStableFunc(causes, func(a, b *cause) int { return cmp.Or(b.Held-a.Held, b.Calls-a.Calls) })
	return causes[:min(len(causes), maxCauses)]
}

func (c *cause) add(call starter.Call, now time.Time) {
	c.Calls++
	switch {
	case call.State == starter.Held:
		c.Held++
	case call.Until.After(now) && (c.Next.IsZero() || call.Until.Before(c.Next)):
		c.Next = call.Until
	}
}

// attempts answers with one call's whole log, of which the cache has only the end.
func (c *console) attempts(_ http.ResponseWriter, r *http.Request) (any, error) {
	id := r.URL.Query().Get("workflow_id")
	number, err := strconv.Atoi(r.URL.Query().Get("call"))
	if err != nil || id == "" {
		return nil, badRequest("name a workflow_id and a call")
	}
	ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
	defer cancel()
	calls, err := c.starter.Inspect(ctx, id)
	if _, gone := errors.AsType[*serviceerror.NotFound](err); err != nil && !gone {
		return nil, refuse(http.StatusBadGateway, "temporal", "%snapshot", err)
	}
	for _, call := range calls {
		if call.Number == number {
			return call.Attempts, nil
		}
	}
	return nil, refuse(http.StatusNotFound, "ended", "the call has ended")
}
