package starter

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"go.temporal.io/api/common/v1"

	"github.com/llmretry/llmretry/internal/visibility"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

// Failure is a workflow's latest call that failed for good, whether or not the workflow went on.
type Failure struct {
	WorkflowID string `json:"workflow_id"`
	RunID      string `json:"run_id"`
	// Cause has the target, the code, the message, and the time of the failure. Of a run's
	// failures with one cause, only one in a minute is recorded.
	Cause policy.Attempt `json:"cause"`
}

// Failures returns the namespace's failures since a time, newest first, one for each
// workflow. Canceled calls are left out. It reads Temporal's index, which lags by a few
// seconds, and of the closed workflows only the latest 5,000. If the error is
// [ErrUndecodable], it still returns the failures that it could read.
func (c *Client) Failures(ctx context.Context, since time.Time) ([]Failure, error) {
	latest := map[string]Failure{}
	var undecodable error
	for _, index := range []visibility.Workflows{visibility.Open(ctx, c.temporal, time.Time{}), visibility.Closed(ctx, c.temporal, since)} {
		for w, err := range index {
			if err != nil {
				return nil, err
			}
			if w.Failure == nil {
				continue
			}
			var failure wire.Failure
			if err := c.decodeStored(ctx, w.ID, c.decoder(w.ID), &common.Payloads{Payloads: []*common.Payload{w.Failure}}, &failure); err != nil {
				undecodable = errors.Join(ErrUndecodable, err)
			} else if at := failure.Cause.Time; at.After(since) && at.After(latest[w.ID].Cause.Time) {
				latest[w.ID] = Failure{w.ID, failure.RunID, failure.Cause}
			}
		}
	}
	return slices.SortedFunc(maps.Values(latest), func(a, b Failure) int { return b.Cause.Time.Compare(a.Cause.Time) }), undecodable
}
