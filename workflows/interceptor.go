package workflows

import (
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/internal/host"
)

func init() {
	host.NewWorkflowInterceptor = func(h *host.Host) interceptor.WorkerInterceptor { return &workerInterceptor{host: h} }
	host.RegisterWorkflows = register
}

// workerInterceptor gives each workflow run its worker's policy and cache. It
// adds no command to a run that makes no call.
type workerInterceptor struct {
	interceptor.WorkerInterceptorBase
	host *host.Host
}

func (w *workerInterceptor) InterceptWorkflow(_ workflow.Context, next interceptor.WorkflowInboundInterceptor) interceptor.WorkflowInboundInterceptor {
	// This runs before the workflow's code, which never reads the file itself. So a
	// workflow that is started after the file was saved has the new policy.
	w.host.Config.Latest()
	return &inbound{interceptor.WorkflowInboundInterceptorBase{Next: next}, &run{host: w.host}}
}

// ownCoroutine names the coroutines that run none of the user's code.
const ownCoroutine = "llmretry"

type (
	runKey struct{}
	// updateKey has an Update's ID. The SDK's own way to ask panics outside a handler.
	updateKey struct{}
)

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
	i.run.awaitTurn(ctx)
	ctx = workflow.WithValue(ctx, updateKey{}, workflow.GetCurrentUpdateInfo(ctx).ID)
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
	if name == ownCoroutine || name == "root" {
		return o.Next.Go(ctx, name, f)
	}
	o.run.coroutines++
	return o.Next.Go(ctx, name, func(ctx workflow.Context) {
		o.run.awaitTurn(ctx)
		f(ctx)
		o.run.coroutines--
	})
}

// SideEffect waits first, because its function may read a transcript and cannot wait itself.
func (o *outbound) SideEffect(ctx workflow.Context, f func(workflow.Context) any) converter.EncodedValue {
	o.run.awaitCopies(ctx)
	return o.Next.SideEffect(ctx, f)
}

func (o *outbound) SideEffectWithOptions(ctx workflow.Context, options workflow.SideEffectOptions, f func(workflow.Context) any) converter.EncodedValue {
	o.run.awaitCopies(ctx)
	return o.Next.SideEffectWithOptions(ctx, options, f)
}

func (o *outbound) MutableSideEffect(ctx workflow.Context, id string, f func(workflow.Context) any, equal func(a, b any) bool) converter.EncodedValue {
	o.run.awaitCopies(ctx)
	return o.Next.MutableSideEffect(ctx, id, f, equal)
}

func (o *outbound) MutableSideEffectWithOptions(ctx workflow.Context, id string, options workflow.MutableSideEffectOptions,
	f func(workflow.Context) any, equal func(a, b any) bool,
) converter.EncodedValue {
	o.run.awaitCopies(ctx)
	return o.Next.MutableSideEffectWithOptions(ctx, id, options, f, equal)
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
