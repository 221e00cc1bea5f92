package workflows

import (
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/internal/transcript"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

// NewInterceptor is for the plugin. It gives each workflow run its worker's
// current policy and cache, and adds nothing to a run that makes no call.
func NewInterceptor(current func() policy.Policy, cache *transcript.Cache) interceptor.WorkerInterceptor {
	return &workerInterceptor{policy: current, cache: cache}
}

type workerInterceptor struct {
	interceptor.WorkerInterceptorBase
	policy func() policy.Policy
	cache  *transcript.Cache
}

func (w *workerInterceptor) InterceptWorkflow(_ workflow.Context, next interceptor.WorkflowInboundInterceptor) interceptor.WorkflowInboundInterceptor {
	return &inbound{interceptor.WorkflowInboundInterceptorBase{Next: next}, &run{worker: w}}
}

type runKey struct{}

type inbound struct {
	interceptor.WorkflowInboundInterceptorBase
	run *run
}

func (i *inbound) Init(next interceptor.WorkflowOutboundInterceptor) error {
	return i.Next.Init(&outbound{interceptor.WorkflowOutboundInterceptorBase{Next: next}, i.run})
}

func (i *inbound) ExecuteWorkflow(ctx workflow.Context, in *interceptor.ExecuteWorkflowInput) (any, error) {
	result, err := i.Next.ExecuteWorkflow(workflow.WithValue(ctx, runKey{}, i.run), in)
	if !workflow.IsContinueAsNewError(err) {
		i.run.forgetConversations()
	}
	return result, err
}

// ExecuteUpdate is here because a handler's context does not descend from the workflow's.
func (i *inbound) ExecuteUpdate(ctx workflow.Context, in *interceptor.UpdateInput) (any, error) {
	i.run.coroutines++
	defer func() { i.run.coroutines-- }()
	i.run.awaitCopies(ctx)
	return i.Next.ExecuteUpdate(workflow.WithValue(ctx, runKey{}, i.run), in)
}

func (i *inbound) ValidateUpdate(ctx workflow.Context, in *interceptor.UpdateInput) error {
	defer i.run.startReading()()
	return i.Next.ValidateUpdate(ctx, in)
}

func (i *inbound) HandleQuery(ctx workflow.Context, in *interceptor.HandleQueryInput) (any, error) {
	defer i.run.startReading()()
	return i.Next.HandleQuery(ctx, in)
}

type outbound struct {
	interceptor.WorkflowOutboundInterceptorBase
	run *run
}

// Go has the user's coroutines wait for any transcript that is being copied.
func (o *outbound) Go(ctx workflow.Context, name string, f func(workflow.Context)) workflow.Context {
	if name == wire.SteerSignal || name == wire.CopyActivity || name == "root" {
		return o.Next.Go(ctx, name, f)
	}
	o.run.coroutines++
	return o.Next.Go(ctx, name, func(ctx workflow.Context) {
		o.run.awaitCopies(ctx)
		f(ctx)
		o.run.coroutines--
	})
}

func (r *run) awaitCopies(ctx workflow.Context) {
	awaitRegardless(ctx, func() bool { return r.copies == 0 })
}

func (r *run) startReading() (stop func()) {
	r.reading = true
	return func() { r.reading = false }
}

func runOf(ctx workflow.Context) (*run, error) {
	r, ok := ctx.Value(runKey{}).(*run)
	if ok {
		return r, r.start(ctx)
	}
	const advice = "add the llmretry plugin to the Plugins option of this workflow's worker or replayer"
	if workflow.IsReplaying(ctx) {
		panic(advice) // an error would surface only as a puzzling mismatch with history
	}
	return nil, invalid(advice)
}
