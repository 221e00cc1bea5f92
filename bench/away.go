package main

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/llmretry/llmretry/llmtest"
)

// benchAway cuts the workers' link to Temporal once every request is in flight.
func benchAway(ctx context.Context, env *testEnv) error {
	const calls, limit = 50, 150 * time.Second
	cases := []struct {
		away, answer time.Duration
		workers      int
	}{{0, time.Minute, 1}, {8 * time.Second, 5 * time.Second, 1}, {30 * time.Second, 5 * time.Second, 1}, {30 * time.Second, 5 * time.Second, 8}, {90 * time.Second, 5 * time.Second, 1}}
	fmt.Printf("\n%d calls. A run stops after %s.\n", calls, limit)
	results := newTable("link cut for", "an answer takes", "workers", "client", "finished", "bought twice", "heartbeats a call")
	var rows [][]any
	group, ctx := errgroup.WithContext(ctx)
	for _, c := range cases {
		for _, with := range []approach{ours, statusRule} {
			row := []any{c.away, c.answer, c.workers, with.name, nil, nil, nil}
			rows = append(rows, row)
			group.Go(func() error {
				var heartbeats atomic.Int64
				link, err := newLink(env.addr)
				if err != nil {
					return err
				}
				defer link.listener.Close()
				workers := &testEnv{}
				if workers.client, err = dial(link.listener.Addr().String(), counting("RecordActivityTaskHeartbeat", &heartbeats)); err != nil {
					return err
				}
				defer workers.client.Close()
				provider := llmtest.NewProviderFunc(func(r llmtest.Request) llmtest.Step {
					if r.Number == calls && c.away > 0 {
						link.cutFor(c.away)
					}
					return llmtest.Step{Text: "ok", Delay: c.answer}
				})
				queue, t := env.unique("away"), trial{approach: with}
				stop, err := workers.startWorkers(with, c.workers, queue, provider)
				if err != nil {
					return err
				}
				defer stop()
				err = t.runCalls(ctx, env, queue, slices.Repeat([]int{10}, calls), limit)
				row[4], row[5], row[6] = len(t.finished), len(provider.Requests())-calls, fmt.Sprintf("%.1f", float64(heartbeats.Load())/calls)
				return err
			})
			time.Sleep(2 * time.Second) // so that each trial has the cores for its start
		}
	}
	err := group.Wait()
	for _, row := range rows {
		results.row(row...)
	}
	return err
}
