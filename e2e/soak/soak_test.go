// Package soak runs calls and agent loops against a failing provider, while
// workers and the server are killed. It then checks llmretry's invariants against
// the provider's records and the workflow histories.
//
//	go test ./e2e/soak                                # the short form, on the embedded server
//	go test ./e2e/soak -v -timeout 20m -cluster       # on PostgreSQL and Temporal's own server
//	go test ./e2e/soak -v -timeout 2h -cluster -full  # the full form
//
// The flag -seed fixes the calls, the provider's responses and the order of the faults,
// but not how they interleave. With -artifacts, the logs are kept.
package soak

import (
	"context"
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/llmretry/llmretry/e2e/cluster"
)

var (
	full = flag.Bool("full", false, "run the full soak, which makes over 30,000 calls")
	seed = flag.Uint64("seed", 1, "the soak's seed")
)

// size is how much a soak does. Calls keep coming until the last round of faults is over.
type size struct {
	calls, agents, turns int
	// largeAgents is how many of the agents get tool results that make them continue
	// as new, and longTurns is the length of one more agent.
	largeAgents, longTurns int
	// batches is how many times each of the less common jobs is run, and fanOut how many calls a fan-out makes.
	batches, fanOut int
	largePayloads   bool
	rounds          int
	// longWait is the provider's longest stated wait that calls sit out, and outage how long a model stays down.
	longWait, outage time.Duration
	// cacheBytes is too small for all the large transcripts, which then have to be paged.
	cacheBytes int
}

var (
	shortSoak = size{
		calls: 100, agents: 3, turns: 5, batches: 1, fanOut: 20,
		rounds: 1, longWait: 6 * time.Second, outage: 10 * time.Second, cacheBytes: 1 << 20,
	}
	shortClusterSoak = size{
		calls: 200, agents: 3, turns: 10, largeAgents: 1, longTurns: 100, batches: 2, fanOut: 60, largePayloads: true,
		rounds: 1, longWait: 6 * time.Second, outage: 20 * time.Second, cacheBytes: 1 << 20,
	}
	// Its long wait is too long to spend in an activity, so calls are deferred to
	// workflow timers.
	fullSoak = size{
		calls: 5000, agents: 20, turns: 30, largeAgents: 3, longTurns: 10_000, batches: 30, fanOut: 500, largePayloads: true,
		rounds: 3, longWait: 40 * time.Second, outage: time.Minute, cacheBytes: 16 << 20,
	}
)

func TestMain(m *testing.M) {
	role, ok := roles[os.Getenv(roleEnv)]
	if !ok {
		os.Exit(m.Run())
	}
	if err := role(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func TestSoak(t *testing.T) {
	t.Parallel()
	size := shortSoak
	if *cluster.Enabled {
		size = shortClusterSoak
	}
	if *full {
		size = fullSoak
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if deadline, ok := t.Deadline(); ok {
		defer time.AfterFunc(time.Until(deadline)*4/5, cancel).Stop() // the rest is for saying what went wrong
	}

	s := newSoak(ctx, t, size, *seed)
	s.run()
	r := s.record()
	t.Logf("seed %d\n%s", *seed, r.summary())

	assert.Empty(t, r.missingCoverage(size, s.cluster != nil), "the soak did not exercise everything")
	for name, check := range invariants {
		violations := check(r)
		assert.Empty(t, violations[:min(len(violations), 5)], "%s: broken %d times", name, len(violations))
	}
}
