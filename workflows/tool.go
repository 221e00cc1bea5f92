package workflows

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"

	"github.com/sashabaranov/go-openai"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/internal/output"
)

// Tool is a Go function that a model may call. Give it to [WithTools].
//
// The schema of its arguments is inferred from the struct that it takes, in which a
// field's jsonschema tag is its description, and a field with omitempty is optional.
// Arguments that do not fit go back to the model, and so does the function's error.
// A string result reaches the model as it is, []openai.ChatMessagePart as text and
// pictures, and anything else as JSON.
type Tool struct {
	definition openai.FunctionDefinition
	// err is why the tool cannot be declared.
	err error
	// run returns what the model is told. An error is one that ends the loop.
	run func(ctx workflow.Context, box *toolbox, arguments json.RawMessage) (toolResult, error)
}

// ActivityTool is a tool that runs as an activity, which you register as usual. What
// options leave unset is taken from the [AgentOptions].
func ActivityTool[In, Out any](name, description string, fn func(context.Context, In) (Out, error), options workflow.ActivityOptions) Tool {
	return newTool(name, description, func(ctx workflow.Context, box *toolbox, in In) (toolResult, error) {
		return box.runActivity(ctx, name, fn, in, options)
	})
}

// WorkflowTool is a tool that is workflow code. It may wait for a signal or an Update,
// or run child workflows and activities, for as long as it likes.
func WorkflowTool[In, Out any](name, description string, fn func(workflow.Context, In) (Out, error)) Tool {
	return newTool(name, description, func(ctx workflow.Context, _ *toolbox, in In) (toolResult, error) {
		out, err := fn(ctx, in)
		if err != nil {
			return toolFailed(name, err), nil
		}
		return resultOfValue(out), nil
	})
}

var toolName = regexp.MustCompile(`^[\w-]{1,64}$`)

func newTool[In any](name, description string, run func(workflow.Context, *toolbox, In) (toolResult, error)) Tool {
	schema, err := output.SchemaOf[In]()
	if !toolName.MatchString(name) {
		err = fmt.Errorf("its name must match %s", toolName)
	}
	return Tool{
		definition: openai.FunctionDefinition{Name: name, Description: description, Parameters: schema.JSON}, err: err,
		run: func(ctx workflow.Context, box *toolbox, arguments json.RawMessage) (toolResult, error) {
			in, err := output.Decode[In](schema, arguments)
			if err != nil {
				// Which of several faults the validator names is chance, so history must keep it.
				var fault string
				_ = workflow.SideEffect(ctx, func(workflow.Context) any { return err.Error() }).Get(&fault)
				return toolError("invalid arguments for %s: %s", name, fault), nil
			}
			return run(ctx, box, in)
		},
	}
}

// declare returns a request with tools among its own.
func declare(request []byte, tools []Tool) ([]byte, error) {
	if len(tools) == 0 {
		return request, nil
	}
	var declared []any
	for _, own := range gjson.GetBytes(request, "tools").Array() {
		if findTool(tools, own.Get("function.name").Str) < 0 {
			declared = append(declared, json.RawMessage(own.Raw))
		}
	}
	for i, tool := range tools {
		switch {
		case tool.run == nil:
			return nil, invalid("tool %d was not made by ActivityTool or WorkflowTool", i+1)
		case tool.err != nil:
			return nil, invalid("cannot declare the tool %q: %v", tool.definition.Name, tool.err)
		case findTool(tools, tool.definition.Name) < i:
			return nil, invalid("two tools are named %q", tool.definition.Name)
		}
		declared = append(declared, openai.Tool{Type: openai.ToolTypeFunction, Function: &tool.definition})
	}
	encoded, _ := json.Marshal(declared) // each part has been marshalled before
	return sjson.SetRawBytes(request, "tools", encoded)
}

func findTool(tools []Tool, name string) int {
	return slices.IndexFunc(tools, func(t Tool) bool { return t.definition.Name == name })
}
