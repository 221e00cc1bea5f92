package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"golang.org/x/sync/errgroup"

	"github.com/llmretry/llmretry/llmtest"
)

const pageBytes = 4 << 10

// benchAgent compares llmretry's agent loop with a plain one.
func benchAgent(ctx context.Context, env *testEnv) error {
	fmt.Printf("\nEach turn adds a tool result of %d random characters. The provider checks every transcript.\n", pageBytes)
	for _, measure := range []func(context.Context) error{env.agentHistory, env.agentRecovery, env.agentMemory} {
		if err := measure(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (env *testEnv) agentHistory(ctx context.Context) error {
	results := newTable("loop", "turns", "runs", "history, all runs", "history ÷ text", "history a turn", "time a turn")
	var perTurn []float64
	for _, row := range []struct {
		loop  approach
		turns int
	}{{plainLoop, 100}, {ourLoop, 100}, {ourLoop, 1000}, {ourLoop, 600}} {
		runs, took, err := env.timeConversation(ctx, row.loop, row.turns)
		if err != nil {
			return err
		}
		size := totalSize(runs)
		perTurn = append(perTurn, float64(size)/float64(row.turns))
		results.row(row.loop.name, row.turns, len(runs), megabytes(size), fmt.Sprintf("%.2f", float64(size)/float64(row.turns*pageBytes)),
			fmt.Sprint(size/row.turns, " B"), millis(took/time.Duration(row.turns)))
	}
	fmt.Printf("\nAt 100 turns, %.1f times less history (goal: 15 or more). A turn at 1,000 has %.2f times that at 100 (goal: 2 or less).\n",
		perTurn[0]/perTurn[1], perTurn[2]/perTurn[1])
	return nil
}

func (env *testEnv) timeConversation(ctx context.Context, loop approach, turns int) ([]*historypb.History, time.Duration, error) {
	provider, queue := newCheckingProvider(turns, pageBytes, nil), env.unique("queue")
	defer provider.Close()
	kill, err := env.spawnWorker(ctx, loop, queue, provider.URL)
	if err != nil {
		return nil, 0, err
	}
	defer kill()
	start := time.Now()
	id, err := env.runConversation(ctx, loop, queue)
	if err != nil {
		return nil, 0, err
	}
	took := time.Since(start)
	runs, err := env.runs(ctx, id)
	return runs, took, err
}

// agentRecovery kills the worker that runs the conversation while a request is in flight.
func (env *testEnv) agentRecovery(ctx context.Context) error {
	const turns, killTurn = 2000, 1200
	var (
		kills    sync.Map // by the worker's name in its provider URL
		killOnce sync.Once
		killed   time.Time
		recovery atomic.Int64
	)
	provider := newCheckingProvider(turns, pageBytes, func(turn int, request llmtest.Request) {
		if turn != killTurn {
			return
		}
		killOnce.Do(func() {
			_, name, _ := strings.Cut(request.URI, "?")
			kill, _ := kills.Load(name)
			kill.(func())()
			killed = time.Now()
		})
		recovery.Store(int64(time.Since(killed)))
	})
	defer provider.Close()
	queue := env.unique("queue")
	for _, name := range []string{"worker=1", "worker=2"} {
		kill, err := env.spawnWorker(ctx, ourLoop, queue, provider.URL+"?"+name)
		if err != nil {
			return err
		}
		kill = sync.OnceFunc(kill)
		defer kill()
		kills.Store(name, kill)
	}

	start := time.Now()
	id, err := env.runConversation(ctx, ourLoop, queue)
	if err != nil {
		return err
	}
	took := time.Since(start)
	runs, err := env.runs(ctx, id)
	if err != nil {
		return err
	}
	newTable("two workers", "transcripts checked", "runs", "history, all runs", "time", "of that, from the kill to the next request").
		row(fmt.Sprintf("%d turns, one killed in turn %d", turns, killTurn), provider.checked.Load(), len(runs),
			megabytes(totalSize(runs)), took.Round(100*time.Millisecond), time.Duration(recovery.Load()).Round(100*time.Millisecond))
	return nil
}

// agentMemory measures with transcripts that fit the plugin's 64 MiB cache, and with ones that do not.
func (env *testEnv) agentMemory(ctx context.Context) error {
	const conversations, turns = 200, 8
	fmt.Printf("\nOne worker's heap, with %d conversations of %d turns at once.\n", conversations, turns)
	results := newTable("loop", "tool result", "all tool results", "live before", "live in the last turn", "live after", "most mapped")
	for _, pageBytes := range []int{pageBytes, 16 * pageBytes} {
		for _, loop := range []approach{plainLoop, ourLoop} {
			before, during, after, err := env.measureHeap(ctx, loop, conversations, turns, pageBytes)
			if err != nil {
				return err
			}
			results.row(loop.name, fmt.Sprint(pageBytes>>10, " KiB"), megabytes(conversations*(turns-1)*pageBytes),
				megabytes(before.Live), megabytes(during.Live), megabytes(after.Live), megabytes(after.Mapped))
		}
	}
	return nil
}

// measureHeap runs conversations at once, and keeps the last request of each in flight while it measures.
func (env *testEnv) measureHeap(ctx context.Context, loop approach, conversations, turns, pageBytes int) (before, during, after memory, err error) {
	group, running := errgroup.WithContext(ctx)
	full, measured := make(chan struct{}), make(chan struct{})
	var arrived atomic.Int64
	provider := newCheckingProvider(turns, pageBytes, func(turn int, _ llmtest.Request) {
		if turn < turns {
			return
		}
		if arrived.Add(1) == int64(conversations) {
			close(full)
		}
		<-measured
	})
	defer provider.Close()
	queue := env.unique("queue")
	kill, err := env.spawnWorker(ctx, loop, queue, provider.URL)
	if err != nil {
		return before, during, after, err
	}
	defer kill()
	if before, err = env.memoryOf(ctx, queue); err != nil {
		return before, during, after, err
	}

	for range conversations {
		group.Go(func() error {
			_, err := env.runConversation(running, loop, queue)
			return err
		})
	}
	select {
	case <-full:
		during, err = env.memoryOf(ctx, queue)
	case <-running.Done():
	}
	close(measured)
	if err = errors.Join(err, group.Wait()); err == nil {
		after, err = env.memoryOf(ctx, queue)
	}
	return before, during, after, err
}

// runs returns the histories of a workflow's runs, newest first.
func (env *testEnv) runs(ctx context.Context, id string) ([]*historypb.History, error) {
	var runs []*historypb.History
	for runID, more := "", true; more; more = runID != "" {
		run := &historypb.History{}
		for events := env.client.GetWorkflowHistory(ctx, id, runID, false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
			event, err := events.Next()
			if err != nil {
				return nil, err
			}
			run.Events = append(run.Events, event)
		}
		runs = append(runs, run)
		runID = run.GetEvents()[0].GetWorkflowExecutionStartedEventAttributes().GetContinuedExecutionRunId()
	}
	return runs, nil
}

func totalSize(runs []*historypb.History) (bytes int) {
	for _, run := range runs {
		bytes += run.Size()
	}
	return bytes
}

func megabytes[N int | uint64](bytes N) string { return fmt.Sprintf("%.2f MB", float64(bytes)/1e6) }

func millis(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1e3) }
