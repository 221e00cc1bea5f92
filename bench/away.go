package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/workflow"
	"golang.org/x/sync/errgroup"

	"github.com/llmretry/llmretry/llmtest"
)

const awayCalls, awayCap = 50, 4 * time.Minute

// heartbeating is the status rule with llmretry's heartbeat timeout. Without one, a
// result that never reached Temporal would be missed only after ten minutes.
var heartbeating = baselineWith("status rule with heartbeats",
	workflow.ActivityOptions{StartToCloseTimeout: 10 * time.Minute, HeartbeatTimeout: heartbeatTimeout},
	func(providerURL string) chatActivity {
		chat := statusRuleActivity(providerURL)
		return func(ctx context.Context, body json.RawMessage) (any, error) {
			defer keepAlive(ctx)()
			return chat(ctx, body)
		}
	})

// absence is how long the workers' link to Temporal is cut, and how long after the cut the answers arrive.
type absence struct {
	away, answer time.Duration
	workers      int
}

// benchAway cuts the workers' link to Temporal once every request is in flight.
func benchAway(ctx context.Context, env *testEnv) error {
	fmt.Printf("\n%d calls. A run stops after %s.\n", awayCalls, awayCap)
	results := newTable("link cut for", "an answer takes", "workers", "client", "finished", "bought twice", "heartbeats a call")
	var rows []*[]any
	group, ctx := errgroup.WithContext(ctx)
	for _, a := range []absence{
		{0, time.Minute, 1},
		{8 * time.Second, 5 * time.Second, 1},
		{30 * time.Second, 5 * time.Second, 1},
		{30 * time.Second, 5 * time.Second, 8},
		{90 * time.Second, 5 * time.Second, 1},
		{90 * time.Second, 5 * time.Second, 8},
	} {
		for _, with := range []approach{ours, heartbeating} {
			row, inFlight := new([]any), make(chan struct{})
			rows = append(rows, row)
			group.Go(func() (err error) {
				started := sync.OnceFunc(func() { close(inFlight) })
				defer started()
				*row, err = a.try(ctx, env, with, started)
				return err
			})
			<-inFlight // so that each trial has the cores for its start
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for _, row := range rows {
		results.row(*row...)
	}
	return nil
}

// try returns a row of the table. It calls started once every request is in flight.
func (a absence) try(ctx context.Context, env *testEnv, with approach, started func()) ([]any, error) {
	link, err := newLink(env.addr)
	if err != nil {
		return nil, err
	}
	defer link.listener.Close()
	var heartbeats atomic.Int64
	workers := &testEnv{}
	if workers.client, err = dial(link.listener.Addr().String(), counting("RecordActivityTaskHeartbeat", &heartbeats)); err != nil {
		return nil, err
	}
	defer workers.client.Close()
	cut, afterCut := context.WithCancel(ctx)
	if a.away == 0 {
		afterCut()
	}
	provider := llmtest.NewProviderFunc(func(r llmtest.Request) llmtest.Step {
		if r.Number == awayCalls {
			if a.away > 0 {
				link.cutFor(a.away)
			}
			afterCut()
			started()
		}
		<-cut.Done() // on a busy machine, the first calls would otherwise end before the last began
		return llmtest.Step{Text: "ok", Delay: a.answer}
	})
	queue, t := env.unique("away"), trial{approach: with}
	stop, err := workers.startWorkers(with, a.workers, queue, provider)
	if err == nil {
		defer stop()
		err = t.runCalls(ctx, env, queue, slices.Repeat([]int{10}, awayCalls), awayCap)
	}
	afterCut()
	return []any{a.away, a.answer, a.workers, with.name, len(t.finished), len(provider.Requests()) - awayCalls,
		fmt.Sprintf("%.1f", float64(heartbeats.Load())/awayCalls)}, err
}
