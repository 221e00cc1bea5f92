package backend

import (
	"context"

	"github.com/llmretry/llmretry/internal/embedded"
	"github.com/llmretry/llmretry/starter"
)

// RunQueue returns the task queue of a call that `llmretry run` makes itself.
// Only a run with the same id polls it.
func RunQueue(id string) string { return "llmretry-run-" + id }

// DevPolls reports whether `llmretry dev` is running and polls a task queue.
// If so, the queue has a worker, however slowly that answers.
func (s *Server) DevPolls(queue string) bool {
	return queue == starter.DefaultTaskQueue && !s.Outside() && embedded.Announced(s.Dir)
}

// Steer is [starter.Client.Steer], except that it terminates a canceled call whose
// `llmretry run` has exited. No worker would ever come to end that call.
func (s *Server) Steer(ctx context.Context, action starter.Action, calls []starter.Call, options starter.SteerOptions) []starter.SteerResult {
	results := s.Starter("").Steer(ctx, action, calls, options)
	for i, call := range calls {
		result := &results[i]
		result.NoWorker = result.NoWorker && !s.DevPolls(call.TaskQueue)
		if result.NoWorker && action == starter.Cancel && call.TaskQueue == RunQueue(call.WorkflowID) {
			result.NoWorker, result.Err = false, s.Client.TerminateWorkflow(ctx, call.WorkflowID, call.RunID, "llmretry cancel")
		}
	}
	return results
}
