package workflows

import (
	"cmp"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

// The first version had no lines and no outage wait: each deferred call slept on a timer of
// its own. A call whose policy that version recorded goes on in that way, so that it replays.

const format1Heartbeat = policy.Duration(10 * time.Second)

// hasFormat1Policy goes by a key that every later version records.
func (r *run) hasFormat1Policy() bool { return r.workerPolicy.value.Timeouts.Heartbeat == 0 }

// format1Retry is the default retry stage of the histories that did not record it.
func format1Retry() policy.Retry {
	return policy.Retry{
		Mode: policy.Whitelist, MaxRetries: 5, Multiplier: 2, Jitter: 0.1,
		InitialDelay: policy.Duration(500 * time.Millisecond), MaxDelay: policy.Duration(10 * time.Second),
		RetryAfter: policy.Honor, MaxRetryAfter: policy.Duration(time.Hour),
	}
}

type format1Outage struct {
	// inOutage is set while the call sleeps because its target is down.
	inOutage  bool
	downSince time.Time
}

// givesUpInOutage is true for any outage, except that a format 1 call without a backup
// sleeps through one for up to max_retry_after.
func (c *call) givesUpInOutage(ctx workflow.Context, d *wire.Deferral) bool {
	now := workflow.Now(ctx)
	if c.downSince = cmp.Or(c.downSince, now); !d.Outage {
		c.downSince = time.Time{}
		return false
	}
	return !c.format1 || len(c.backups) > 0 || c.phantomBackup || now.Sub(c.downSince) > c.policy.Retry.MaxRetryAfter.Std()
}

// format1OutageWait spreads a run's calls so that one comes back about every five seconds.
func (c *call) format1OutageWait(ctx workflow.Context) time.Duration {
	now := workflow.Now(ctx)
	spread := time.Duration(c.random(now) * float64(10*time.Second) * float64(len(c.run.open)-1))
	return min(spread, c.policy.Retry.MaxRetryAfter.Std()-now.Sub(c.downSince)).Truncate(time.Millisecond)
}

// wakeFormat1Calls wakes the calls that sleep through an outage of a target that has just answered.
func (c *call) wakeFormat1Calls() {
	if !c.format1 {
		return
	}
	for _, other := range c.run.openCalls() {
		if other.inOutage && other.progress.Target == c.progress.Target {
			other.wake(wire.Steer{})
		}
	}
}
