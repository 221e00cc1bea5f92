package main

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/llmretry/llmretry/llmtest"
)

var incidentNames = flag.String("incidents", "", "incidents: some of outage,bucket,window,random (default all)")

const (
	incidentCap = 6 * time.Minute
	// restPerStart is the pause before the next trial, as a multiple of the time that this one's calls took to start.
	restPerStart = 5
)

// admitter refuses a request of this size, this long after the provider's first, or returns nil.
type admitter func(now time.Duration, tokens int) *llmtest.Step

// incident is a provider in trouble, and the numbers of calls that meet it.
type incident struct {
	name, title string
	calls       []int
	provider    func() admitter
}

var (
	tooMany    = llmtest.Fail(http.StatusTooManyRequests, "Rate limit reached. Please try again.")
	overloaded = llmtest.Fail(http.StatusServiceUnavailable, "The server is overloaded.")
	incidents  = []incident{
		{"outage", "two minutes of 503", []int{1, 5, 20, 200}, func() admitter {
			return func(now time.Duration, _ int) *llmtest.Step {
				return refuseIf(now < 2*time.Minute, overloaded)
			}
		}},
		{"bucket", "60 requests a minute, Retry-After: 1", []int{100}, func() admitter {
			used, at := 0.0, time.Duration(0)
			return func(now time.Duration, _ int) *llmtest.Step {
				used, at = max(used-(now-at).Seconds(), 0), now
				if used+1 > 10 {
					return new(tooMany.RetryAfter(time.Second))
				}
				used++
				return nil
			}
		}},
		{"window", "a token window of a minute, no hints", []int{100}, func() admitter {
			used := map[time.Duration]int{}
			return func(now time.Duration, tokens int) *llmtest.Step {
				if used[now/time.Minute]+tokens > 80_000 {
					return &tooMany
				}
				used[now/time.Minute] += tokens
				return nil
			}
		}},
		{"random", "30% refused at random", []int{100}, func() admitter {
			rng := rand.New(rand.NewPCG(3, 4))
			return func(time.Duration, int) *llmtest.Step {
				return refuseIf(rng.Float64() < 0.3, tooMany.RetryAfter(time.Second))
			}
		}},
	}
)

func refuseIf(refused bool, refusal llmtest.Step) *llmtest.Step {
	if refused {
		return &refusal
	}
	return nil
}

// mixedPrompts are 50 to 8,000 tokens long, most of them short.
func mixedPrompts(calls int) []int {
	rng, sizes := rand.New(rand.NewPCG(1, 2)), make([]int, calls)
	for i := range sizes {
		share := rng.Float64()
		sizes[i] = 50 + int(7950*share*share*share)
	}
	return sizes
}

// slowAnswer is 2 to 30 s, and the same for a prompt in every trial.
func slowAnswer(tokens int) time.Duration {
	return 2*time.Second + time.Duration(rand.New(rand.NewPCG(uint64(tokens), 5)).Int64N(int64(28*time.Second)))
}

// ideal is the time of a client that sends each call, in order, at the first moment at which it is admitted.
func (i incident) ideal(prompts []int) (end time.Duration) {
	admit, now := i.provider(), time.Duration(0)
	for _, tokens := range prompts {
		for admit(now, tokens) != nil {
			now += time.Millisecond
		}
		end = max(end, now+slowAnswer(tokens))
	}
	return end
}

// benchIncidents runs the trials of an incident at once, since their calls mostly wait.
func benchIncidents(ctx context.Context, _ *testEnv) error {
	chosen, err := choose(incidents, strings.FieldsFunc(*incidentNames, func(r rune) bool { return r == ',' }), func(i incident) string { return i.name })
	if err != nil {
		return err
	}
	fmt.Printf("\nAnswers take 2 to 30 s. A cell is refused requests · multiple of the ideal time. A run stops after %s.\n", incidentCap)
	columns := []string{"incident", "calls", "workers"}
	for _, c := range approaches {
		columns = append(columns, c.name)
	}
	results := newTable(columns...)
	for _, i := range chosen {
		if err := withEnv(ctx, func(ctx context.Context, env *testEnv) error { return i.run(ctx, env, results) }); err != nil {
			return err
		}
	}
	return nil
}

func (i incident) run(ctx context.Context, env *testEnv, results table) error {
	var rows [][]any
	group, ctx := errgroup.WithContext(ctx)
	for _, calls := range i.calls {
		for _, workers := range []int{1, 8} {
			row := slices.Concat([]any{i.title, calls, workers}, make([]any, len(approaches)))
			rows = append(rows, row)
			for column, c := range approaches {
				starting := make(chan time.Duration, 1)
				t := trial{approach: c, onStarted: func(took time.Duration) { starting <- took }}
				group.Go(func() (err error) {
					defer close(starting)
					row[3+column], err = i.try(ctx, env, t, mixedPrompts(calls), workers)
					return err
				})
				// An overloaded server drops tasks. How long the calls took to start shows how much rest it needs.
				time.Sleep(restPerStart * <-starting)
			}
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for _, row := range rows {
		results.row(row...)
	}
	return nil
}

func (i incident) try(ctx context.Context, env *testEnv, t trial, prompts []int, workers int) (string, error) {
	var mu sync.Mutex
	admit, firstRequest, refused := i.provider(), sync.OnceValue(time.Now), 0
	provider := llmtest.NewProviderFunc(func(r llmtest.Request) llmtest.Step {
		mu.Lock()
		defer mu.Unlock()
		tokens := len(gjson.GetBytes(r.Body, "messages.0.content").Str) / len("word")
		if refusal := admit(max(time.Since(firstRequest()), 0), tokens); refusal != nil {
			refused++
			return *refusal
		}
		return llmtest.Step{Text: "ok", Delay: slowAnswer(tokens)}
	})
	queue := env.unique("incident")
	stop, err := env.startWorkers(t.approach, workers, queue, provider)
	if err != nil {
		return "", err
	}
	defer stop()
	if err := t.runCalls(ctx, env, queue, prompts, incidentCap); err != nil {
		return "", err
	}
	mu.Lock()
	defer mu.Unlock()
	if len(t.finished) < len(prompts) {
		return fmt.Sprintf("%d · %d finished, %d failed", refused, len(t.finished), t.failed), nil
	}
	return fmt.Sprintf("%d · %.2f", refused, slices.Max(t.finished).Seconds()/i.ideal(prompts).Seconds()), nil
}
