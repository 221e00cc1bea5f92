package stage

import (
	"math"
	"time"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/policy"
)

// SharedWait returns how long a stated wait should delay other calls to the same
// target, which is no longer than this call would wait itself.
func SharedWait(r policy.Retry, stated time.Duration) time.Duration {
	switch {
	case r.RetryAfter == policy.Cap:
		return min(stated, r.MaxDelay.Std())
	case waitsTooLong(r, stated):
		return 0
	default:
		return stated
	}
}

// LongestWait returns the longest stated wait that a call serves in full.
func LongestWait(r policy.Retry) time.Duration {
	if r.RetryAfter == policy.Cap {
		return r.MaxDelay.Std()
	}
	return r.MaxRetryAfter.Std()
}

func waitsTooLong(r policy.Retry, stated time.Duration) bool {
	return r.RetryAfter != policy.Cap && stated > r.MaxRetryAfter.Std()
}

// retryWait is the provider's stated wait if there is one, and otherwise backoff.
func retryWait(r policy.Retry, retry int, f *classify.Failure, random float64) policy.Duration {
	b := backoff{initial: r.InitialDelay, limit: r.MaxDelay, multiplier: r.Multiplier, jitter: r.Jitter}
	if f.Wait > 0 {
		return b.stated(f.Wait, r.RetryAfter, random)
	}
	return b.delay(retry, random)
}

// fallbackWait takes a stated wait only as a floor, since obeying it has not helped so far.
func fallbackWait(p policy.Policy, retry int, f *classify.Failure, random float64) policy.Duration {
	b := backoff{initial: p.Fallback.InitialDelay, limit: p.Fallback.MaxDelay, multiplier: 2, jitter: p.Fallback.Jitter}
	return max(b.delay(retry, random), b.stated(f.Wait, p.Retry.RetryAfter, random))
}

// backoff is exponential backoff with jitter.
type backoff struct {
	initial, limit     policy.Duration
	multiplier, jitter float64
}

// delay returns the wait before a retry, counted from 1. It is never zero, which
// Temporal would read as unset.
func (b backoff) delay(retry int, random float64) policy.Duration {
	base := min(float64(b.initial)*math.Pow(b.multiplier, float64(retry-1)), float64(b.limit))
	jittered := time.Duration(base * (1 + b.jitter*(2*random-1))).Round(time.Millisecond)
	return min(policy.Duration(max(jittered, time.Millisecond)), b.limit)
}

// stated lengthens a stated wait by jitter. It adds no more than the longest
// backoff, which spreads calls enough even after an hour's wait.
func (b backoff) stated(wait time.Duration, mode policy.RetryAfter, random float64) policy.Duration {
	extra := min(float64(wait)*b.jitter, float64(b.limit)) * random
	total := policy.Duration(wait + time.Duration(extra).Truncate(time.Millisecond))
	if mode == policy.Cap {
		return min(total, b.limit)
	}
	return total
}
