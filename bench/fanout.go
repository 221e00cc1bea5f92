package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"runtime"
	"runtime/metrics"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/workflows"
)

var fanOutNames = flag.String("fanouts", "", "fanout: some of free,restart,restart-coroutines,slow,large (default all)")

// fanOut is the input of the workflows below.
type fanOut struct{ Calls, Bytes int }

func (f fanOut) requests() []json.RawMessage {
	requests := make([]json.RawMessage, f.Calls)
	for i := range requests {
		requests[i] = fmt.Appendf(nil, `{"model":"bench","messages":[{"role":"user","content":"%d %s"}]}`, i, strings.Repeat("word ", f.Bytes/5))
	}
	return requests
}

func ourEach(ctx workflow.Context, f fanOut) error {
	_, errs := workflows.ChatEach(ctx, f.requests())
	return errors.Join(errs...)
}

func ourCoroutines(ctx workflow.Context, f fanOut) (err error) {
	running := workflow.NewWaitGroup(ctx)
	for _, request := range f.requests() {
		running.Go(ctx, func(ctx workflow.Context) {
			_, failure := workflows.Chat(ctx, request)
			err = errors.Join(err, failure)
		})
	}
	running.Wait(ctx)
	return err
}

// plainFanOut keeps 1,000 activities pending, which is half of what Temporal allows.
func plainFanOut(ctx workflow.Context, f fanOut) (err error) {
	ctx = workflow.WithStartToCloseTimeout(ctx, time.Minute)
	var futures []workflow.Future
	for i, request := range f.requests() {
		if i >= 1000 {
			_ = futures[i-1000].Get(ctx, nil) // its error is read below
		}
		futures = append(futures, workflow.ExecuteActivity(ctx, "Chat", request))
	}
	for _, future := range futures {
		err = errors.Join(err, future.Get(ctx, nil))
	}
	return err
}

// fanOutStyle is one way to write the workflow.
type fanOutStyle struct {
	approach
	fn func(workflow.Context, fanOut) error
}

func styleOf(name string, of approach, fn func(workflow.Context, fanOut) error) fanOutStyle {
	return fanOutStyle{approach{name: name, newWorker: func(c client.Client, queue, providerURL string) (worker.Worker, error) {
		w, err := of.newWorker(c, queue, providerURL)
		if err == nil {
			w.RegisterWorkflow(fn)
		}
		return w, err
	}}, fn}
}

// fanOutCase is a fan-out against a provider that admits perMinute requests, or any number.
type fanOutCase struct {
	name string
	fanOut
	styles    []fanOutStyle
	perMinute int
	// restartAt is the number of answers after which the worker is replaced, and limit ends the run early.
	restartAt int64
	limit     time.Duration
}

func benchFanOut(ctx context.Context, env *testEnv) error {
	each, coroutines := styleOf("ChatEach", ours, ourEach), styleOf("coroutines", ours, ourCoroutines)
	plain := styleOf("plain activities, status rule", statusRule, plainFanOut)
	cases, err := choose([]fanOutCase{
		{"free", fanOut{1000, 100}, []fanOutStyle{each, coroutines, plain}, 0, 0, 5 * time.Minute},
		{"restart", fanOut{5000, 100}, []fanOutStyle{each}, 3000, 4000, 5 * time.Minute},
		{"restart-coroutines", fanOut{1000, 100}, []fanOutStyle{coroutines}, 1200, 800, 5 * time.Minute},
		{"slow", fanOut{2000, 100}, []fanOutStyle{each, coroutines}, 20, 0, 3 * time.Minute},
		{"large", fanOut{1000, 100 << 10}, []fanOutStyle{each, coroutines}, 1200, 0, 5 * time.Minute},
	}, strings.FieldsFunc(*fanOutNames, func(r rune) bool { return r == ',' }), func(c fanOutCase) string { return c.name })
	if err != nil {
		return err
	}
	fmt.Println("\nThe heap is the most that was live in this process, which has the server too.")
	results := newTable("calls", "prompt", "limit a minute", "written with", "answered", "refused", "time", "events", "replay", "queries", "heap")
	for _, c := range cases {
		for _, style := range c.styles {
			if err := c.run(ctx, env, style, results); err != nil {
				return fmt.Errorf("%s with %s: %w", c.name, style.name, err)
			}
		}
	}
	return nil
}

func (c fanOutCase) run(ctx context.Context, env *testEnv, style fanOutStyle, results table) error {
	var answered, refused, queries atomic.Int64
	var mu sync.Mutex
	bucket, restart := limiter{load: load{rate: float64(c.perMinute) / 60}}, make(chan struct{})
	provider := llmtest.NewProviderFunc(func(llmtest.Request) llmtest.Step {
		mu.Lock()
		defer mu.Unlock()
		if c.perMinute > 0 && !bucket.takeTokens(time.Now(), 1) {
			refused.Add(1)
			return tooMany.RetryAfter(time.Second)
		}
		if answered.Add(1) == c.restartAt {
			close(restart)
		}
		return llmtest.Step{Text: "ok", Delay: answerTime}
	})
	defer provider.Close()
	counted, err := dial(env.addr, counting("QueryWorkflow", &queries))
	if err != nil {
		return err
	}
	defer counted.Close()
	id, start, peakHeap := env.unique("fan-out"), time.Now(), watchHeap()
	w, err := style.startWorker(counted, id, provider.URL)
	if err != nil {
		return err
	}
	defer func() { w.Stop() }()
	run, err := env.client.ExecuteWorkflow(ctx, client.StartWorkflowOptions{ID: id, TaskQueue: id}, style.fn, c.fanOut)
	if err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- run.Get(ctx, nil) }()
	for timeout, running := time.After(c.limit), true; running && err == nil; {
		select {
		case <-restart:
			w.Stop()
			worker.PurgeStickyWorkflowCache()
			restart = nil
			w, err = style.startWorker(counted, id, provider.URL)
		case <-timeout:
			running, err = false, env.client.TerminateWorkflow(ctx, id, "", "time is up")
		case err = <-ended:
			running = false
		}
	}
	took, heap := time.Since(start), peakHeap()
	if err != nil {
		return err
	}
	events, replay, err := env.timeReplay(ctx, id, style.fn)
	results.row(c.Calls, fmt.Sprint(c.Bytes, " B"), c.perMinute, style.name, answered.Load(), refused.Load(),
		fmt.Sprintf("%.1f s", took.Seconds()), events, fmt.Sprintf("%.1f s", replay.Seconds()), queries.Load(), megabytes(heap))
	return err
}

func (env *testEnv) timeReplay(ctx context.Context, id string, fn any) (events int, took time.Duration, err error) {
	runs, err := env.runs(ctx, id)
	if err != nil {
		return 0, 0, err
	}
	replayer, err := llmtest.NewReplayer(worker.WorkflowReplayerOptions{})
	if err != nil {
		return 0, 0, err
	}
	replayer.RegisterWorkflow(fn)
	start := time.Now()
	err = replayer.Replay(runs[0])
	return len(runs[0].GetEvents()), time.Since(start), err
}

// watchHeap returns a function that ends the watch, and gives the most that the live heap has grown.
func watchHeap() (peak func() int) {
	live := func() int {
		sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(sample)
		return int(sample[0].Value.Uint64())
	}
	runtime.GC()
	most, before := make(chan int), live()
	go func() {
		for grown := 0; ; grown = max(grown, live()-before) {
			select {
			case most <- grown:
				return
			case <-time.After(100 * time.Millisecond):
			}
		}
	}()
	return func() int { return <-most }
}
