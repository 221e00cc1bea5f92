package workflows

import (
	"encoding/json"

	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

// Option changes one call, or every call of a conversation or an agent.
type Option func(*options)

type options struct {
	provider string
	// wrappedModel is the model of a wrapped activity, whose argument llmretry cannot read.
	wrappedModel string
	taskQueue    string
	fields       []wire.Field
	patch        json.RawMessage
	edits        []func(*policy.Policy)
	shrink       Shrinker
	tools        []Tool
	// checkAnswer is [ChatJSON]'s.
	checkAnswer func(body json.RawMessage) error
	// stored is set if the request is already in history, as the workflow's input.
	stored bool
}

func newOptions(opts []Option) options {
	var o options
	for _, opt := range opts {
		opt(&o)
	}
	return o
}

// WithProvider sends the request to a provider that the worker has configured,
// rather than to its default one.
func WithProvider(name string) Option { return func(o *options) { o.provider = name } }

// WithModel names the model of a wrapped activity, which finds it in its target.
// With this or [WithProvider], the call is paced and can fail over. Other calls have
// their model in the request, and refuse it.
func WithModel(name string) Option { return func(o *options) { o.wrappedModel = name } }

// WithField sets a top-level field of the request, for what go-openai's types
// cannot say: WithField("temperature", 0), or a vendor's own field. [Do] refuses it.
func WithField(name string, value any) Option {
	return func(o *options) { o.fields = append(o.fields, wire.Field{Name: name, Value: value}) }
}

// WithPolicy edits a copy of the worker's policy. edit is workflow code, so it
// must be deterministic.
func WithPolicy(edit func(*policy.Policy)) Option {
	return func(o *options) { o.edits = append(o.edits, edit) }
}

// WithTaskQueue runs the attempts on another task queue than the workflow's,
// such as one whose workers hold the keys. The policy is still that of the
// workflow's worker.
func WithTaskQueue(name string) Option { return func(o *options) { o.taskQueue = name } }

// OnOverflow has [Chat], a conversation or an agent shrink its messages and ask
// again when they exceed the model's context window. [DropOldest] is one way.
// Calls that have no messages refuse it.
func OnOverflow(shrink Shrinker) Option { return func(o *options) { o.shrink = shrink } }

// WithTools declares tools in the request of a conversation or an agent, and says how
// they run. They replace any declarations of the same names.
func WithTools(tools ...Tool) Option { return func(o *options) { o.tools = append(o.tools, tools...) } }

// apply returns the worker's policy with this call's overrides.
func (o options) apply(ctx workflow.Context, p policy.Policy) (policy.Policy, error) {
	var err error
	if len(o.patch) > 0 {
		p, err = p.Patch(patchAsRecorded(ctx, o.patch))
	}
	for i := 0; err == nil && i < len(o.edits); i++ {
		p, err = p.With(o.edits[i])
	}
	if err != nil {
		return p, invalid("the call's policy is invalid: %v", err)
	}
	return p, nil
}

func errModelInOptions() error {
	return invalid("WithModel applies only to Do: set the model in the request")
}

// check refuses an option that a lone call to this API, or to a wrapped activity, cannot apply.
func (o options) check(ctx workflow.Context, api answer.API) error {
	switch {
	case api != "" && o.wrappedModel != "":
		return errModelInOptions()
	case len(o.tools) > 0:
		return invalid("WithTools applies only to conversations and agents")
	case len(o.wrappedModel) > wire.MaxModelName:
		return invalid("the model's name is over %d bytes long", wire.MaxModelName)
	case api == "" && len(o.fields) > 0 && optionsAreChecked.applies(ctx):
		return invalid("WithField does not apply to Do: set %s in the activity's argument", o.fields[0].Name)
	case api != answer.Chat && o.shrink != nil && optionsAreChecked.applies(ctx):
		return invalid("OnOverflow applies only to Chat, conversations and agents")
	default:
		return nil
	}
}
