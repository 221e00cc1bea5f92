package soak

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"

	"github.com/llmretry/llmretry/starter"
)

const providersSection = `
providers:
  default: {base_url: %[1]q, api_key_env: SOAK_KEY, headers: {X-Provider: default, X-Worker: "${SOAK_NAME}"}}
  backup: {base_url: %[1]q, api_key_env: SOAK_KEY, headers: {X-Provider: backup, X-Worker: "${SOAK_NAME}"}}
`

// policies are written to the config file in turn. The last is invalid, and must have no effect.
var policies = []string{`
retry: {max_retries: 2, initial_delay: 50ms, max_delay: 400ms}
fallback: {max_retries: 2, initial_delay: 200ms, max_delay: 1s}
hold: {codes: [QUOTA, AUTH], timeout: 1m}
timeouts: {request: 6s, idle: 3s, heartbeat: 10s}`, `
retry: {max_retries: 1, initial_delay: 20ms, max_delay: 200ms}
fallback: {max_retries: 1, initial_delay: 100ms, max_delay: 1s}
failover: [{provider: backup}]
timeouts: {request: 6s, idle: 3s, heartbeat: 10s}`, `
retry: {max_retries: 4, initial_delay: 100ms, max_delay: 1s}
fallback: {enabled: false}
timeouts: {request: 6s, idle: 3s, heartbeat: 10s, call: 25s}`, `
retry: {max_retries: many}`,
}

// soak runs a server, three workers, a provider and an operator, and injects faults into them.
type soak struct {
	t    *testing.T
	ctx  context.Context
	size size
	seed uint64
	dir  string

	provider *provider
	operator *operator
	temporal client.Client
	starter  *starter.Client

	servers, workers []*process
	outages          []span
	policyChanges    int
}

type span struct{ from, to time.Time }

func (s span) overlaps(other span) bool { return !s.from.After(other.to) && !other.from.After(s.to) }

func newSoak(ctx context.Context, t *testing.T, size size, seed uint64) *soak {
	s := &soak{t: t, ctx: ctx, size: size, seed: seed, dir: t.ArtifactDir(), provider: newProvider(seed, failures(size.longWait))}
	t.Cleanup(s.provider.Close)
	s.changePolicy()
	s.startServer()
	s.temporal = dial(t, client.Options{HostPort: s.servers[0].address})
	s.starter = starter.New(s.temporal, starter.Options{})
	s.operator = newOperator(s.starter, seed)
	for range 3 {
		s.startWorker()
	}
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
	var loading, operating sync.WaitGroup
	ctx, stopOperator := context.WithCancel(s.ctx)
	operating.Go(func() { s.operator.work(ctx) })
	defer operating.Wait()
	defer stopOperator()

	faultsOver := make(chan struct{})
	loading.Go(func() { s.load(faultsOver) })
	s.runJob(stuckCall)
	for round := range s.size.rounds {
		if round > 0 {
			s.sleep(20 * time.Second) // so that no later fault excuses a call that is slow to recover
		}
		s.round(round)
	}
	close(faultsOver)
	loading.Wait()
}

func (s *soak) round(n int) {
	faults := []func(){s.changePolicy, s.changePolicy, s.restartServer, s.stopWorker}
	seededRand(s.seed, "round", n).Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	for _, fault := range faults {
		s.sleep(time.Second)
		fault()
	}
	for range 1 + n%2 {
		s.killWorker()
	}
}

func (s *soak) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-s.ctx.Done():
	}
}

// changePolicy writes in place, as an editor does.
func (s *soak) changePolicy() {
	text := policies[s.policyChanges%len(policies)] + fmt.Sprintf(providersSection, s.provider.URL)
	require.NoError(s.t, os.WriteFile(s.configFile(), []byte(text), 0o600))
	if s.policyChanges++; s.policyChanges%len(policies) == 0 {
		s.sleep(time.Second)
		s.changePolicy() // no worker could start on the broken one
	}
}

func (s *soak) configFile() string { return filepath.Join(s.dir, "llmretry.yaml") }

func (s *soak) startServer() {
	var port string
	if len(s.servers) > 0 {
		_, port, _ = net.SplitHostPort(s.servers[0].address)
	}
	name := fmt.Sprint("server", len(s.servers))
	s.servers = append(s.servers, s.spawn("server", name, "SOAK_PORT="+port, "SOAK_STORE="+filepath.Join(s.dir, "temporal.db")))
}

// restartServer kills the server while an answer is in flight, so that the answer arrives while it is
// down.
func (s *soak) restartServer() {
	_, release := s.blockRequest(false)
	from := time.Now()
	s.servers[len(s.servers)-1].kill()
	release()
	s.startServer()
	s.outages = append(s.outages, span{from, time.Now()})
}

func (s *soak) startWorker() {
	// The name is short so that it is not redacted as a secret, although it comes from the environment.
	w := s.spawn("worker", fmt.Sprint("w", len(s.workers)), "SOAK_KEY="+key, "SOAK_CONFIG="+s.configFile(), "SOAK_SERVER="+s.servers[0].address)
	var err error
	w.baseline, err = w.usage()
	require.NoError(s.t, err)
	s.workers = append(s.workers, w)
	s.operator.watch(w.address)
}

func (s *soak) killWorker() {
	w, release := s.blockRequest(true)
	w.kill()
	release()
	s.startWorker()
}

// stopWorker keeps a request in flight for longer than the SDK alone would wait.
func (s *soak) stopWorker() {
	w, release := s.blockRequest(true)
	err := w.stop(func() {
		s.sleep(3 * time.Second)
		release()
	})
	require.NoError(s.t, err, "%s did not stop cleanly", w.name)
	s.startWorker()
}

// blockRequest makes the provider delay an answer until release is called, and returns the worker that
// waits for it. With skipFirst it never picks the first worker, which must keep running to show leaks.
func (s *soak) blockRequest(skipFirst bool) (w *process, release func()) {
	for {
		name, released := make(chan string, 1), make(chan struct{})
		select {
		case s.provider.blocks <- block{name, released}:
		case <-s.ctx.Done():
			require.FailNow(s.t, "requests have stopped coming")
		}
		caught := <-name
		i := slices.IndexFunc(s.workers, func(w *process) bool { return w.name == caught && w.alive() })
		if i > 0 || i == 0 && !skipFirst {
			return s.workers[i], func() { close(released) }
		}
		close(released)
	}
}
