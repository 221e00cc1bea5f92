package gate

import (
	"fmt"
	"math"
	"net/http"
	"time"
)

// limiter is a simulated provider's limit. Times count from the run's start.
type limiter interface {
	// take admits cost, or says how long until it could.
	take(now time.Duration, cost float64) (wait time.Duration, ok bool)
	// meter gives the figures for rate-limit headers.
	meter(now time.Duration) (limit, remaining float64, reset time.Duration)
}

// bucket refills continuously. Each refusal uses up charge.
type bucket struct {
	rate, burst, charge float64
	used                float64
	at                  time.Duration
}

func (b *bucket) take(now time.Duration, cost float64) (time.Duration, bool) {
	b.used, b.at = max(b.used-b.rate*(now-b.at).Seconds(), 0), now
	if b.used+cost > b.burst+1e-9 {
		b.used += b.charge
		return seconds((b.used + cost - b.burst) / b.rate), false
	}
	b.used += cost
	return 0, true
}

func (b *bucket) meter(time.Duration) (limit, remaining float64, reset time.Duration) {
	return b.burst, max(b.burst-b.used, 0), seconds(b.used / b.rate)
}

// counter admits a limited cost in each period, counted in fixed or sliding windows.
type counter struct {
	limit         float64
	period, phase time.Duration
	sliding       bool
	used          float64
	entries       []counted
}

type counted struct {
	expiry time.Duration
	cost   float64
}

func (c *counter) take(now time.Duration, cost float64) (time.Duration, bool) {
	for len(c.entries) > 0 && c.entries[0].expiry <= now {
		c.used, c.entries = c.used-c.entries[0].cost, c.entries[1:]
	}
	if excess := c.used + cost - c.limit; excess > 0 {
		for _, e := range c.entries {
			if excess -= e.cost; excess <= 0 {
				return e.expiry - now, false
			}
		}
	}
	if !c.sliding {
		now = (now + c.phase).Truncate(c.period) - c.phase
	}
	c.used, c.entries = c.used+cost, append(c.entries, counted{now + c.period, cost})
	return 0, true
}

func (c *counter) meter(now time.Duration) (limit, remaining float64, reset time.Duration) {
	return c.limit, c.limit - c.used, c.entries[len(c.entries)-1].expiry - now
}

// lifting is a limit that ends.
type lifting struct {
	limiter
	at time.Duration
}

func (l lifting) take(now time.Duration, cost float64) (time.Duration, bool) {
	if now >= l.at {
		return 0, true
	}
	wait, ok := l.limiter.take(now, cost)
	return min(wait, l.at-now), ok
}

// limit makes a run's limiter. The phase, from 0 to 1, says how much of a fixed window has passed at the start.
type limit func(phase float64) limiter

func buckets(rate, burst float64) limit {
	return func(float64) limiter { return &bucket{rate: rate, burst: burst} }
}

func fixed(n float64, period time.Duration) limit {
	return func(phase float64) limiter {
		return &counter{limit: n, period: period, phase: seconds(phase * period.Seconds())}
	}
}

func sliding(n float64, period time.Duration) limit {
	return func(float64) limiter { return &counter{limit: n, period: period, sliding: true} }
}

// hinting is how a provider words a refusal.
type hinting int

const (
	silent       hinting = iota
	alwaysOne            // Retry-After: 1
	wholeSeconds         // the true wait, rounded up
	exact                // the true wait
	withHeaders          // whole seconds, and x-ratelimit-* on every response
)

func (h hinting) String() string {
	return [...]string{"silent", "always 1s", "whole seconds", "exact", "headers"}[h]
}

func (h hinting) stated(wait time.Duration) time.Duration {
	switch h {
	case silent:
		return 0
	case alwaysOne:
		return time.Second
	case exact:
		return wait.Truncate(time.Millisecond) + time.Millisecond
	default:
		return max(seconds(math.Ceil(wait.Seconds())), time.Second)
	}
}

func meterHeader(l limiter, now time.Duration, unit string) http.Header {
	limit, remaining, reset := l.meter(now)
	h := http.Header{}
	h.Set("x-ratelimit-limit-"+unit, fmt.Sprint(int(limit)))
	h.Set("x-ratelimit-remaining-"+unit, fmt.Sprint(int(remaining)))
	h.Set("x-ratelimit-reset-"+unit, reset.String())
	return h
}
