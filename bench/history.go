package main

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/llmretry/llmretry/llmtest"
)

// benchHistory measures the history that one call stores, for different failures before its answer.
func benchHistory(ctx context.Context, env *testEnv) error {
	for _, tokens := range []int{500, 5_000, 50_000} {
		if err := historyTable(ctx, env, tokens); err != nil {
			return err
		}
	}
	return nil
}

func historyTable(ctx context.Context, env *testEnv, tokens int) error {
	throttle := llmtest.Fail(http.StatusTooManyRequests, "Rate limit reached.").RetryAfter(time.Second)
	faults := []struct {
		name  string
		steps []llmtest.Step
	}{
		{"no fault", nil},
		{"one 429", []llmtest.Step{throttle}},
		{"four 429s", slices.Repeat([]llmtest.Step{throttle}, 4)},
		{"four 503s", slices.Repeat([]llmtest.Step{overloaded}, 4)},
	}

	group, ctx := errgroup.WithContext(ctx) // the calls are mostly asleep
	rows := make([][]any, len(approaches))
	for i, c := range approaches {
		rows[i] = append([]any{c.name}, make([]any, len(faults))...)
		for j, fault := range faults {
			group.Go(func() error {
				provider := llmtest.NewProvider(slices.Concat(fault.steps, []llmtest.Step{llmtest.Answer("ok")})...)
				id, err := env.callSequentially(ctx, c, provider, 1, tokens)
				if err != nil {
					return err
				}
				runs, err := env.runs(ctx, id)
				if err != nil {
					return err
				}
				size := 0
				for _, event := range runs[0].GetEvents() {
					size += event.Size()
				}
				rows[i][j+1] = fmt.Sprintf("%d B, %d events", size, len(runs[0].GetEvents()))
				return nil
			})
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}

	fmt.Printf("\nA prompt of %d bytes.\n", tokens*len("word"))
	columns := []string{"client"}
	for _, fault := range faults {
		columns = append(columns, fault.name)
	}
	results := newTable(columns...)
	for _, row := range rows {
		results.row(row...)
	}
	return nil
}
