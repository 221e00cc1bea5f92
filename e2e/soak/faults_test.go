package soak

import (
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/llmretry/llmretry/e2e/cluster"
)

// survivor is the worker that is spared, so that it can show leaks.
const survivor = "w0"

type fault struct {
	name   string
	inject func()
}

// round injects every fault once. The kills of workers come last, so that nothing else delays the recovery from them.
func (s *soak) round(n int) {
	faults := append(s.serverFaults(n), fault{"policy changed", s.changePolicy}, fault{"policy changed", s.changePolicy}, fault{"worker stopped", s.stopWorker})
	if s.cluster != nil {
		faults = append(faults, fault{"worker stalled", s.stallWorker})
	}
	seededRand(s.seed, "round", n).Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	for _, f := range faults {
		s.sleep(time.Second)
		s.inject(f)
	}
	for range 1 + n%2 {
		s.inject(fault{"worker killed", s.killWorker})
	}
}

func (s *soak) inject(f fault) {
	start := time.Now()
	f.inject()
	s.faults[f.name]++
	s.t.Logf("%s %s, %s", start.Format(time.TimeOnly), f.name, time.Since(start).Round(100*time.Millisecond))
}

// serverFaults stall for longer than the heartbeat timeout in every other round.
func (s *soak) serverFaults(round int) (faults []fault) {
	if s.cluster == nil {
		return []fault{s.outage("server killed", func(down func()) { s.embedded.kill(); down(); s.startEmbedded() })}
	}
	stall := 5*time.Second + time.Duration(round%2)*s.heartbeat
	for _, service := range []*cluster.Service{s.cluster.Postgres, s.cluster.Temporal} {
		faults = append(faults,
			s.outage(service.Name+" killed", func(down func()) { service.Kill(); down(); service.Start() }),
			s.outage(service.Name+" stopped", func(down func()) { service.Stop(); down(); service.Start() }),
			s.outage(service.Name+" stalled", func(down func()) { service.Stall(func() { down(); s.sleep(stall) }) }),
		)
	}
	return faults
}

// outage interrupts Temporal while an answer is in flight. That answer arrives when interrupt calls down.
func (s *soak) outage(name string, interrupt func(down func())) fault {
	return fault{name, func() {
		_, release := s.blockRequest(false)
		from := time.Now()
		interrupt(release)
		if s.cluster != nil {
			s.cluster.Temporal.Await()
		}
		s.outages = append(s.outages, span{from, time.Now()})
	}}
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

// stallWorker freezes a worker until Temporal has given its attempts to others.
func (s *soak) stallWorker() {
	w, release := s.blockRequest(true)
	from := time.Now()
	require.NoError(s.t, cluster.Stall(w.cmd.Process, func() {
		release()
		s.sleep(s.heartbeat + 5*time.Second)
	}))
	s.sleep(catchUpTime)
	w.stalls = append(w.stalls, span{from, time.Now()})
}

// catchUpTime is how long a worker may still act on what it knew before a stall.
const catchUpTime = 5 * time.Second

// blockRequest makes the provider delay an answer until release is called, and returns the worker that waits for it.
func (s *soak) blockRequest(spareSurvivor bool) (w *process, release func()) {
	for {
		name, released := make(chan string, 1), make(chan struct{})
		select {
		case s.provider.blocks <- block{name, released}:
		case <-s.ctx.Done():
			require.FailNow(s.t, "requests have stopped coming")
		}
		caught := <-name
		i := slices.IndexFunc(s.workers, func(w *process) bool { return w.name == caught && w.alive() })
		if i >= 0 && (caught != survivor || !spareSurvivor) {
			return s.workers[i], func() { close(released) }
		}
		close(released)
	}
}
