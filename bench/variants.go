package main

import (
	"math"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/llmretry/llmretry/llmtest"
)

// variant is one kind of limit. Each lets through about the same calls a second.
type variant struct {
	name, title string
	silent      bool    // a refusal has no Retry-After
	charge      float64 // the part of a slot that a refusal uses up
	workers     int
	byTokens    bool
	concurrency bool
}

var variants = []variant{
	{name: "hints", title: "Retry-After: 1", workers: 1},
	{name: "silent", title: "no hints", workers: 1, silent: true},
	{name: "charged", title: "charged refusals", workers: 1, charge: 0.25},
	{name: "workers", title: "three worker processes", workers: 3},
	{name: "tokens", title: "token limit", workers: 1, byTokens: true},
	{name: "concurrency", title: "concurrency limit", workers: 1, concurrency: true},
}

const (
	answerTime = 200 * time.Millisecond
	// slowAnswerTime is the answer time under a concurrency limit.
	slowAnswerTime = 400 * time.Millisecond
	meanTokens     = 500
)

// load is a variant at a size.
type load struct {
	variant
	calls int
	rate  float64 // calls a second, and the size of a burst
}

// prompts returns each call's size in tokens, the same for every approach.
func (l load) prompts() []int {
	rng := rand.New(rand.NewPCG(1, 2))
	sizes := make([]int, l.calls)
	for i := range sizes {
		sizes[i] = 10
		if l.byTokens {
			sizes[i] = meanTokens - 400 + rng.IntN(801)
		}
	}
	return sizes
}

// cost is the slots that a prompt takes.
func (l load) cost(tokens int) float64 {
	if l.byTokens {
		return float64(tokens) / meanTokens
	}
	return 1
}

func (l load) maxInFlight() float64 { return math.Ceil(l.rate * slowAnswerTime.Seconds()) }

// ideal is the time that a client would take if it knew the limit and had no overhead.
func (l load) ideal() time.Duration {
	if l.concurrency {
		return time.Duration(math.Ceil(float64(l.calls)/l.maxInFlight())) * slowAnswerTime
	}
	slots := -l.rate
	for _, tokens := range l.prompts() {
		slots += l.cost(tokens)
	}
	return time.Duration(max(slots, 0)/l.rate*float64(time.Second)) + answerTime
}

// limiter is a provider that enforces a load's limit.
type limiter struct {
	load

	mu       sync.Mutex
	used     float64 // of a token bucket
	at       time.Time
	ends     []time.Time // of the requests in flight, in order
	refusals []time.Time
}

func (l *limiter) step(r llmtest.Request) llmtest.Step {
	l.mu.Lock()
	defer l.mu.Unlock()
	now, answer := time.Now(), llmtest.Answer("ok")
	switch {
	case l.concurrency && l.admitConcurrent(now):
		answer.Delay = slowAnswerTime
		return answer
	case !l.concurrency && l.takeTokens(now, l.cost(len(gjson.GetBytes(r.Body, "messages.0.content").Str)/len("word"))):
		answer.Delay = answerTime
		return answer
	}
	l.refusals = append(l.refusals, now)
	// The message does not say which limit it is.
	refusal := llmtest.Fail(http.StatusTooManyRequests, "Rate limit reached. Please try again.")
	if l.silent {
		return refusal
	}
	return refusal.RetryAfter(time.Second)
}

func (l *limiter) takeTokens(now time.Time, cost float64) bool {
	l.used, l.at = max(l.used-l.rate*now.Sub(l.at).Seconds(), 0), now
	if burst := max(l.rate, 2); l.used+cost > burst {
		l.used = min(l.used+l.charge, 2*burst) // the debt is at most a second's worth
		return false
	}
	l.used += cost
	return true
}

func (l *limiter) admitConcurrent(now time.Time) bool {
	for len(l.ends) > 0 && !l.ends[0].After(now) {
		l.ends = l.ends[1:]
	}
	if float64(len(l.ends)) >= l.maxInFlight() {
		return false
	}
	l.ends = append(l.ends, now.Add(slowAnswerTime))
	return true
}

// refusedSince returns the times of the refusals so far, counted from start.
func (l *limiter) refusedSince(start time.Time) []time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	times := make([]time.Duration, len(l.refusals))
	for i, at := range l.refusals {
		times[i] = at.Sub(start)
	}
	return times
}
