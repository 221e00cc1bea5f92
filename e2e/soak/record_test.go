package soak

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/api/serviceerror"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/llmretry/llmretry/policy"
)

// record is the input to the checks.
type record struct {
	calls []*call
	// workflows and runs are keyed by workflow ID.
	workflows map[string]*workflowLog
	runs      map[string][]*history.History
	workers   map[string]*process
	outages   []span
	faults    map[string]int
	// texts must not contain the API key. They are keyed by where they came from.
	texts map[string]string
	// finalUsage has the resource usage of the workers that were still running at the end.
	finalUsage map[string]usage
}

// call joins what history, the provider and the operator know of one call.
type call struct {
	span
	id callID
	// number is the one that it has within its run.
	number   int
	policy   policy.Policy
	attempts []policy.Attempt
	// heartbeat is the heartbeat timeout of its activities.
	heartbeat time.Duration
	// delivered is true if a worker has sent it an answer whose activity had timed out.
	delivered bool

	exchanges []*exchange
	commands  []command
}

var deadlockReport = regexp.MustCompile(`Workflow panic(.*TMPRL1101)`)

func (s *soak) record() *record {
	s.provider.close() // which also closes the workers' idle connections
	r := &record{
		workflows: map[string]*workflowLog{}, runs: map[string][]*history.History{}, workers: map[string]*process{},
		outages: s.outages, faults: s.faults, texts: map[string]string{}, finalUsage: map[string]usage{},
	}
	exchanges := maps.Clone(s.provider.exchanges)
	ids := slices.Sorted(maps.Keys(s.provider.jobs))
	for i, runs := range s.fetchAll(ids) {
		for _, c := range r.addWorkflow(s.t, s.provider.jobs[ids[i]], runs) {
			c.exchanges = exchanges[c.id]
			c.commands = slices.DeleteFunc(slices.Clone(s.operator.commands[ids[i]]), func(p command) bool { return p.call != c.number })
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
		if len(w.stalls) > 0 { // to the SDK, a stall in a workflow task looks like a deadlock
			r.texts["the log of "+w.name] = deadlockReport.ReplaceAllString(w.log(), "$1")
		}
	}
	for path, pages := range s.operator.responses {
		r.texts[path] = string(pages)
	}
	r.texts["the server's files"] = readStore(s.t, s.storeDir)
	return r
}

// fetchAll returns the runs of each workflow.
func (s *soak) fetchAll(ids []string) [][]*history.History {
	runs := make([][]*history.History, len(ids))
	var fetching errgroup.Group
	fetching.SetLimit(8)
	for i, id := range ids {
		fetching.Go(func() (err error) {
			runs[i], err = fetchRuns(s.t.Context(), s.temporal, id)
			if _, missing := errors.AsType[*serviceerror.NotFound](err); missing {
				return nil // it then counts as a call that did not end
			}
			return err
		})
	}
	require.NoError(s.t, fetching.Wait())
	return runs
}

func (r *record) addWorkflow(t require.TestingT, j job, runs []*history.History) []*call {
	log, err := readWorkflowLog(j, runs)
	require.NoError(t, err, j.id)
	r.calls, r.workflows[j.id], r.runs[j.id] = append(r.calls, log.calls...), log, runs
	r.texts["the history of "+j.id] = encode(t, runs...)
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
	var all strings.Builder
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var data []byte
			data, err = os.ReadFile(path)
			all.Write(data)
		}
		if errors.Is(err, fs.ErrNotExist) { // the database is still running
			return nil
		}
		return err
	}))
	return all.String()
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
