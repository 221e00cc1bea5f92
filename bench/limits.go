package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"go.temporal.io/sdk/client"
	"golang.org/x/sync/errgroup"

	"github.com/llmretry/llmretry/llmtest"
)

var (
	limitCalls    = flag.Int("calls", 400, "limits: the calls started at once")
	limitRate     = flag.Int("rate", 20, "limits: the calls a second that the provider admits, and its burst")
	limitCap      = flag.Duration("cap", 40*time.Second, "limits: when to stop a run that has not finished")
	limitVariants = flag.String("variants", "", "limits: some of hints,silent,charged,workers,tokens,concurrency (default all)")
	limitOthers   = flag.Bool("peers", true, "limits: run the other clients too")
	limitChart    = flag.String("chart", "", "limits: write the first variant's chart to this SVG `file`")
)

// trial is one approach's run against a limit. Times count from the start of the first call.
type trial struct {
	approach
	started  time.Duration // when the last call had been started
	finished []time.Duration
	refused  []time.Duration
	failed   int
	// onStarted, if set, is called when the last call has been started.
	onStarted func(took time.Duration)
}

// benchLimits gives each trial its own provider and worker processes. It starts new servers,
// so that the calls left by a trial that timed out do not affect the next.
func benchLimits(ctx context.Context, _ *testEnv) error {
	if *limitCalls < 1 || *limitRate < 2 {
		return errors.New("-calls must be at least 1, and -rate at least 2")
	}
	names := strings.FieldsFunc(*limitVariants, func(r rune) bool { return r == ',' })
	chosen, err := choose(variants, names, func(v variant) string { return v.name })
	if err != nil {
		return err
	}
	fmt.Printf("\n%d calls at once; the provider admits %d a second. A run stops after %s.\n", *limitCalls, *limitRate, *limitCap)
	fmt.Println("If starting the calls takes much of the run, the machine is too busy to exceed the limit.")
	results := newTable("variant", "client", "started in", "finished", "failed", "time", "× ideal", "refused", "the status rule's refusals ÷ these")
	for i, v := range chosen {
		l := load{variant: v, calls: *limitCalls, rate: float64(*limitRate)}
		trials, err := l.runTrials(ctx)
		if err != nil {
			return err
		}
		l.report(results, trials)
		if i == 0 && *limitChart != "" {
			if err := os.WriteFile(*limitChart, chart(l, slices.Delete(trials, 1, 2)), 0o644); err != nil {
				return err
			}
		}
	}
	return nil
}

// runTrials runs the approaches one after another, so that they do not compete for CPU. The
// exception is the default policy, which sleeps for most of its trial. The official client,
// which retries without the server, runs during the later part of it.
func (l load) runTrials(ctx context.Context) ([]trial, error) {
	trials := []trial{{approach: ours}, {approach: wrappedSDK}}
	if *limitOthers {
		trials = append(trials, trial{approach: defaultPolicy}, trial{approach: officialSDK}, trial{approach: statusRule})
	}
	if err := errors.Join(withEnv(ctx, l.runner(&trials[0])), withEnv(ctx, l.runner(&trials[1]))); err != nil || !*limitOthers {
		return trials, err
	}
	err := withEnv(ctx, func(ctx context.Context, env *testEnv) error {
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error { return l.runner(&trials[2])(ctx, env) })
		select {
		case <-time.After(l.ideal() / 2):
		case <-ctx.Done():
		}
		group.Go(func() error { return l.runner(&trials[3])(ctx, env) })
		return group.Wait()
	})
	if err != nil {
		return nil, err
	}
	return trials, withEnv(ctx, l.runner(&trials[4]))
}

// runner returns a function that runs a trial and records it in result.
func (l load) runner(result *trial) func(context.Context, *testEnv) error {
	return func(ctx context.Context, env *testEnv) error {
		limit := &limiter{load: l}
		provider := llmtest.NewProviderFunc(limit.step)
		defer provider.Close()
		queue := env.unique("limits")
		for range l.workers {
			kill, err := env.spawnWorker(ctx, result.approach, queue, provider.URL)
			if err != nil {
				return err
			}
			defer kill()
		}
		start := time.Now()
		err := result.runCalls(ctx, env, queue, l.prompts(), *limitCap)
		result.refused = limit.refusedSince(start)
		return err
	}
}

// runCalls starts every call as fast as the server accepts them, and waits for the results
// for up to limit.
func (t *trial) runCalls(ctx context.Context, env *testEnv, queue string, prompts []int, limit time.Duration) error {
	capped, cancel := context.WithCancel(ctx)
	defer cancel()
	defer time.AfterFunc(limit, cancel).Stop()
	var (
		start    = time.Now()
		starters errgroup.Group
		waiters  sync.WaitGroup
		mu       sync.Mutex
	)
	starters.SetLimit(16)
	for _, tokens := range prompts {
		starters.Go(func() error {
			run, err := env.start(ctx, t.approach, client.StartWorkflowOptions{TaskQueue: queue}, tokens)
			if err != nil {
				return err
			}
			waiters.Go(func() {
				err := run.Get(capped, nil)
				mu.Lock()
				defer mu.Unlock()
				if err == nil {
					t.finished = append(t.finished, time.Since(start))
				} else if capped.Err() == nil {
					t.failed++
				}
			})
			return nil
		})
	}
	err := starters.Wait()
	t.started = time.Since(start)
	if t.onStarted != nil {
		t.onStarted(t.started)
	}
	waiters.Wait()
	return errors.Join(err, ctx.Err())
}

func (l load) report(results table, trials []trial) {
	rule := slices.IndexFunc(trials, func(r trial) bool { return r.name == statusRule.name })
	for _, r := range trials {
		took, bound := *limitCap, "> "
		if len(r.finished) == l.calls {
			took, bound = r.finished[l.calls-1], ""
		}
		fewer := "–"
		if rule >= 0 && len(r.refused) > 0 {
			fewer = fmt.Sprintf("%.1f", float64(len(trials[rule].refused))/float64(len(r.refused)))
		}
		results.row(l.title, r.name, fmt.Sprintf("%.1f s", r.started.Seconds()), fmt.Sprint(len(r.finished), " of ", l.calls), r.failed,
			fmt.Sprintf("%s%.1f s", bound, took.Seconds()), fmt.Sprintf("%s%.2f", bound, took.Seconds()/l.ideal().Seconds()),
			len(r.refused), fewer)
	}
}
