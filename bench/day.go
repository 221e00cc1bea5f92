package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/client"
	"golang.org/x/sync/errgroup"

	"github.com/llmretry/llmretry/workflows"
)

var daySeed = flag.Uint64("seed", 1, "day: the seed of the schedule")

const (
	// dayCap is when an agent counts as lost.
	dayCap = 15 * time.Minute
	// daySetUp is the time that the workers have to start, before the day does.
	daySetUp = 10 * time.Second
)

// benchDay runs the contenders at once, since their agents mostly wait. They share only the server.
func benchDay(ctx context.Context, env *testEnv) error {
	if *peerAttempts < 1 {
		return errors.New("-attempts must be at least 1")
	}
	day, start := newSchedule(*daySeed), time.Now().Add(daySetUp)
	fmt.Printf("\nSeed %d: %d agents of %d turns, whose answers take %s to %s. An agent is stopped after %s.\n",
		day.seed, dayAgents, dayTurns, shortestAnswer, longestAnswer, dayCap)
	var contenders []*contender
	group, ctx := errgroup.WithContext(ctx)
	for _, loop := range failoverLoops("") {
		c := &contender{approach: loop, env: env, queue: env.unique("day"), providers: newDayProviders(day, start), runningAt: map[fault]int64{}}
		contenders = append(contenders, c)
		group.Go(func() error { return c.run(ctx) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	reportIncidents(day, contenders)
	reportTotals(contenders)
	return nil
}

// contender is one loop's day, with providers, a worker and a link to Temporal of its own.
type contender struct {
	approach
	env       *testEnv
	queue     string
	providers *dayProviders
	link      *link
	worker    *workerProcess

	running   atomic.Int64
	runningAt map[fault]int64
	// finished has the time that each agent took, or zero if it was lost.
	finished                       [dayAgents]time.Duration
	temporalRequests, historyBytes atomic.Int64
}

func (c *contender) run(ctx context.Context) (err error) {
	defer c.providers.close()
	if c.link, err = newLink(c.env.addr); err != nil {
		return err
	}
	defer c.link.listener.Close()
	if c.worker, err = c.spawnWorker(ctx); err != nil {
		return err
	}
	defer func() { c.worker.kill() }()
	if err := c.sleepUntil(ctx, 0); err != nil {
		return err
	}
	var group errgroup.Group
	for agent := range dayAgents {
		group.Go(func() error { return c.runAgent(ctx, agent) })
	}
	for _, e := range c.providers.episodes {
		if err = c.begin(ctx, e, &group); err != nil {
			return err
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return c.retire(c.worker)
}

// begin waits for an incident, and causes it if the providers do not. A replaced worker stops in background.
func (c *contender) begin(ctx context.Context, e episode, background *errgroup.Group) error {
	if err := c.sleepUntil(ctx, e.start); err != nil {
		return err
	}
	c.runningAt[e.fault] = c.running.Load()
	switch e.fault {
	case temporalStall:
		c.link.cutFor(e.length)
	case deploy:
		next, err := c.spawnWorker(ctx)
		if err != nil {
			return err
		}
		old := c.worker
		c.worker = next
		background.Go(func() error { return c.retire(old) })
	}
	return nil
}

func (c *contender) sleepUntil(ctx context.Context, timeOfDay time.Duration) error {
	select {
	case <-time.After(time.Until(c.providers.start.Add(timeOfDay))):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *contender) spawnWorker(ctx context.Context) (*workerProcess, error) {
	return spawn(ctx, workerSpec{
		Approach: c.name, Server: c.link.listener.Addr().String(), Queue: c.queue,
		Provider: c.providers.byRole[primary].URL, Backup: c.providers.byRole[backup].URL,
	})
}

func (c *contender) retire(w *workerProcess) error {
	requests, err := w.stop()
	c.temporalRequests.Add(int64(requests))
	return err
}

// runAgent returns an error only if the benchmark cannot go on. A lost agent is a result.
func (c *contender) runAgent(ctx context.Context, agent int) error {
	options := client.StartWorkflowOptions{ID: fmt.Sprint(c.queue, "-agent-", agent), TaskQueue: c.queue, WorkflowExecutionTimeout: dayCap}
	run, err := c.env.client.ExecuteWorkflow(ctx, options, c.workflow, workflows.AgentInput{Input: workflows.Input{Request: dayRequest(agent)}})
	if err != nil {
		return err
	}
	c.running.Add(1)
	failure := run.Get(ctx, nil)
	c.running.Add(-1)
	runs, err := c.env.runs(ctx, options.ID)
	if err != nil {
		return err
	}
	c.historyBytes.Add(int64(totalSize(runs)))
	if failure != nil || !c.providers.reachedEnd(agent) {
		fmt.Fprintf(os.Stderr, "%s lost agent %d, with error %v\n", c.name, agent, failure)
		return nil
	}
	// A stock server may report a result late, so the time comes from history.
	events := runs[0].GetEvents()
	c.finished[agent] = events[len(events)-1].GetEventTime().AsTime().Sub(c.providers.start)
	return nil
}

// dayRequest has a system prompt of 2 KB, and the agent's number as the user's message.
func dayRequest(agent int) json.RawMessage {
	return fmt.Appendf(nil, `{"model":"bench","stream":true,"messages":[{"role":"system","content":%q},{"role":"user","content":"%d"}],
		"tools":[{"type":"function","function":{"name":%q,"parameters":{"type":"object"}}}]}`, strings.Repeat("word ", 400), agent, toolName)
}

func reportIncidents(day schedule, contenders []*contender) {
	fmt.Println("\nA cell is agents running at the start · requests refused · answers cut.")
	columns := []string{"incident", "starts", "lasts"}
	for _, c := range contenders {
		columns = append(columns, c.name)
	}
	results := newTable(columns...)
	for _, e := range day.episodes {
		row := []any{e, e.start, e.length}
		for _, c := range contenders {
			row = append(row, fmt.Sprintf("%d · %d · %d", c.runningAt[e.fault], c.providers.refused[e.fault], c.providers.cut[e.fault]))
		}
		results.row(row...)
	}
}

func reportTotals(contenders []*contender) {
	results := newTable("loop", "finished", "paid twice", "of those, cut by the provider", "refused", "wasted in all",
		"requests to Temporal", "history", "median agent", "last agent")
	var wasted []int
	for _, c := range contenders {
		w := c.providers.waste()
		wasted = append(wasted, w.total())
		middle, last := "–", "–"
		finished := slices.DeleteFunc(slices.Clone(c.finished[:]), func(took time.Duration) bool { return took == 0 })
		if len(finished) > 0 {
			middle, last = fmt.Sprintf("%.0f s", median(finished).Seconds()), fmt.Sprintf("%.0f s", slices.Max(finished).Seconds())
		}
		results.row(c.name, fmt.Sprint(len(finished), " of ", dayAgents), w.paidTwice, w.cut, w.refused, w.total(),
			c.temporalRequests.Load(), megabytes(int(c.historyBytes.Load())), middle, last)
	}
	fmt.Printf("\nllmretry wasted %.2f of what the better peer did (goal: under 0.5).\n", float64(wasted[0])/float64(slices.Min(wasted[1:])))
}
