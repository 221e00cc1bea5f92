package soak

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// tally counts what happened, for the summary and for missingCoverage.
func (r *record) tally() map[string]int {
	n := map[string]int{"calls in all": len(r.calls)}
	for name, times := range r.faults {
		n["faults: "+name] = times
	}
	for id, w := range r.workflows {
		kind := w.job.kind()
		n[kind+": started"]++
		n[kind+": ended as "+cmp.Or(w.result, "nothing")]++
		n[kind+": calls"] += len(w.calls)
		n[kind+": continued runs"] += len(r.runs[id]) - 1
		n["workflows that had to complete"] += count(w.job.mustComplete)
		n["wrapped calls"] += count(w.job.workflowType == wrappedWorkflow)
	}
	policies := map[int]bool{}
	for _, c := range r.calls {
		if r.workflows[c.id.workflow].job.policy == nil && c.heartbeat == c.policy.Timeouts.Heartbeat.Std() {
			policies[c.policy.Retry.MaxRetries] = true
		}
		r.tallyCall(n, c)
	}
	n["policies"] = len(policies)
	return n
}

func (r *record) tallyCall(n map[string]int, c *call) {
	for i, x := range c.exchanges {
		n["requests"]++
		if x.failure != nil {
			n["failures: "+x.failure.kind]++
		} else if i < len(c.exchanges)-1 {
			n["answers lost: "+r.whyLost(c, x, c.exchanges[i+1])]++
		}
		w := r.workers[x.worker]
		n["requests in flight at a kill"] += count(r.orphaned(c, x))
		n["requests in flight at a stop"] += count(x.start.Before(w.stopping) && x.end.After(w.stopping))
	}
	for x, next := range c.consecutive() {
		n["calls taken over from the first version"] += count(strings.HasPrefix(x.worker, "old") && !strings.HasPrefix(next.worker, "old"))
	}
	for _, a := range c.attempts {
		n["attempts in the "+string(a.Stage)+" stage"]++
		n["attempts at "+a.Target.Provider]++
		n["attempts mended"] += count(a.Mend != "")
	}
	for _, p := range c.commands {
		n["operator commands: "+string(p.action)] += count(p.overlaps(c.span))
	}
	n["answers delivered late"] += count(c.delivered)
}

func count(happened bool) int {
	if happened {
		return 1
	}
	return 0
}

func (r *record) summary() string {
	var lines []string
	for what, n := range r.tally() {
		if n > 0 {
			lines = append(lines, fmt.Sprintf("%s: %d", what, n))
		}
	}
	for name, now := range r.finalUsage {
		lines = append(lines, fmt.Sprintf("usage of %s: from %+v to %+v", name, r.workers[name].baseline, now))
	}
	slices.Sort(lines)
	var slowest time.Duration
	for _, c := range r.calls {
		for _, took := range r.recoveries(c) {
			slowest = max(slowest, took)
		}
	}
	return strings.Join(append(lines, fmt.Sprint("slowest recovery after a kill: ", slowest.Round(time.Millisecond))), "\n")
}

// missingCoverage lists what the soak was meant to exercise and did not.
func (r *record) missingCoverage(size size, upgraded bool) (missing []string) {
	least := map[string]int{
		"call: started": size.calls, "call: ended as completed": size.calls / 2, "wrapped calls": 1,
		"agent: started": size.agents, "agent: continued runs": count(size.largeAgents > 0), "long agent: calls": size.longTurns,
		"fan-out: calls": size.batches * size.fanOut, "large call: calls": count(size.largePayloads), "large fan-out: calls": count(size.largePayloads),
		"attempts in the outage stage": size.batches, "attempts mended": 1, "calls taken over from the first version": count(upgraded) * len(openCalls),
		"requests in flight at a kill": size.rounds, "requests in flight at a stop": size.rounds, "faults: worker killed": size.rounds,
		"policies": 2, "operator commands: retry": 1,
	}
	for _, f := range failures(size.longWait) {
		least["failures: "+f.kind] = 1
	}
	for _, vendor := range strictVendors {
		least["attempts at "+string(vendor)] = size.batches
	}
	n := r.tally()
	for what, want := range least {
		if n[what] < want {
			missing = append(missing, fmt.Sprintf("%s: %d of %d", what, n[what], want))
		}
	}
	for place, sign := range map[string]string{
		"the log of " + survivor: "LLM attempt failed", "/metrics": "llmretry_attempts", "/api/policy": "max_retries",
		"/api/calls": "workflow_id", "/api/attempts": "stage", "the server's files": "[redacted]",
	} {
		if !strings.Contains(r.texts[place], sign) {
			missing = append(missing, fmt.Sprintf("%s never showed %q", place, sign))
		}
	}
	return missing
}
