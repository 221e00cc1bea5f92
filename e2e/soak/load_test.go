package soak

import (
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.temporal.io/sdk/temporal"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/starter"
	"github.com/llmretry/llmretry/workflows"
)

const (
	callInterval = 80 * time.Millisecond
	// maxStarting limits how many calls may be waiting to send their first request. On a slow machine, a
	// backlog in the task queue would otherwise break the checks on timing.
	maxStarting = 4
	models      = 16
)

// job is a workflow to run, and how the provider treats it.
type job struct {
	id, workflowType, model string
	stream                  bool
	// turns and toolBytes are an agent's.
	turns, toolBytes int

	// firstFailure, if set, is the response to the first request.
	firstFailure *failure
	failureRate  float64
	// arrived, if set, is called at each request.
	arrived func()
}

// stuckCall ends only when the operator sends retry-now. All other operator actions depend on timing.
var stuckCall = job{id: "call-stuck", workflowType: workflows.ChatWorkflow, model: "stuck", firstFailure: &failure{
	kind: "long wait", code: classify.RateLimit, wait: 30 * time.Minute, step: llmtest.Fail(429, "Slow down").RetryAfter(30 * time.Minute),
}}

// nthCall gives the first calls one failure each, in order, so that even a short soak covers them all.
func (s *soak) nthCall(n int) job {
	random := seededRand(s.seed, "call", n)
	types := []string{workflows.ChatWorkflow, workflows.ChatWorkflow, workflows.ChatWorkflow, workflows.ResponsesWorkflow, workflows.EmbeddingsWorkflow}
	j := job{id: fmt.Sprint("call-", n), workflowType: types[random.IntN(len(types))], model: fmt.Sprint("model-", n%models), failureRate: 0.25}
	j.stream = j.workflowType != workflows.EmbeddingsWorkflow && random.IntN(2) == 0
	if random.IntN(10) == 0 {
		j.failureRate = 0.85 // enough to get through the stages
	}
	if n%50 == 49 {
		j.model = throttledModel
	}
	if all := s.provider.failures; n < len(all) || j.model == throttledModel && n > 50 {
		j.firstFailure = &all[n%len(all)]
		for n >= len(all) && !j.firstFailure.blocksTarget {
			j.firstFailure = &all[random.IntN(len(all))]
		}
		if j.firstFailure.streamed {
			j.workflowType, j.stream = workflows.ChatWorkflow, true
		}
		if j.firstFailure.blocksTarget {
			j.model = throttledModel
		}
	}
	return j
}

func (s *soak) nthAgent(n int) job {
	j := job{
		id: fmt.Sprint("agent-", n), workflowType: workflows.AgentWorkflow, model: fmt.Sprint("model-", n%models),
		stream: n%2 == 1, turns: s.size.turns, toolBytes: 2 << 10, failureRate: 0.15,
	}
	if n < s.size.largeAgents {
		j.toolBytes = 160 << 10
	}
	return j
}

func (j job) streamedChat() bool { return j.stream && j.workflowType != workflows.ResponsesWorkflow }

// request names its workflow in "user", which is how the provider tells calls apart.
func (j job) request() json.RawMessage {
	rest := `"input":"hello"`
	switch j.workflowType {
	case workflows.ChatWorkflow:
		rest = `"messages":[{"role":"user","content":"hello"}]`
	case workflows.AgentWorkflow:
		rest = `"tools":[{"type":"function","function":{"name":"fetch"}}],"messages":[{"role":"user","content":"hello"}]`
	}
	return fmt.Appendf(nil, `{"user":%q,"model":%q,"stream":%t,%s}`, j.id, j.model, j.stream, rest)
}

// load starts calls until there are enough and the faults are over, and waits for them all.
func (s *soak) load(faultsOver <-chan struct{}) {
	var running sync.WaitGroup
	defer running.Wait()
	starting, ticks := make(chan struct{}, maxStarting), time.Tick(callInterval)
	for n, agents := 0, 0; s.ctx.Err() == nil; n++ {
		select {
		case <-faultsOver:
			if n >= s.size.calls {
				return
			}
		default:
		}
		if agents < s.size.agents && n >= agents*s.size.calls*3/4/s.size.agents {
			agent := s.nthAgent(agents)
			running.Go(func() { s.runJob(agent) })
			agents++
		}
		<-ticks
		starting <- struct{}{}
		j := s.nthCall(n)
		j.arrived = sync.OnceFunc(func() { <-starting })
		time.AfterFunc(8*time.Second, j.arrived) // by then it is waiting at the gate, or its worker has died
		running.Go(func() { s.runJob(j) })
	}
}

// runJob runs a job to its end, and reconnects if the server restarts.
func (s *soak) runJob(j job) {
	s.provider.expect(j)
	options := starter.CallOptions{ID: j.id, Agent: workflows.AgentOptions{
		ToolTaskQueue: toolQueue, MaxTurns: j.turns,
		// A tool sends no heartbeats, so only its timeout tells that its worker died.
		ToolTimeout: policy.Duration(5 * time.Second),
	}}
	for ; s.ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		_, err := s.starter.Start(s.ctx, j.workflowType, j.request(), options)
		if err == nil {
			err = s.temporal.GetWorkflow(s.ctx, j.id, "").Get(s.ctx, nil)
		}
		if _, failed := errors.AsType[*temporal.WorkflowExecutionError](err); failed || err == nil {
			return
		}
	}
}
