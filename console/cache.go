package console

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/llmretry/llmretry/internal/host"
	"github.com/llmretry/llmretry/internal/visibility"
	"github.com/llmretry/llmretry/starter"
)

// callCache has the stuck calls of the namespace, and is shared by all viewers.
// Temporal describes only one workflow at a time, so a [poller] keeps the cache
// current in the background, for as long as someone reads it.
type callCache struct {
	temporal client.Client
	starter  *starter.Client
	host     *host.Host

	mu        sync.Mutex
	workflows map[string]*cachedWorkflow
	// failures has each workflow's latest.
	failures map[string]starter.Failure
	// lastCall is when each task queue was last seen to have a call.
	lastCall map[string]time.Time
	lastRead time.Time
	// poller is nil while nobody reads the cache.
	poller *poller
	// These are the latest errors of the three kinds of request.
	listErr, describeErr, failuresErr error
}

// cachedWorkflow is what the cache knows of one open workflow.
type cachedWorkflow struct {
	visibility.Workflow
	calls       []starter.Call
	undecodable bool
	// late is true if the workflow started after the poller. The first pass does not wait for it.
	late bool
	// listed, checked and shown are when the index last had it, when it was last
	// described (zero for not yet), and when it was last on someone's page.
	listed, checked, shown time.Time
	// rank is its urgency when the last batch was chosen.
	rank float64
}

// snapshot is the cache at one moment.
type snapshot struct {
	// calls has the held calls first, and then the oldest workflows, so that rows
	// do not move under the pointer.
	calls    []starter.Call
	failures []starter.Failure
	progress progress
	err      error
}

// progress says how much of the namespace a snapshot covers.
type progress struct {
	// Complete is false until every workflow that was open at the first read has been described.
	Complete    bool `json:"complete"`
	Open        int  `json:"open"`
	Checked     int  `json:"checked"`
	Undecodable int  `json:"undecodable"`
}

// read starts the poller or keeps it going. It returns once the first pass is
// complete, or the poller has run for maxWait.
func (c *callCache) read(ctx context.Context, maxWait time.Duration) snapshot {
	c.mu.Lock()
	c.lastRead = time.Now()
	if c.poller == nil {
		c.poller = startPoller(c)
	}
	poller := c.poller
	c.mu.Unlock()

	ctx, cancel := context.WithDeadline(ctx, poller.started.Add(maxWait))
	defer cancel()
	select {
	case <-poller.complete:
	case <-ctx.Done():
	}
	return c.snapshot(poller.isComplete())
}

func (c *callCache) snapshot(complete bool) snapshot {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := snapshot{
		progress: progress{Complete: complete, Open: len(c.workflows)}, err: cmp.Or(c.listErr, c.describeErr, c.failuresErr),
		failures: slices.Collect(maps.Values(c.failures)),
	}
	var stuck []*cachedWorkflow
	for _, w := range c.workflows {
		if !w.checked.IsZero() {
			s.progress.Checked++
		}
		if w.undecodable {
			s.progress.Undecodable++
		}
		if len(w.calls) > 0 {
			stuck = append(stuck, w)
		}
	}
	slices.SortFunc(stuck, func(x, y *cachedWorkflow) int {
		return cmp.Or(x.Started.Compare(y.Started), strings.Compare(x.ID, y.ID))
	})
	s.calls = slices.Grow(s.calls, len(stuck))
	for _, held := range []bool{true, false} {
		for _, w := range stuck {
			for _, call := range w.calls {
				if (call.State == starter.Held) == held {
					s.calls = append(s.calls, call)
				}
			}
		}
	}
	return s
}

// taskQueueOf returns a workflow's task queue, or "" if it is not known.
func (c *callCache) taskQueueOf(id string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return cmp.Or(c.workflows[id], &cachedWorkflow{}).TaskQueue
}

// markShown records that calls are on someone's page, so that they are refreshed first.
func (c *callCache) markShown(calls []starter.Call) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, call := range calls {
		if w := c.workflows[call.WorkflowID]; w != nil {
			w.shown = time.Now()
		}
	}
}

// refresh describes one workflow. If that fails, its calls stay as they were.
func (c *callCache) refresh(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	asked := time.Now()
	calls, err := c.starter.List(ctx, starter.Filter{WorkflowID: id})
	undecodable := errors.Is(err, starter.ErrUndecodable)
	if undecodable {
		err = nil
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if w := c.workflows[id]; w != nil && !w.checked.After(asked) {
		if w.checked = asked; err == nil {
			w.calls, w.undecodable = calls, undecodable
		}
		if len(w.calls) > 0 {
			c.lastCall[w.TaskQueue] = asked
		}
	}
	return err
}
