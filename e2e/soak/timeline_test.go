package soak

import (
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

// whyLost returns the documented reason why a response was not recorded, or "" if there is none. A
// response that is in history is never lost, though a worker that was stalled may not know of it.
func (r *record) whyLost(c *call, x, next *exchange) string {
	killed := r.workers[x.worker].killed
	switch {
	case c.timedOut(x):
		return "past the request's timeout"
	case r.workers[next.worker].stalled(span{next.start, next.start}):
		return "a stalled worker came back"
	case c.logged(x) != nil:
		return ""
	case !killed.IsZero() && killed.Before(next.start):
		return "its worker died"
	case r.workers[x.worker].stalled(span{x.start, next.start}):
		return "its worker was stalled"
	case r.longOutage(c, span{x.start, next.start}):
		return "the server was down too long"
	default:
		return ""
	}
}

// longOutage reports whether the server was down for long enough to miss a heartbeat.
func (r *record) longOutage(c *call, during span) bool {
	return r.downtime(during) > c.heartbeat/2
}

// downtime adds up the server's outages that touch a span.
func (r *record) downtime(during span) (total time.Duration) {
	for _, outage := range r.outages {
		if outage.overlaps(during) {
			total += outage.length()
		}
	}
	return total
}

func (p *process) stalled(during span) bool { return slices.ContainsFunc(p.stalls, during.overlaps) }

// outageRequests is how many refusals the outage wait may add to the budget. Those are one for each
// round, as many again for being woken by other calls' answers, and one for each retry-now.
func (c *call) outageRequests() int {
	if timeout := c.policy.Outage.Timeout; timeout == nil || *timeout == 0 {
		return 0
	}
	rounds := 0
	for waited, wait := time.Duration(0), c.policy.Fallback.InitialDelay.Std(); waited < c.length(); wait = min(2*wait, time.Minute) {
		rounds, waited = rounds+1, waited+wait
	}
	return 2*rounds + c.countCommands(wire.RetryNow, c.span)
}

// orphaned reports whether x's worker was killed before the call got past x.
func (r *record) orphaned(c *call, x *exchange) bool {
	killed := r.workers[x.worker].killed
	return !killed.IsZero() && c.logged(x) == nil && c.nextProgress(x).After(killed)
}

// recoveries yields each request whose worker was killed, and how long its call took to send another or to
// end. It skips throttledModel and models that are down, for which calls may correctly wait longer.
func (r *record) recoveries(c *call) iter.Seq2[*exchange, time.Duration] {
	return func(yield func(*exchange, time.Duration) bool) {
		for _, x := range c.exchanges {
			if !r.orphaned(c, x) || strings.HasSuffix(x.target, throttledModel) || x.failure == overloaded {
				continue
			}
			killed := r.workers[x.worker].killed
			if !yield(x, c.nextProgress(x).Sub(killed)-r.backlog(c, killed.Add(c.heartbeat))) {
				return
			}
		}
	}
}

// backlog is how long a retry of c that was due at some time had to wait behind fan-outs on its task queue.
// That lasts until each of their calls from before then has sent a request.
func (r *record) backlog(c *call, due time.Time) (wait time.Duration) {
	if !r.workflows[c.id.workflow].job.isOwn() {
		return 0
	}
	for _, other := range r.calls {
		if r.workflows[other.id.workflow].job.kind() == "fan-out" && other.from.Before(due) && len(other.exchanges) > 0 {
			wait = max(wait, other.exchanges[0].start.Sub(due))
		}
	}
	return wait
}

// maxRecoveryTime allows one heartbeat timeout to notice a dead worker, and as long again to retry.
func (c *call) maxRecoveryTime() time.Duration { return 2 * c.heartbeat }

func (c *call) nextProgress(x *exchange) time.Time {
	if i := slices.Index(c.exchanges, x); i+1 < len(c.exchanges) {
		return c.exchanges[i+1].start
	}
	return c.to
}

// consecutive yields each pair of consecutive requests.
func (c *call) consecutive() iter.Seq2[*exchange, *exchange] {
	return func(yield func(x, next *exchange) bool) {
		for i := 1; i < len(c.exchanges) && yield(c.exchanges[i-1], c.exchanges[i]); {
			i++
		}
	}
}

func (c *call) logged(x *exchange) *policy.Attempt {
	if i := slices.IndexFunc(c.attempts, func(a policy.Attempt) bool { return a.RequestID == x.id }); i >= 0 {
		return &c.attempts[i]
	}
	return nil
}

// timedOut reports whether the worker gave x all the time that the policy allows.
func (c *call) timedOut(x *exchange) bool {
	return slices.ContainsFunc(c.attempts, func(a policy.Attempt) bool {
		took := span{a.Time.Add(-time.Millisecond), a.Time.Add(a.Duration.Std() + time.Millisecond)}
		return a.Code == classify.Timeout && took.overlaps(span{x.start, x.start}) &&
			(a.Duration >= c.policy.Timeouts.Idle || c.pastDeadline(took.to))
	})
}

// pastDeadline counts from a little before the first activity, as the workflow does.
func (c *call) pastDeadline(at time.Time) bool {
	limit := c.policy.Timeouts.Call.Std()
	return limit > 0 && at.Sub(c.from) > limit-time.Second
}

func (c *call) countCommands(action wire.Action, during span) (n int) {
	for _, p := range c.commands {
		n += count(p.action == action && p.overlaps(during))
	}
	return n
}
