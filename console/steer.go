package console

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/llmretry/llmretry/internal/attempts"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/starter"
)

// steerRequest is an action on the calls that it names or, if it names none, on all that match its filter.
type steerRequest struct {
	Action starter.Action `json:"action"`
	Calls  []callID       `json:"calls"`
	// Filter spares the named calls that no longer match it. An empty one matches every stuck call.
	Filter *filter `json:"filter"`
	// Target is where resumed calls go.
	Target policy.Target `json:"target"`
}

type callID struct {
	WorkflowID string `json:"workflow_id"`
	RunID      string `json:"run_id"`
	Number     int    `json:"call"`
	// NextID, if set, is the attempt that an operator saw coming. Once that is made, a retry does nothing.
	NextID int `json:"next_id,omitempty"`
}

// steerCounts counts the results of a request. A call is skipped if it has ended or changed state.
type steerCounts struct {
	Done    int `json:"done"`
	Skipped int `json:"skipped"`
	Failed  int `json:"failed"`
	// NoWorker counts the actions that are done, but take effect only once a worker runs.
	NoWorker int `json:"no_worker"`
	// Error is the first failure.
	Error string `json:"error,omitempty"`
}

// selection answers with the calls that an action would take now, for a person to confirm.
func (c *console) selection(_ http.ResponseWriter, r *http.Request) (any, error) {
	query := r.URL.Query()
	request := steerRequest{Action: starter.Action(query.Get("action")), Filter: new(filterOf(query))}
	if err := request.check(); err != nil {
		return nil, err
	}
	return c.selectCalls(r.Context(), request)
}

func (c *console) steer(w http.ResponseWriter, r *http.Request) (any, error) {
	var request steerRequest
	err := readJSON(w, r, &request)
	if err == nil {
		err = request.check()
	}
	ctx := context.WithoutCancel(r.Context()) // Closing the tab must not leave the work half done.
	if err == nil && request.Calls == nil {
		request.Calls, err = c.selectCalls(ctx, request)
	}
	if err != nil {
		return nil, err
	}

	calls, seen := make([]starter.Call, len(request.Calls)), map[callID]int{}
	for i, id := range request.Calls {
		calls[i] = starter.Call{WorkflowID: id.WorkflowID, RunID: id.RunID, Number: id.Number, TaskQueue: c.cache.taskQueueOf(id.WorkflowID)}
		seen[callID{WorkflowID: id.WorkflowID, Number: id.Number}] = id.NextID
	}
	stillMeant := func(call starter.Call) bool {
		nextID := seen[callID{WorkflowID: call.WorkflowID, Number: call.Number}]
		return request.selects(call) && (request.Action != starter.RetryNow || nextID == 0 || attempts.NextID(call.Attempts) <= nextID)
	}
	counts := countResults(c.starter.Steer(ctx, request.Action, calls, starter.SteerOptions{Target: request.Target, If: stillMeant}))
	c.cache.markShown(calls) // They are about to change, so the poller should describe them soon.
	if len(calls) == 1 {
		_ = c.cache.refresh(ctx, calls[0].WorkflowID) // If this fails, the poller tries again.
	}
	c.Logger.Info("Steered calls from the console", "action", string(request.Action),
		"done", counts.Done, "skipped", counts.Skipped, "failed", counts.Failed, "from", r.RemoteAddr)
	return counts, nil
}

func (r steerRequest) check() error {
	switch {
	case !slices.Contains([]starter.Action{starter.RetryNow, starter.Resume, starter.Cancel}, r.Action):
		return badRequest("action must be retry, resume or cancel")
	case r.Calls == nil && r.Filter == nil:
		return badRequest("give calls or a filter")
	case slices.ContainsFunc(r.Calls, func(id callID) bool { return id.WorkflowID == "" || id.Number < 1 }):
		return badRequest("a call needs its workflow_id and its number")
	case r.Target != policy.Target{} && r.Action != starter.Resume:
		return badRequest("only resume takes a target")
	case len(r.Target.String()) > 200:
		return badRequest("the target is over 200 bytes")
	default:
		return nil
	}
}

// selects reports whether the request is meant for a call in its present state.
func (r steerRequest) selects(call starter.Call) bool {
	return r.Filter == nil || call.Stuck() && r.Filter.matches(call) && r.Action.AppliesTo(call.State)
}

// selectCalls returns the cached calls that a request selects.
func (c *console) selectCalls(ctx context.Context, request steerRequest) ([]callID, error) {
	snapshot := c.cache.read(ctx, idleTimeout-5*time.Second)
	if !snapshot.progress.Complete {
		return nil, refuse(http.StatusServiceUnavailable, "incomplete", "nothing was done, since the list of calls is not complete: %v",
			cmp.Or(snapshot.err, errors.New("it is still being read")))
	}
	ids := []callID{}
	for _, call := range snapshot.calls {
		if request.selects(call) {
			ids = append(ids, callID{WorkflowID: call.WorkflowID, RunID: call.RunID, Number: call.Number})
		}
	}
	return ids, nil
}

func countResults(results []starter.SteerResult) (counts steerCounts) {
	for _, result := range results {
		switch {
		case result.Err == nil:
			if counts.Done++; result.NoWorker {
				counts.NoWorker++
			}
		case errors.Is(result.Err, starter.ErrWrongState):
			counts.Skipped++
		default:
			counts.Failed++
			counts.Error = cmp.Or(counts.Error, result.Err.Error())
		}
	}
	return counts
}
