package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/internal/host"
)

// scheduled is a call's or a tool's activity.
type scheduled struct {
	workflow.Future
	run     *run
	options workflow.ActivityOptions
}

// reserve waits until the run has room for one more activity of the usual weight, and adds that to its load.
func (r *run) reserve(ctx workflow.Context) error {
	err := workflow.Await(ctx, func() bool { return r.load < capacity })
	if err == nil {
		r.load++
	}
	return err
}

func (r *run) schedule(ctx workflow.Context, options workflow.ActivityOptions, activity, input any) *scheduled {
	return &scheduled{workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, options), activity, input), r, options}
}

// await gets the activity's result, and tells the activity how it ended.
func (s *scheduled) await(ctx workflow.Context, result any) error {
	if s.options.WaitForCancellation && workflow.Await(ctx, s.IsReady) != nil {
		s.tell(ctx, host.Canceling)
	}
	err := s.Get(ctx, nil)
	if err == nil && result != nil {
		err = withoutDeadlockDetection(ctx, func() error { return s.Get(ctx, result) })
	}
	if err == nil {
		s.tell(ctx, host.Received)
	} else if ctx.Err() != nil {
		s.tell(ctx, host.Canceling)
	}
	return err
}

// tell reaches the activity only if it is on this worker. No command depends on it.
func (s *scheduled) tell(ctx workflow.Context, news host.News) {
	if !workflow.IsReplaying(ctx) {
		//workflowcheck:ignore it never blocks, and no command depends on it
		s.run.host.Listeners.Tell(host.ActivityKey{RunID: s.run.info.WorkflowExecution.RunID, ActivityID: s.options.ActivityID}, news)
	}
}
