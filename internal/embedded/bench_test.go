package embedded

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/sashabaranov/go-openai"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"golang.org/x/sync/errgroup"

	"github.com/llmretry/llmretry"
	"github.com/llmretry/llmretry/activities"
	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/starter"
	"github.com/llmretry/llmretry/worker"
)

// BenchmarkStart times a start, and reports the first workflow and the stop apart.
func BenchmarkStart(b *testing.B) {
	reused := filepath.Join(b.TempDir(), "db")
	for name, file := range map[string]func() string{
		"memory":   func() string { return "" },
		"new file": func() string { return filepath.Join(b.TempDir(), "db") },
		"restart":  func() string { return reused },
	} {
		b.Run(name, func(b *testing.B) {
			var firstWorkflow, stop time.Duration
			for b.Loop() {
				server := start(b, Options{File: file()})
				b.StopTimer()
				began := time.Now()
				c := connect(b, server.clientOptions())
				w := startWorker(b, c)
				require.NoError(b, startSleep(b, c, "", 0).Get(b.Context(), nil))
				firstWorkflow += time.Since(began)
				w.Stop()
				began = time.Now()
				require.NoError(b, server.Close())
				stop += time.Since(began)
				b.StartTimer()
			}
			reportMean(b, firstWorkflow, "ms/first-workflow")
			reportMean(b, stop, "ms/close")
		})
	}
}

// BenchmarkJoin times what a command waits for when it has to start the server.
func BenchmarkJoin(b *testing.B) {
	dir := b.TempDir()
	require.NoError(b, join(b, dir, Options{}).Close())
	for b.Loop() {
		shared := join(b, dir, Options{})
		connect(b, shared.ClientOptions())
		b.StopTimer()
		require.NoError(b, shared.Close())
		b.StartTimer()
	}
}

// BenchmarkHealthyCalls times calls that succeed at once, 16 at a time, on a
// data directory's server.
func BenchmarkHealthyCalls(b *testing.B) {
	provider := llmtest.NewProvider()
	b.Cleanup(provider.Close)
	w, err := worker.Start(b.Context(), worker.Options{
		Plugin:   llmretry.Options{Providers: []activities.Provider{provider.Named("scripted")}},
		Temporal: join(b, b.TempDir(), Options{}).ClientOptions(),
		Logger:   Options{}.logger(),
	})
	require.NoError(b, err)
	b.Cleanup(w.Stop)
	calls := starter.New(w.Client(), starter.Options{EagerStart: true})
	request := openai.ChatCompletionRequest{Model: "m", Messages: []openai.ChatCompletionMessage{{Role: "user", Content: "hello"}}}

	var group errgroup.Group
	group.SetLimit(16)
	b.ResetTimer()
	for range b.N {
		group.Go(func() error {
			_, err := calls.Chat(b.Context(), request, starter.CallOptions{Provider: "scripted"})
			return err
		})
	}
	require.NoError(b, group.Wait())
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "calls/s")
}

// BenchmarkTakeover times from a kill of the owner to a finished workflow, on a
// client and a worker that were connected before.
func BenchmarkTakeover(b *testing.B) {
	for b.Loop() {
		b.StopTimer()
		dir := b.TempDir()
		owner := spawn(b, dir)
		owner.joined(b)
		shared := join(b, dir, Options{})
		c := connect(b, shared.ClientOptions())
		w := startWorker(b, c)
		require.NoError(b, startSleep(b, c, "before", 0).Get(b.Context(), nil))

		b.StartTimer()
		owner.kill()
		require.NoError(b, startSleep(b, c, "after", 0).Get(b.Context(), nil))
		b.StopTimer()

		w.Stop()
		require.NoError(b, shared.Close())
		b.StartTimer()
	}
}

// BenchmarkShortTimer reports how late a 100 ms timer wakes its workflow.
func BenchmarkShortTimer(b *testing.B) {
	const wait = 100 * time.Millisecond
	for name, stock := range map[string]bool{"default": false, "stock": true} {
		b.Run(name, func(b *testing.B) {
			c := connect(b, start(b, Options{File: filepath.Join(b.TempDir(), "db"), StockTimers: stock}).clientOptions())
			startWorker(b, c)
			var late time.Duration
			for b.Loop() {
				var slept time.Duration
				require.NoError(b, startSleep(b, c, "", wait).Get(b.Context(), &slept))
				late += slept - wait
			}
			reportMean(b, late, "ms-late")
		})
	}
}

// BenchmarkListAndDescribe times listing and describing 5,000 open workflows.
func BenchmarkListAndDescribe(b *testing.B) {
	const open, query = 5000, "ExecutionStatus = 'Running'"
	ctx := b.Context()
	c := connect(b, join(b, b.TempDir(), Options{}).ClientOptions())
	var group errgroup.Group
	group.SetLimit(16)
	for i := range open {
		group.Go(func() error {
			_, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{ID: fmt.Sprint(i), TaskQueue: testQueue}, sleepWorkflow, time.Hour)
			return err
		})
	}
	require.NoError(b, group.Wait())
	eventually(b, "all are listed", func() bool {
		count, err := c.CountWorkflow(ctx, &workflowservice.CountWorkflowExecutionsRequest{Query: query})
		return err == nil && count.GetCount() == open
	})

	for b.Loop() {
		seen := 0
		for request := (&workflowservice.ListWorkflowExecutionsRequest{Query: query}); seen < open; {
			page, err := c.ListWorkflow(ctx, request)
			require.NoError(b, err)
			require.NotEmpty(b, page.GetExecutions())
			for _, info := range page.GetExecutions() {
				seen++
				group.Go(func() error {
					_, err := c.DescribeWorkflowExecution(ctx, info.GetExecution().GetWorkflowId(), "")
					return err
				})
			}
			request.NextPageToken = page.GetNextPageToken()
		}
		require.NoError(b, group.Wait())
	}
}

func reportMean(b *testing.B, total time.Duration, unit string) {
	b.ReportMetric(total.Seconds()*1000/float64(b.N), unit)
}
