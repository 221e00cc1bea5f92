package soak

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/history/v1"
	"google.golang.org/protobuf/proto"

	"github.com/llmretry/llmretry/policy"
)

// record is the input to the checks.
type record struct {
	calls []*call
	// results and runs are keyed by workflow ID.
	results map[string]string
	runs    map[string][]*history.History
	workers map[string]*process
	outages []span
	// texts must not contain the API key. They are keyed by where they came from.
	texts map[string]string
	// finalUsage has the resource usage of the workers that were still running at the end.
	finalUsage map[string]usage
}

// call joins what history, the provider and the operator know of one call.
type call struct {
	span
	id       callID
	policy   policy.Policy
	attempts []policy.Attempt
	// heartbeat is the heartbeat timeout of its activities.
	heartbeat time.Duration

	exchanges []*exchange
	commands  []command
}

func (s *soak) record() *record {
	s.provider.Close() // which also closes the workers' idle connections
	r := &record{
		results: map[string]string{}, runs: map[string][]*history.History{}, workers: map[string]*process{},
		outages: s.outages, texts: map[string]string{}, finalUsage: map[string]usage{},
	}
	exchanges := maps.Clone(s.provider.exchanges)
	for _, id := range slices.Sorted(maps.Keys(s.provider.jobs)) {
		for _, c := range r.addWorkflow(s, id) {
			c.exchanges, c.commands = exchanges[c.id], s.operator.commands[id]
			delete(exchanges, c.id)
		}
	}
	require.Empty(s.t, exchanges, "the provider got requests that no history accounts for")

	for _, w := range s.workers {
		r.workers[w.name] = w
		if w.alive() {
			r.finalUsage[w.name] = s.settledUsage(w)
		}
		// The servers' logs are skipped, because they contain only races within Temporal's own code.
		r.texts["the log of "+w.name] = w.log()
	}
	for path, pages := range s.operator.responses {
		r.texts[path] = string(pages)
	}
	r.texts["the server's files"] = readStore(s.t, s.dir)
	return r
}

func (r *record) addWorkflow(s *soak, id string) []*call {
	runs, err := fetchRuns(s.t.Context(), s.temporal, id)
	require.NoError(s.t, err, id)
	log, err := readWorkflowLog(id, runs)
	require.NoError(s.t, err, id)
	r.calls, r.results[id], r.runs[id] = append(r.calls, log.calls...), log.result, runs
	r.texts["the history of "+id] = encode(s.t, runs...)
	return log.calls
}

func encode[M proto.Message](t require.TestingT, messages ...M) string {
	var all []byte
	for _, message := range messages {
		encoded, err := proto.Marshal(message)
		require.NoError(t, err)
		all = append(all, encoded...)
	}
	return string(all)
}

// readStore also finds what history does not keep: heartbeats, and failures that were retried.
func readStore(t require.TestingT, dir string) string {
	var all []byte
	for _, name := range []string{"temporal.db", "temporal.db-wal"} {
		data, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		all = append(all, data...)
	}
	return string(all)
}

// settledUsage returns a worker's resource usage once it is near its baseline, or after 20 s.
func (s *soak) settledUsage(w *process) usage {
	for deadline := time.Now().Add(20 * time.Second); ; time.Sleep(200 * time.Millisecond) {
		now, err := w.usage()
		require.NoError(s.t, err, "%s has died", w.name)
		if now.near(w.baseline) || time.Now().After(deadline) {
			return now
		}
	}
}

// tally counts what happened, for the summary and for missingCoverage.
func (r *record) tally() map[string]int {
	n := map[string]int{"server restarts": len(r.outages)}
	for id, result := range r.results {
		kind, _, _ := strings.Cut(id, "-")
		n[kind+"s"]++
		n[kind+"s ended as "+cmp.Or(result, "nothing")]++
		n["continued runs"] += len(r.runs[id]) - 1
	}
	policies := map[int]bool{}
	for _, c := range r.calls {
		policies[c.policy.Retry.MaxRetries] = true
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
		for _, a := range c.attempts {
			n["attempts in the "+string(a.Stage)+" stage"]++
			n["attempts after failover"] += count(a.Target.Provider == "backup")
		}
		for _, p := range c.commands {
			n["operator commands: "+string(p.action)] += count(c.id.turn == 0)
		}
	}
	n["policies"] = len(policies)
	for _, w := range r.workers {
		n["kills"] += count(!w.killed.IsZero())
		n["graceful stops"] += count(!w.stopped.IsZero())
	}
	return n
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
		lines = append(lines, fmt.Sprintf("%s: %d", what, n))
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
func (r *record) missingCoverage(size size) (missing []string) {
	least := map[string]int{
		"calls": size.calls, "agents": size.agents, "continued runs": count(size.largeAgents > 0), "policies": 2,
		"requests in flight at a kill": size.rounds, "requests in flight at a stop": size.rounds, "server restarts": size.rounds,
		"operator commands: retry": 1, "calls ended as completed": size.calls / 2,
	}
	for _, f := range failures(size.longWait) {
		least["failures: "+f.kind] = 1
	}
	n := r.tally()
	for what, want := range least {
		if n[what] < want {
			missing = append(missing, fmt.Sprintf("%s: %d of %d", what, n[what], want))
		}
	}
	for place, sign := range map[string]string{
		"the log of w0": "LLM attempt failed", "/metrics": "llmretry_attempts", "/api/policy": "max_retries",
		"/api/calls": "workflow_id", "/api/attempts": "stage", "the server's files": "[redacted]",
	} {
		if !strings.Contains(r.texts[place], sign) {
			missing = append(missing, fmt.Sprintf("%s never showed %q", place, sign))
		}
	}
	return missing
}
