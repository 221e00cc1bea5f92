package main

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"path"

	"github.com/sashabaranov/go-openai"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/workflows"
)

// Question is the input of Answer.
type Question struct {
	Model, Text string
}

// Answer is a workflow that lets the model read files until it can answer.
func Answer(ctx workflow.Context, question Question) (string, error) {
	result, err := workflows.Agent(ctx, openai.ChatCompletionRequest{
		Model: question.Model,
		Messages: []openai.ChatCompletionMessage{
			{Role: "system", Content: "Answer from the files that your tools show you."},
			{Role: "user", Content: question.Text},
		},
		Tools: []openai.Tool{
			tool("ListFiles", `List a folder. The top one is ".".`),
			tool("ReadFile", "Read the start of a text file."),
		},
	}, workflows.AgentOptions{MaxTurns: 20})
	if err != nil {
		return "", err
	}
	if result.Stopped != "" {
		return "", fmt.Errorf("the agent reached a limit: %s", result.Stopped)
	}
	return result.Text(), nil
}

func tool(name, description string) openai.Tool {
	return openai.Tool{Type: openai.ToolTypeFunction, Function: &openai.FunctionDefinition{
		Name: name, Description: description,
		Parameters: json.RawMessage(`{"type":"object","properties":{"path":{"type":"string"}},"required":["path"]}`),
	}}
}

// Tools has one activity for each tool, under the tool's name.
type Tools struct {
	Folder fs.FS
}

// Arguments is what the model passes to either tool.
type Arguments struct {
	Path string `json:"path"`
}

// ListFiles returns a list, which reaches the model as JSON.
func (t *Tools) ListFiles(arguments Arguments) ([]string, error) {
	return fs.Glob(t.Folder, path.Join(arguments.Path, "*"))
}

// ReadFile returns a string, which reaches the model as it is.
func (t *Tools) ReadFile(arguments Arguments) (string, error) {
	text, err := fs.ReadFile(t.Folder, arguments.Path)
	return string(text[:min(len(text), 32<<10)]), err
}
