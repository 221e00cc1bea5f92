package soak

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"

	"github.com/llmretry/llmretry/e2e/cluster"
	"github.com/llmretry/llmretry/starter"
)

// soak runs a server, three workers, a provider and an operator, and injects faults into them.
type soak struct {
	t    *testing.T
	ctx  context.Context
	size size
	seed uint64
	// dir has the logs, and storeDir the server's database.
	dir, storeDir string
	// heartbeat is the timeout in the workers' policy.
	heartbeat time.Duration

	provider *provider
	operator *operator
	address  string
	temporal client.Client
	starter  *starter.Client

	// Either cluster or embedded is set.
	cluster  *cluster.Cluster
	embedded *process
	workers  []*process

	callsStarted  atomic.Int64
	outages       []span
	faults        map[string]int
	policyChanges int
}

type span struct{ from, to time.Time }

func (s span) length() time.Duration    { return s.to.Sub(s.from) }
func (s span) overlaps(other span) bool { return !s.from.After(other.to) && !other.from.After(s.to) }

func newSoak(ctx context.Context, t *testing.T, size size, seed uint64) *soak {
	s := &soak{t: t, ctx: ctx, size: size, seed: seed, dir: t.ArtifactDir(), provider: newProvider(seed, failures(size.longWait)), faults: map[string]int{}}
	t.Cleanup(s.provider.close)
	if *cluster.Enabled {
		s.cluster = cluster.Start(t)
		// This outlasts a restart of either service, which must then cost no answer.
		s.address, s.storeDir, s.heartbeat = s.cluster.Address, s.cluster.DataDir, 30*time.Second
	} else {
		s.storeDir, s.heartbeat = filepath.Join(s.dir, "store"), 10*time.Second
		require.NoError(t, os.Mkdir(s.storeDir, 0o700))
		s.startEmbedded()
	}
	s.temporal = dial(t, client.Options{HostPort: s.address})
	s.starter = starter.New(s.temporal, starter.Options{})
	s.operator = newOperator(s.starter, seed)
	return s
}

func dial(t *testing.T, options client.Options) client.Client {
	options.Logger = log.NewStructuredLogger(slog.New(slog.DiscardHandler))
	c, err := client.Dial(options)
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return c
}

// run returns once every call has ended, or time is up.
func (s *soak) run() {
	var loading, background sync.WaitGroup
	ctx, stop := context.WithCancel(s.ctx)
	defer background.Wait()
	defer stop()

	if s.cluster != nil {
		s.leaveCallsOfFirstVersion(&loading)
	}
	s.changePolicy()
	for range 3 {
		s.startWorker()
	}
	background.Go(func() { s.operator.work(ctx) })
	background.Go(func() { s.logProgress(ctx) })
	loading.Wait()

	faultsOver := make(chan struct{})
	loading.Go(func() { s.load(faultsOver) })
	s.runJob(stuckCall)
	for round := 0; round < s.size.rounds && s.awaitRound(round); round++ {
		s.round(round)
	}
	close(faultsOver)
	loading.Wait()
}

// awaitRound spreads the rounds of faults over the calls. It returns false if time is up.
func (s *soak) awaitRound(round int) bool {
	if round > 0 {
		s.sleep(2 * s.heartbeat) // so that no later fault excuses a call that is slow to recover
	}
	for int(s.callsStarted.Load()) < round*s.size.calls/s.size.rounds && s.ctx.Err() == nil {
		s.sleep(time.Second)
	}
	return s.ctx.Err() == nil
}

func (s *soak) logProgress(ctx context.Context) {
	for start, ticks := time.Now(), time.Tick(time.Minute); ; {
		select {
		case <-ticks:
			s.t.Logf("after %s: %s", time.Since(start).Round(time.Minute), s.provider.progress())
		case <-ctx.Done():
			return
		}
	}
}

func (s *soak) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-s.ctx.Done():
	}
}

// self is the test binary, which takes a role in a child process.
func (s *soak) self() string {
	program, err := os.Executable()
	require.NoError(s.t, err)
	return program
}

func (s *soak) startEmbedded() {
	_, port, _ := net.SplitHostPort(s.address) // none at the first start
	s.embedded = s.spawn(s.self(), "server", fmt.Sprint("server", len(s.outages)), "SOAK_PORT="+port, "SOAK_STORE="+filepath.Join(s.storeDir, "temporal.db"))
	s.address = s.embedded.address
}

func (s *soak) startWorker() {
	// The name is short so that it is not redacted as a secret, although it comes from the environment.
	w := s.spawnWorker(s.self(), fmt.Sprint("w", s.operator.watched()))
	var err error
	w.baseline, err = w.usage()
	require.NoError(s.t, err)
	s.operator.watch(w.address)
}

func (s *soak) spawnWorker(program, name string) *process {
	w := s.spawn(program, "worker", name,
		"SOAK_KEY="+key, "SOAK_CONFIG="+s.configFile(), "SOAK_SERVER="+s.address, fmt.Sprint("SOAK_CACHE=", s.size.cacheBytes))
	s.workers = append(s.workers, w)
	return w
}
