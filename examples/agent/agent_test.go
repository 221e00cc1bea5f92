package main

import (
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/llmretry/llmretry/llmtest"
)

func TestAnswersThroughARateLimit(t *testing.T) {
	provider := llmtest.NewProvider(
		llmtest.CallTool("ReadFile", `{"path":"menu.txt"}`),
		llmtest.Fail(429, "Rate limit reached").RetryAfter(10*time.Minute),
		llmtest.Answer("Soup."),
	)
	defer provider.Close()
	env := provider.Environment()
	env.RegisterActivity(&Tools{Folder: fstest.MapFS{"menu.txt": {Data: []byte("Monday: soup")}}})

	env.ExecuteWorkflow(Answer, Question{Model: "m", Text: "What is for lunch?"})

	var answer string
	require.NoError(t, env.GetWorkflowResult(&answer))
	require.Equal(t, "Soup.", answer)
	require.Contains(t, string(provider.Requests()[2].Body), "Monday: soup")
}
