package console

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/starter"
)

// steerRequest is an action on one call, or on all that match a filter.
type steerRequest struct {
	Action starter.Action `json:"action"`
	Call   *callID        `json:"call"`
	// Filter must be given to act on many calls. An empty one matches every call.
	Filter *filter `json:"filter"`
	// Target is where resumed calls go.
	Target policy.Target `json:"target"`
}

type callID struct {
	WorkflowID string `json:"workflow_id"`
	RunID      string `json:"run_id"`
	Number     int    `json:"call"`
}

// steerCounts counts the results of a request. A call is skipped if it has ended or changed state.
type steerCounts struct {
	Done    int `json:"done"`
	Skipped int `json:"skipped"`
	Failed  int `json:"failed"`
	// Error is the first failure.
	Error string `json:"error,omitempty"`
}

func (c *console) steer(w http.ResponseWriter, r *http.Request) (any, error) {
	var request steerRequest
	if err := readJSON(w, r, &request); err != nil {
		return nil, err
	}
	if err := request.check(); err != nil {
		return nil, err
	}
	ctx := context.WithoutCancel(r.Context()) // Closing the tab must not leave the work half done.
	calls, err := c.selectCalls(ctx, request)
	if err != nil {
		return nil, err
	}
	counts := countResults(c.starter.Steer(ctx, request.Action, calls, starter.SteerOptions{Target: request.Target, If: request.selects}))
	c.cache.markShown(calls) // They are about to change, so the poller should describe them soon.
	if request.Call != nil {
		_ = c.cache.refresh(ctx, request.Call.WorkflowID) // If this fails, the poller tries again.
	}
	c.Logger.Info("Steered calls from the console", "action", string(request.Action),
		"done", counts.Done, "skipped", counts.Skipped, "failed", counts.Failed, "from", r.RemoteAddr)
	return counts, nil
}

func (r steerRequest) check() error {
	switch {
	case !slices.Contains([]starter.Action{starter.RetryNow, starter.Resume, starter.Cancel}, r.Action):
		return badRequest("action must be retry, resume or cancel")
	case (r.Call == nil) == (r.Filter == nil):
		return badRequest("give either a call or a filter")
	case r.Call != nil && (r.Call.WorkflowID == "" || r.Call.Number < 1):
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

// selectCalls returns the call that a request names, or the cached calls that it selects.
func (c *console) selectCalls(ctx context.Context, request steerRequest) ([]starter.Call, error) {
	if id := request.Call; id != nil {
		return []starter.Call{{WorkflowID: id.WorkflowID, RunID: id.RunID, Number: id.Number}}, nil
	}
	snapshot := c.cache.read(ctx, idleTimeout-5*time.Second)
	if !snapshot.progress.Complete {
		return nil, refuse(http.StatusServiceUnavailable, "incomplete", "nothing was done, since the list of calls is not complete: %v",
			cmp.Or(snapshot.err, errors.New("it is still being read")))
	}
	return slices.DeleteFunc(snapshot.calls, func(call starter.Call) bool { return !request.selects(call) }), nil
}

func countResults(results []starter.SteerResult) (counts steerCounts) {
	for _, result := range results {
		switch {
		case result.Err == nil:
			counts.Done++
		case errors.Is(result.Err, starter.ErrWrongState):
			counts.Skipped++
		default:
			counts.Failed++
			counts.Error = cmp.Or(counts.Error, result.Err.Error())
		}
	}
	return counts
}
