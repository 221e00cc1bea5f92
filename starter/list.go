package starter

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/llmretry/llmretry/internal/visibility"
)

// parallelism is how many workflows are described or steered at once.
const parallelism = 16

// List returns the calls in the namespace that match and are [Call.Stuck].
// Temporal cannot search for them, so List describes every open workflow. If the
// error is [ErrUndecodable], it still returns the calls that it could read.
func (c *Client) List(ctx context.Context, filter Filter) ([]Call, error) {
	if filter.WorkflowID != "" {
		return c.stuckCalls(ctx, filter.WorkflowID, filter)
	}
	var (
		mu          sync.Mutex
		found       = []Call{}
		undecodable error
	)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelism)
	for w, err := range visibility.Open(ctx, c.temporal, time.Time{}) {
		if err != nil {
			return nil, cmp.Or(group.Wait(), err)
		}
		group.Go(func() error {
			calls, err := c.stuckCalls(ctx, w.ID, filter)
			mu.Lock()
			defer mu.Unlock()
			found = append(found, calls...)
			if errors.Is(err, ErrUndecodable) {
				undecodable, err = err, nil
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	slices.SortFunc(found, func(a, b Call) int { return cmp.Or(strings.Compare(a.WorkflowID, b.WorkflowID), byNumber(a, b)) })
	return found, undecodable
}

func (c *Client) stuckCalls(ctx context.Context, id string, filter Filter) ([]Call, error) {
	d, err := c.describe(ctx, id, "")
	if isNotFound(err) {
		return []Call{}, nil
	}
	if err != nil {
		return []Call{}, err
	}
	if d.partial {
		c.askWorkflow(ctx, d)
	}
	return slices.DeleteFunc(append([]Call{}, d.calls...), func(call Call) bool {
		return !call.Stuck() || !filter.Matches(call)
	}), nil
}
