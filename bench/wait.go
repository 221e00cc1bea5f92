package main

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/llmretry/llmretry/llmtest"
)

// benchWait times, at the provider, the gap between a refusal and the retry.
func benchWait(ctx context.Context, env *testEnv) error {
	const calls, refusals = 4, 3
	refusal := llmtest.Fail(http.StatusTooManyRequests, "Rate limit reached.").RetryAfter(150 * time.Millisecond)
	script := slices.Repeat(append(slices.Repeat([]llmtest.Step{refusal}, refusals), llmtest.Answer("ok")), calls)

	fmt.Printf("\n%d calls one after another, each refused %d times.\n", calls, refusals)
	results := newTable("client", "shortest", "median", "longest")
	for _, c := range []approach{ours, statusRule, officialSDK} { // the default policy reads no header
		provider := llmtest.NewProvider(script...)
		_, err := env.callSequentially(ctx, c, provider, calls, 10)
		if err != nil {
			return err
		}
		var gaps []time.Duration
		for call := range slices.Chunk(provider.Requests(), refusals+1) {
			for i := 1; i < len(call); i++ {
				gaps = append(gaps, call[i].Time.Sub(call[i-1].Time).Round(time.Millisecond))
			}
		}
		results.row(c.name, slices.Min(gaps), median(gaps), slices.Max(gaps))
	}
	return nil
}

// callSequentially makes calls one after another on a new worker, and then closes the
// provider. It returns the last call's workflow ID.
func (env *testEnv) callSequentially(ctx context.Context, c approach, provider *llmtest.Provider, calls, tokens int) (id string, err error) {
	defer provider.Close()
	queue := env.unique("queue")
	w, err := c.startWorker(env.client, queue, provider.URL)
	if err != nil {
		return "", err
	}
	defer w.Stop()
	for range calls {
		if id, err = env.call(ctx, c, client.StartWorkflowOptions{TaskQueue: queue}, tokens); err != nil {
			return "", fmt.Errorf("%s: %w", c.name, err)
		}
	}
	return id, nil
}
