package soak

import (
	"errors"
	"sync"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/starter"
	"github.com/llmretry/llmretry/workflows"
)

const (
	// Once there have been enough calls, they keep coming at extraCallInterval for the faults to hit.
	callInterval, extraCallInterval = 80 * time.Millisecond, 300 * time.Millisecond
	// maxStarting limits how many calls may be waiting to send their first request. On a slow machine, a
	// backlog in the task queue would otherwise break the checks on timing.
	maxStarting = 4
)

// load starts calls until there are enough and the faults are over, and waits for them all.
func (s *soak) load(faultsOver <-chan struct{}) {
	var running sync.WaitGroup
	defer running.Wait()
	start := func(jobs ...job) {
		for _, j := range jobs {
			running.Go(func() { s.runJob(j) })
		}
	}
	if s.size.longTurns > 0 {
		start(s.longAgent())
	}
	starting, ticker := make(chan struct{}, maxStarting), time.NewTicker(callInterval)
	for n, agents, batches := 0, 0, 0; s.ctx.Err() == nil; n++ {
		if n >= s.size.calls {
			select {
			case <-faultsOver:
				return
			default:
				ticker.Reset(extraCallInterval)
			}
		}
		if agents < s.size.agents && n >= agents*s.size.calls*3/4/s.size.agents {
			start(s.nthAgent(agents))
			agents++
		}
		if batches < s.size.batches && n >= batches*s.size.calls/s.size.batches {
			start(s.nthBatch(batches)...)
			batches++
		}
		<-ticker.C
		starting <- struct{}{}
		j := s.nthCall(n)
		j.arrived = sync.OnceFunc(func() { <-starting })
		time.AfterFunc(8*time.Second, j.arrived) // by then it is waiting at the gate, or its worker has died
		start(j)
		s.callsStarted.Add(1)
	}
}

// runJob runs a job to its end, and reconnects if the server restarts.
func (s *soak) runJob(j job) {
	s.provider.expect(j)
	for ; s.ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		err := s.startJob(j)
		if err == nil {
			err = s.temporal.GetWorkflow(s.ctx, j.id, "").Get(s.ctx, nil)
		}
		if _, failed := errors.AsType[*temporal.WorkflowExecutionError](err); failed || err == nil {
			return
		}
	}
}

// startJob does nothing if the job has already been started.
func (s *soak) startJob(j job) (err error) {
	if j.isOwn() {
		options := client.StartWorkflowOptions{ID: j.id, TaskQueue: ownQueue, WorkflowIDReusePolicy: enums.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE}
		_, err = s.temporal.ExecuteWorkflow(s.ctx, options, j.workflowType,
			ownInput{User: j.id, Model: j.model, Stream: j.stream, Calls: j.calls, PromptBytes: j.promptBytes, Policy: j.policy})
		return err
	}
	_, err = s.starter.Start(s.ctx, j.workflowType, j.request(), starter.CallOptions{
		ID: j.id, Provider: j.provider, Policy: j.policy,
		// A tool sends no heartbeats, so only its timeout tells that its worker died.
		Agent: workflows.AgentOptions{ToolTaskQueue: toolQueue, MaxTurns: j.turns, ToolTimeout: policy.Duration(5 * time.Second)},
	})
	return err
}
