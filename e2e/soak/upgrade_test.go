package soak

import (
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/e2e/cluster"
	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/starter"
	"github.com/llmretry/llmretry/workflows"
)

// firstVersion is the oldest commit whose calls today's workers must be able to finish.
const firstVersion = "02b2ceb14e311a94548a7b6999304d08de1e0ba6"

// firstPolicy waits long enough that no call can end before the upgrade.
const firstPolicy = `
retry: {max_retries: 1, initial_delay: 50ms}
fallback: {initial_delay: 30m, max_delay: 30m}
hold: {codes: [QUOTA], timeout: 1h}`

// openCall is a call that the first version's workers leave in some state, after so many requests.
type openCall struct {
	name           string
	state          starter.State
	turn, requests int
	failure        *failure
}

var openCalls = []openCall{
	{name: "inflight", state: starter.Running, requests: 1, failure: &failure{kind: "stall", code: classify.Timeout, step: llmtest.Step{Stall: true}}},
	{name: "held", state: starter.Held, requests: 1, failure: emptyAccount},
	{name: "stuck", state: starter.Waiting, requests: 1, failure: halfHourWait},
	{name: "fallback_stuck", state: starter.Waiting, requests: 2, failure: overloaded},
	{name: "agent_stuck", state: starter.Waiting, turn: 3, requests: 1, failure: halfHourWait},
}

func (c openCall) job() job {
	j := job{id: "upgraded call-" + c.name, workflowType: workflows.ChatWorkflow, model: c.name, script: failTurn(c.turn, c.requests, c.failure), mustComplete: true}
	if c.turn > 0 {
		j.workflowType, j.turns, j.toolBytes = workflows.AgentWorkflow, 2*c.turn, 2<<10
	}
	return j
}

// leaveCallsOfFirstVersion has two of that version's workers open the calls, and then stops one and
// kills the other. Both go before a new one starts, since they cannot follow it.
func (s *soak) leaveCallsOfFirstVersion(running *sync.WaitGroup) {
	program := s.buildFirstVersion()
	s.writeConfig(firstPolicy)
	idle, busy := s.spawnWorker(program, "old0"), s.spawnWorker(program, "old1")
	for _, c := range openCalls {
		running.Go(func() { s.runJob(c.job()) })
	}
	require.EventuallyWithT(s.t, func(t *assert.CollectT) {
		listed, err := s.starter.List(s.ctx, starter.Filter{})
		require.NoError(t, err)
		for _, c := range openCalls {
			id := c.job().id
			assert.Len(t, s.provider.exchangesOf(callID{id, c.turn}), c.requests, id)
			state := starter.Running // the list leaves out a first attempt
			if i := slices.IndexFunc(listed, func(l starter.Call) bool { return l.WorkflowID == id }); i >= 0 {
				state = listed[i].State
			}
			assert.Equal(t, c.state, state, id)
		}
	}, 2*time.Minute, 500*time.Millisecond)

	if s.provider.exchangesOf(callID{openCalls[0].job().id, 0})[0].worker == idle.name {
		idle, busy = busy, idle
	}
	require.NoError(s.t, idle.stop(func() {}))
	busy.kill()
}

// buildFirstVersion returns that commit's soak, which can be a worker as this one can.
func (s *soak) buildFirstVersion() (program string) {
	dir := s.t.TempDir()
	archive, program := filepath.Join(dir, "source.tar"), filepath.Join(dir, "soak.test")
	cluster.Output(s.t, exec.Command("git", "-C", cluster.Root(s.t), "archive", "--output", archive, firstVersion))
	cluster.Output(s.t, exec.Command("tar", "-x", "-f", archive, "-C", dir))
	cluster.Output(s.t, exec.Command("go", "test", "-C", dir, "-c", "-vet=off", "-ldflags=-s -w", "-o", program, "./e2e/soak"))
	return program
}
