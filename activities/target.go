package activities

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/dialect"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

const (
	// maxTargets bounds what a worker remembers, since models' names come from input.
	maxTargets = 1024
	// recentResults is how many of a target's first attempts are kept as evidence.
	recentResults = 32
	// quickDrop is too soon for a model to have done any work.
	quickDrop = time.Second
	// briefMessage is the length of a message in the log of a crowded run.
	briefMessage = 100
)

// targets are those that a worker has lately sent to. It is safe for concurrent use.
type targets struct {
	mu    sync.Mutex
	known *simplelru.LRU[policy.Target, *target]
	// responded has the addresses, and the wrapped activities, that have given any response.
	responded sync.Map
}

func (s *targets) get(name policy.Target) *target {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.known == nil {
		s.known, _ = simplelru.NewLRU[policy.Target, *target](maxTargets, nil) // it fails only for a size below one
	}
	t, found := s.known.Get(name)
	if !found {
		t = &target{name: name}
		s.known.Add(name, t)
	}
	return t
}

// target is what a worker has learned about one target from all of its calls.
type target struct {
	name policy.Target

	mu sync.Mutex
	// mends are those with which it has answered.
	mends []dialect.Mend
	// recent has its answers, and each call's first failure, oldest first.
	recent     []result
	answeredAt time.Time
	// lastFailure is its latest transient one, and lastRateLimit its latest of that kind.
	// Other calls see them, so they lack the message, which can quote a prompt.
	lastFailure, lastRateLimit *policy.Attempt
	// reopenedAt is when a probe was last answered, and probedAt when one last followed another worker's.
	reopenedAt, probedAt time.Time
	sleepers             []sleeper
	waking               bool
}

type result struct {
	sent     time.Time
	answered bool
}

func (t *target) knownMends() []dialect.Mend {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.mends
}

// keepMends takes the mends with which the target has just answered.
func (t *target) keepMends(mends []dialect.Mend) {
	if len(mends) > 0 {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.mends = slices.DeleteFunc(slices.Clone(mends), func(m dialect.Mend) bool { return !m.HoldsForTarget() })
	}
}

// note takes the record of an attempt. A call's later failures are no new evidence.
func (t *target) note(record policy.Attempt, isFirstFailure bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	answered := record.Code == ""
	if answered {
		t.answeredAt = time.Now()
	} else if record.Code.Transient() {
		t.lastFailure = &policy.Attempt{Target: record.Target, Time: record.Time, Code: record.Code, Status: record.Status, Free: record.Free}
		if record.Code == classify.RateLimit {
			t.lastRateLimit = t.lastFailure
		}
	}
	if answered || isFirstFailure && record.Code == classify.Server {
		t.recent = append(t.recent[max(0, len(t.recent)+1-recentResults):], result{record.Time, answered})
	}
}

func (t *target) cause() *policy.Attempt {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.lastFailure
}

// refusal is the failure that best explains a queue at the target's gate: the latest, unless
// the target has answered since, which leaves only a rate limit.
func (t *target) refusal() *policy.Attempt {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.isFailing() {
		return t.lastFailure
	}
	return t.lastRateLimit
}

// isFailing reports whether the target has failed since its last answer. The caller holds the lock.
func (t *target) isFailing() bool {
	return t.lastFailure != nil && t.lastFailure.Time.After(t.answeredAt)
}

// answersOthers reports whether the target has answered at least four in five of the
// requests that were sent between two of one call's failures, and has not failed since.
// An answer from the first half of that time is too old, since an outage may have begun after it.
func (t *target) answersOthers(firstFailure, sent time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	var answered, failed int
	var lastAnswer, lastFailure time.Time
	for _, r := range t.recent {
		switch {
		case !r.sent.After(firstFailure):
		case !r.answered:
			failed, lastFailure = failed+1, latest(lastFailure, r.sent)
		case r.sent.Before(sent):
			answered, lastAnswer = answered+1, latest(lastAnswer, r.sent)
		}
	}
	return answered >= 4*failed && lastAnswer.After(lastFailure) && lastAnswer.Sub(firstFailure) > sent.Sub(lastAnswer)
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// isFree reports whether a failure cost nothing and says that the target is in trouble. It
// is false for a server's error that only this request gets, and for an address that has
// never responded, which is more likely mistyped than down.
func (e *execution) isFree(ctx context.Context, made attempt, sent time.Time) bool {
	switch first := e.failingSince(); made.Failure.Code {
	case classify.Server:
		return made.Free && (first.IsZero() || !e.target.answersOthers(first, sent))
	case classify.Transport:
		unpaid := !made.byFunction && made.Usage.TotalTokens == 0 && (made.Unconnected || made.took < quickDrop)
		return unpaid && made.Failure.Status == 0 && ctx.Err() == nil && e.hasResponded()
	default:
		return made.Free
	}
}

// failingSince is the time of the call's first failure on this target, or zero.
func (e *execution) failingSince() time.Time {
	if log := e.log(); e.call.FailingSince.IsZero() && len(log) > 0 {
		return log[0].Time
	}
	return e.call.FailingSince
}

// hasResponded asks the call's own past as well, since this worker may be new.
func (e *execution) hasResponded() bool {
	_, responded := e.targets.responded.Load(e.address())
	return responded || e.call.WasRefused ||
		slices.ContainsFunc(e.log(), func(a policy.Attempt) bool { return a.Free || a.Status != 0 }) ||
		slices.ContainsFunc(e.call.Authors, func(a dialect.Author) bool { return a.Provider == e.call.Target.Provider })
}

func (e *execution) address() string {
	if to, err := e.config.Providers.Endpoint(e.call.Target.Provider); err == nil && (e.call.API != "" || e.call.HasTarget) {
		return to.Address()
	}
	return e.info.ActivityType.Name
}

// record adds an attempt to the log, and to what the worker knows of the target.
func (e *execution) record(record policy.Attempt) {
	if record.Code == "" || record.Status != 0 {
		e.targets.responded.LoadOrStore(e.address(), nil)
	}
	e.target.note(record, e.failingSince().IsZero())
	if e.call.Crowded {
		record.Message = wire.Clip(record.Message, briefMessage)
	}
	e.update(func(p *wire.Progress) { p.Attempts = append(p.Attempts, record) })
}
