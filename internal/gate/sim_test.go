package gate

import (
	"cmp"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

const (
	ms = time.Millisecond
	// meanSize is about the mean of the prompts' sizes, which run from 100 to 3,000 tokens.
	meanSize = 850
	// giveUp is the age at which a call that still fails is lost.
	giveUp = time.Hour
)

// world describes a simulated provider and the calls made to it.
type world struct {
	limit       limit
	byTokens    bool // the limit counts tokens
	concurrency int
	hinting     hinting
	message     string
	// fault, if set, can fail a request before any limit sees it. Its luck, from 0
	// to 1, is the same for a call's nth request with and without the gate.
	fault  func(now time.Duration, call int, luck float64) (Feedback, bool)
	answer time.Duration // give or take half; by default answers take 2 to 30 s
	trip   time.Duration // of a refusal, give or take half; by default 2 ms

	calls   int
	gap     time.Duration // between the starts of calls; by default 3 to 10 ms
	workers int           // by default 1
	limits  Limits
	room    int // by default 500
	ungated bool
}

// tally is what a run came to.
type tally struct {
	took, ideal             time.Duration
	lost, refused, deferred int
	unavoidable             int // the refusals of requests that left before their worker had heard of any
}

// job is one call, drawn before the run so that the ideal schedule knows it too.
type job struct {
	id, tokens    int
	start, answer time.Duration
}

// worker has a set of gates, and wakes the calls that it deferred.
type worker struct {
	set      *Set
	answered bool // since the last tick
	warned   bool // by a refusal
	parked   []*parked
}

type parked struct {
	since  time.Time
	outage bool
	wake   chan struct{}
}

type simulation struct {
	world
	seed  uint64
	start time.Time

	mu       sync.Mutex
	pool     []*worker
	limiter  limiter
	inFlight int
	tally
}

// run plays the world on a fake clock.
func (w world) run(t *testing.T, seed uint64) tally {
	t.Helper()
	w.trip = cmp.Or(w.trip, 2*ms)
	rng := rand.New(rand.NewPCG(seed, 1))
	jobs, phase := w.jobs(rng), rng.Float64()
	s := &simulation{world: w, seed: seed}
	if w.limit != nil {
		s.limiter = w.limit(phase)
	}
	s.ideal = w.idealTime(jobs, phase)
	synctest.Test(t, func(*testing.T) {
		s.start = time.Now()
		for range max(w.workers, 1) {
			s.pool = append(s.pool, &worker{set: NewSet(cmp.Or(w.room, 500))})
		}
		var calls sync.WaitGroup
		ticker := time.AfterFunc(time.Hour, func() {})
		s.locked(func() {
			ticker.Stop()
			ticker = time.AfterFunc(time.Second, func() { s.locked(func() { s.wakeParked(); ticker.Reset(time.Second) }) })
		})
		for _, j := range jobs {
			time.Sleep(j.start - time.Since(s.start))
			calls.Go(func() { s.call(j) })
		}
		calls.Wait()
		s.locked(func() { ticker.Stop() })
	})
	return s.tally
}

func (w world) jobs(rng *rand.Rand) (jobs []job) {
	gap, start := cmp.Or(w.gap, seconds(1/(100+200*rng.Float64()))), time.Duration(0)
	for id := range w.calls {
		answer := about(rng, w.answer)
		if w.answer == 0 {
			answer = seconds(2 * math.Pow(15, rng.Float64()))
		}
		jobs = append(jobs, job{id: id, tokens: int(100 * math.Pow(30, rng.Float64())), start: start, answer: answer})
		start += seconds(2 * rng.Float64() * gap.Seconds())
	}
	return jobs
}

func about(rng *rand.Rand, d time.Duration) time.Duration {
	return seconds(d.Seconds() * (0.5 + rng.Float64()))
}

func (w world) cost(j job) (cost float64, unit string) {
	if w.byTokens {
		return float64(j.tokens), "tokens"
	}
	return 1, "requests"
}

// idealTime is that of a scheduler that knows the limit, and sends the calls in
// their order, each at the first moment at which it would be admitted.
func (w world) idealTime(jobs []job, phase float64) (took time.Duration) {
	var l limiter = &bucket{burst: math.Inf(1)}
	if w.limit != nil {
		l = w.limit(phase)
	}
	var now time.Duration
	var ends []time.Duration
	for _, j := range jobs {
		now = max(now, j.start)
		if w.concurrency > 0 && len(ends) == w.concurrency {
			slices.Sort(ends)
			now, ends = max(now, ends[0]), ends[1:]
		}
		cost, _ := w.cost(j)
		for wait, ok := l.take(now, cost); !ok; wait, ok = l.take(now, cost) {
			if b, charges := l.(*bucket); charges {
				b.used -= b.charge // it is never refused
				wait -= seconds(b.charge / b.rate)
			}
			now += max(wait, 0) + time.Microsecond
		}
		ends = append(ends, now+j.answer)
		took = max(took, now+j.answer+w.trip)
	}
	return took
}

func (s *simulation) locked(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

// call follows the default policy: nine attempts, and then the outage wait.
func (s *simulation) call(j job) {
	rng, luck := rand.New(rand.NewPCG(s.seed, uint64(2*j.id+2))), rand.New(rand.NewPCG(s.seed, uint64(2*j.id+3)))
	ticket := Ticket{Limits: s.limits, Tokens: j.tokens, Since: time.Now(), Patience: 30 * time.Second, MaxStatedWait: 30 * time.Second, AvoidOutage: true}
	// A wait in the workflow takes at least a second, and the server's timers are late.
	durable := func(d time.Duration) time.Duration { return max(d, time.Second) + about(luck, 200*ms) }
	for attempts, rounds := 0, 0; time.Since(ticket.Since) < giveUp; {
		outageWait := min(2*time.Second<<min(rounds, 5), time.Minute)
		w := s.pool[rng.IntN(len(s.pool))]
		j.breakTie()
		pass, err := s.enter(w, ticket)
		j.breakTie()
		ticket.AvoidOutage = true
		if d, ok := errors.AsType[*Deferred](err); ok {
			wait := cmp.Or(d.StatedWait, clamp(time.Since(ticket.Since)/2, 5*time.Second, 5*time.Minute))
			if d.Outage {
				wait, rounds = outageWait, rounds+1
			}
			woken := s.park(w, &parked{since: ticket.Since, outage: d.Outage}, max(wait, time.Second)+about(rng, 200*ms))
			ticket.AvoidOutage = !woken || !d.Outage
			continue
		}
		f := s.request(w, j, rng, luck.Float64())
		if pass != nil {
			pass.Done(f)
		}
		switch attempts++; {
		case f.Kind == Success:
			return
		case attempts >= 9:
			time.Sleep(durable(max(f.Wait, outageWait)))
			rounds++
		case f.Wait == 0:
			time.Sleep(durable(min(500*ms<<(attempts-1), 10*time.Second)))
		case f.Wait < time.Second:
			time.Sleep(f.Wait)
		default:
			time.Sleep(durable(f.Wait))
		}
	}
	s.locked(func() { s.lost++ })
}

// breakTie orders the calls that wake at one instant. Otherwise the Go scheduler would, and a seed would not fix a run.
func (j job) breakTie() { time.Sleep(time.Duration(j.id + 1)) }

func (s *simulation) enter(w *worker, ticket Ticket) (*Pass, error) {
	if s.ungated {
		return nil, nil
	}
	return w.set.Enter(context.Background(), Key{}, ticket)
}

// park waits until the worker wakes the call or the time is up, and reports which.
func (s *simulation) park(w *worker, p *parked, wait time.Duration) bool {
	p.wake = make(chan struct{})
	s.locked(func() { s.deferred, w.parked = s.deferred+1, append(w.parked, p) })
	select {
	case <-p.wake:
		return true
	case <-time.After(wait):
		s.locked(func() { w.parked = slices.DeleteFunc(w.parked, func(other *parked) bool { return other == p }) })
		return false
	}
}

// wakeParked has each worker wake as many calls as its gate can spare places for, oldest first.
func (s *simulation) wakeParked() {
	for _, w := range s.pool {
		answered := w.answered
		if w.answered = false; len(w.parked) == 0 || time.Until(w.set.States()[0].ShutUntil) > 30*time.Second {
			continue
		}
		spare := w.set.Spare(Key{})
		slices.SortFunc(w.parked, func(a, b *parked) int { return a.since.Compare(b.since) })
		w.parked = slices.DeleteFunc(w.parked, func(p *parked) bool {
			wake := p.outage && answered || !p.outage && spare > 0
			if wake {
				spare--
				close(p.wake)
			}
			return wake
		})
	}
}

func (s *simulation) request(w *worker, j job, rng *rand.Rand, luck float64) (f Feedback) {
	var warned bool
	s.locked(func() { warned = w.warned })
	time.Sleep(about(rng, s.trip/2))
	s.locked(func() {
		if f = s.admit(j, luck); f.Kind != Success {
			s.refused++
			if !warned {
				s.unavoidable++
			}
		}
	})
	if f.Kind == Success {
		time.Sleep(j.answer)
		s.locked(func() { s.inFlight-- })
	}
	time.Sleep(about(rng, s.trip/2))
	if f.Kind == Success {
		s.locked(func() { s.took, w.answered = time.Since(s.start), true })
	} else {
		s.locked(func() { w.warned = true })
	}
	return f
}

func (s *simulation) admit(j job, luck float64) (f Feedback) {
	now := time.Since(s.start)
	if s.fault != nil {
		if f, failed := s.fault(now, j.id, luck); failed {
			return f
		}
	}
	wait, ok := time.Second, s.concurrency == 0 || s.inFlight < s.concurrency
	if ok && s.limiter != nil {
		cost, unit := s.cost(j)
		if wait, ok = s.limiter.take(now, cost); s.hinting == withHeaders {
			f.Header = meterHeader(s.limiter, now, unit)
		}
	}
	if !ok {
		f.Kind, f.Wait, f.Message = Throttled, s.hinting.stated(wait), s.message
		return f
	}
	s.inFlight++
	f.Kind = Success
	return f
}
