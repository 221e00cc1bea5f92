package console

import (
	"context"
	"errors"
	"maps"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/llmretry/llmretry/internal/visibility"
	"github.com/llmretry/llmretry/starter"
)

const (
	// idleTimeout is how long the poller goes on after the last read.
	idleTimeout = 30 * time.Second
	// After the first pass, the poller describes one batch in each interval. That is
	// at most 250 requests a second, however many workflows and viewers there are.
	batchSize     = 100
	batchInterval = 400 * time.Millisecond
	// A task queue is quiet once it has had no call for quietAfter. All quiet ones
	// share quietBatchSize places in a batch, which is 7.5 requests a second.
	quietAfter     = 10 * time.Minute
	quietBatchSize = 3
	// parallel is how many requests the poller has in flight.
	parallel       = 16
	requestTimeout = 10 * time.Second

	// New workflows are listed every second, and all of them less often, to drop the closed ones.
	listNewEvery, listAllEvery = time.Second, 10 * time.Second
	// indexLag is how late a workflow may reach the server's index and still be listed as new.
	indexLag = 5 * time.Second

	// The page shows the failures of the last failureWindow. Each later read overlaps
	// the one before by failureOverlap, which allows for the index and the server's clock.
	failureWindow, failureOverlap = 15 * time.Minute, time.Minute
	readFailuresEvery             = 3 * time.Second
)

// poller keeps a cache current, from its first read until it has been idle for idleTimeout.
type poller struct {
	*callCache
	started   time.Time
	listedAll atomic.Bool
	// readFailures is set once that has been tried.
	readFailures atomic.Bool
	// found ends the wait between two batches.
	found    chan struct{}
	complete chan struct{}
	// turns counts the places that quiet task queues have had, and lastTurn has each one's latest.
	turns    int
	lastTurn map[string]int
}

func startPoller(cache *callCache) *poller {
	p := &poller{
		callCache: cache, started: time.Now(), found: make(chan struct{}, 1), complete: make(chan struct{}), lastTurn: map[string]int{},
	}
	ctx, stop := context.WithCancel(context.Background())
	go p.keepListing(ctx)
	go p.keepReadingFailures(ctx)
	go func() {
		defer stop()
		p.keepDescribing(ctx)
	}()
	return p
}

func (p *poller) isComplete() bool {
	select {
	case <-p.complete:
		return true
	default:
		return false
	}
}

func (p *poller) keepListing(ctx context.Context) {
	var listedAll time.Time
	var clock serverClock
	for ticks := time.Tick(listNewEvery); ; {
		if start := time.Now(); start.Sub(listedAll) < listAllEvery && !clock.at.IsZero() {
			p.list(ctx, clock.now().Add(-indexLag), &clock)
		} else if p.list(ctx, time.Time{}, &clock) {
			listedAll = time.Now()
			p.dropUnlisted(start)
		}
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

func (p *poller) keepReadingFailures(ctx context.Context) {
	for since := time.Now().Add(-failureWindow); ; {
		wait := batchInterval
		if start := time.Now(); p.addFailures(ctx, since) {
			since, wait = start.Add(-failureOverlap), readFailuresEvery
		}
		p.readFailures.Store(true)
		p.wake()
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
	}
}

// addFailures adds the failures since a time, and drops those that are too old.
func (p *poller) addFailures(ctx context.Context, since time.Time) (ok bool) {
	ctx, cancel := context.WithTimeout(ctx, idleTimeout)
	defer cancel()
	failures, err := p.starter.Failures(ctx, since)
	if errors.Is(err, starter.ErrUndecodable) {
		err = nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, f := range failures {
		p.failures[f.WorkflowID] = f
	}
	maps.DeleteFunc(p.failures, func(_ string, f starter.Failure) bool { return time.Since(f.Cause.Time) > failureWindow })
	if p.poller == p {
		p.failuresErr = err
	}
	return err == nil
}

// serverClock estimates the server's time from the latest workflow start that it has
// seen, so it is never ahead of the server.
type serverClock struct{ read, at time.Time }

func (c *serverClock) now() time.Time { return c.read.Add(time.Since(c.at)) }

func (c *serverClock) saw(started time.Time) {
	if c.at.IsZero() || started.After(c.now()) {
		c.read, c.at = started, time.Now()
	}
}

// list tracks the workflows started after since.
func (p *poller) list(ctx context.Context, since time.Time, clock *serverClock) (ok bool) {
	ctx, cancel := context.WithTimeout(ctx, idleTimeout)
	defer cancel()
	var failed error
	for w, err := range visibility.Open(ctx, p.temporal, since) {
		if failed = err; err == nil {
			p.track(w)
			clock.saw(w.Started)
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.poller == p {
		p.listErr = failed
	}
	return failed == nil
}

func (p *poller) track(w visibility.Workflow) {
	p.mu.Lock()
	defer p.mu.Unlock()
	known := p.workflows[w.ID]
	if known == nil {
		known = &cachedWorkflow{late: p.listedAll.Load()}
		p.workflows[w.ID] = known
	}
	if w.Waited && !known.Waited {
		p.lastCall[w.TaskQueue] = time.Now()
	}
	known.Workflow, known.listed = w, time.Now()
	p.wake()
}

func (p *poller) dropUnlisted(since time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.workflows, func(_ string, w *cachedWorkflow) bool { return w.listed.Before(since) })
	maps.DeleteFunc(p.lastCall, func(_ string, at time.Time) bool { return time.Since(at) > quietAfter })
	p.listedAll.Store(true)
	p.wake()
}

// wake starts the next batch early, but only during the first pass.
func (p *poller) wake() {
	if !p.isComplete() {
		select {
		case p.found <- struct{}{}:
		default:
		}
	}
}

func (p *poller) keepDescribing(ctx context.Context) {
	for !p.stopIfIdle() {
		next := time.After(batchInterval)
		batch, unseen := p.nextBatch()
		err := p.describe(ctx, batch)
		if unseen > 0 && !p.isComplete() && err == nil {
			continue // Someone is waiting for the first pass.
		}
		select {
		case <-next:
		case <-p.found:
		}
	}
}

// stopIfIdle drops the calls of an idle cache, which would be stale for the next
// viewer. It keeps the workflows that had calls, so that they are described first.
func (p *poller) stopIfIdle() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.lastRead) < idleTimeout {
		return false
	}
	maps.DeleteFunc(p.workflows, func(_ string, w *cachedWorkflow) bool { return len(w.calls) == 0 })
	for _, w := range p.workflows {
		*w = cachedWorkflow{Workflow: w.Workflow, shown: w.checked}
	}
	p.poller, p.listErr, p.describeErr, p.failuresErr = nil, nil, nil, nil
	return true
}

func (p *poller) describe(ctx context.Context, ids []string) error {
	var group errgroup.Group
	group.SetLimit(parallel)
	for _, id := range ids {
		group.Go(func() error { return p.refresh(ctx, id) })
	}
	err := group.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(ids) > 0 || len(p.workflows) == 0 {
		p.describeErr = err
	}
	return err
}
