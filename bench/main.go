// Command bench measures llmretry beside other clients, on a real Temporal
// server and scripted providers, all on loopback. It prints Markdown tables.
//
//	go run ./bench [flags] [suite...]
//
// To add a suite, write its file and give it a row in suites. See env.go for
// the server, process.go for worker processes and table.go for output.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
)

// suite is one named measurement.
type suite struct {
	name, title string
	run         func(context.Context, *testEnv) error
}

var suites = []suite{
	{"day", "A bad day", benchDay},
	{"limits", "Many calls against a limit", benchLimits},
	{"incidents", "Outages and limits, with slow answers", benchIncidents},
	{"fanout", "Many calls in one workflow", withShortPolls(benchFanOut)},
	{"away", "Temporal is away while answers arrive", withShortPolls(benchAway)},
	{"wait", "A stated wait of 150 ms", benchWait},
	{"throughput", "A healthy provider", benchThroughput},
	{"history", "History stored for one call", benchHistory},
	{"agent", "Long agent loops", withShortPolls(benchAgent)},
	{"sizes", "Large requests and answers", withShortPolls(benchSizes)},
	{"features", "Each feature beside a bare activity", withShortPolls(benchFeatures)},
}

func main() {
	flag.Usage = usage
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, flag.Args())
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func usage() {
	fmt.Fprint(os.Stderr, "Usage: go run ./bench [flags] [suite...]\n\nSuites, all by default:\n")
	for _, s := range suites {
		fmt.Fprintf(os.Stderr, "  %-12s %s\n", s.name, s.title)
	}
	fmt.Fprint(os.Stderr, "\nFlags:\n")
	flag.PrintDefaults()
}

func run(ctx context.Context, names []string) error {
	if spec := os.Getenv(workerVariable); spec != "" {
		return serveAsWorker(spec)
	}
	chosen, err := choose(suites, names, func(s suite) string { return s.name })
	if err != nil {
		return err
	}
	fmt.Printf("%s, %s/%s, %d cores\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	for _, s := range chosen {
		fmt.Printf("\n## %s\n", s.title)
		if err := withEnv(ctx, s.run); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
	return nil
}

// choose returns the named items, or all of them if no name is given.
func choose[T any](items []T, names []string, nameOf func(T) string) ([]T, error) {
	if len(names) == 0 {
		return items, nil
	}
	var known []string
	for _, item := range items {
		known = append(known, nameOf(item))
	}
	var chosen []T
	for _, name := range names {
		i := slices.Index(known, name)
		if i < 0 {
			return nil, fmt.Errorf("%q is not one of %v (flags go before the suites)", name, known)
		}
		chosen = append(chosen, items[i])
	}
	return chosen, nil
}
