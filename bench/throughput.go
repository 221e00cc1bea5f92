package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/client"
	"golang.org/x/sync/errgroup"

	"github.com/llmretry/llmretry/llmtest"
)

var (
	throughputRounds = flag.Int("rounds", 7, "throughput: the rounds that each side runs")
	throughputCalls  = flag.Int("round-calls", 200, "throughput: the calls in a round")
)

const throughputCallers = 16

// side is an approach with a running worker.
type side struct {
	approach
	queue string
}

// benchThroughput compares llmretry with a bare activity, with a provider that
// answers at once. The starter and the workers share this process and a client,
// as eager start needs.
func benchThroughput(ctx context.Context, env *testEnv) error {
	if *throughputRounds < 1 || *throughputCalls < 1 {
		return errors.New("-rounds and -round-calls must be at least 1")
	}
	provider := llmtest.NewProviderFunc(func(llmtest.Request) llmtest.Step { return llmtest.Answer("ok") })
	defer provider.Close()
	sides := [2]side{{defaultPolicy, env.unique("bare")}, {ours, env.unique("ours")}}
	for _, s := range sides {
		w, err := s.startWorker(env.client, s.queue, provider.URL)
		if err != nil {
			return err
		}
		defer w.Stop()
	}

	fmt.Printf("\nMedians of %d interleaved rounds of %d calls, %d at a time.\n", *throughputRounds, *throughputCalls, throughputCallers)
	results := newTable("eager start, on both sides", "bare activity", "llmretry", "ratio", "lowest and highest ratio")
	for _, eager := range []bool{false, true} {
		rates, err := env.interleave(ctx, sides, eager)
		if err != nil {
			return err
		}
		var ratios []float64
		for round, bare := range rates[0] {
			ratios = append(ratios, rates[1][round]/bare)
		}
		results.row(eager, fmt.Sprintf("%.0f/s", median(rates[0])), fmt.Sprintf("%.0f/s", median(rates[1])),
			fmt.Sprintf("%.2f", median(ratios)), fmt.Sprintf("%.2f, %.2f", slices.Min(ratios), slices.Max(ratios)))
	}
	return nil
}

// interleave returns each side's calls a second, by round. The sides take turns
// to go first, and a first round to warm up is not counted.
func (env *testEnv) interleave(ctx context.Context, sides [2]side, eager bool) (rates [2][]float64, err error) {
	for round := range *throughputRounds + 1 {
		for _, i := range []int{round % 2, 1 - round%2} {
			rate, err := env.round(ctx, sides[i], eager)
			if err != nil {
				return rates, err
			}
			if round > 0 {
				rates[i] = append(rates[i], rate)
			}
		}
	}
	return rates, nil
}

func (env *testEnv) round(ctx context.Context, s side, eager bool) (perSecond float64, err error) {
	callers, ctx := errgroup.WithContext(ctx)
	callers.SetLimit(throughputCallers)
	start := time.Now()
	for range *throughputCalls {
		callers.Go(func() error {
			_, err := env.call(ctx, s.approach, client.StartWorkflowOptions{TaskQueue: s.queue, EnableEagerStart: eager}, 100)
			return err
		})
	}
	err = callers.Wait()
	return float64(*throughputCalls) / time.Since(start).Seconds(), err
}
