// Package soak runs calls and agent loops against a failing provider, while
// workers and the server are killed. It then checks llmretry's invariants against
// the provider's records and the workflow histories.
//
//	go test ./e2e/soak                                 # the short form
//	go test ./e2e/soak -v -timeout 30m -full -seed 7   # the full one
//
// The seed fixes the calls, the provider's responses and the order of the faults,
// but not how they interleave. With -artifacts, the logs and the server's file are
// kept.
package soak

import (
	"context"
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

var (
	full = flag.Bool("full", false, "run the full soak, which takes minutes")
	seed = flag.Uint64("seed", 1, "the soak's seed")
)

// size is how much a soak does. Calls keep coming until the last round of faults is over.
type size struct {
	calls, agents, turns int
	// largeAgents is how many of the agents get tool results that make them continue
	// as new.
	largeAgents int
	rounds      int
	longWait    time.Duration
	timeout     time.Duration
}

var (
	shortSoak = size{calls: 100, agents: 3, turns: 5, rounds: 1, longWait: 6 * time.Second, timeout: 8 * time.Minute}
	// Its long wait is too long to spend in an activity, so calls are deferred to
	// workflow timers.
	fullSoak = size{calls: 2000, agents: 20, turns: 30, largeAgents: 3, rounds: 6, longWait: 40 * time.Second, timeout: 20 * time.Minute}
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
	if *full {
		size = fullSoak
	}
	ctx, cancel := context.WithTimeout(t.Context(), size.timeout)
	defer cancel()

	s := newSoak(ctx, t, size, *seed)
	s.run()
	r := s.record()
	t.Logf("seed %d\n%s", *seed, r.summary())

	assert.Empty(t, r.missingCoverage(size), "the soak did not exercise everything")
	for name, check := range invariants {
		violations := check(r)
		assert.Empty(t, violations[:min(len(violations), 5)], "%s: broken %d times", name, len(violations))
	}
}
