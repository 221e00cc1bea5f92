package workflows_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/sashabaranov/go-openai"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/workflows"
)

func TestAPartThatDoesNotMatchFailsTheRequest(t *testing.T) {
	answer := func(count int, vector string) llmtest.Step {
		return llmtest.Step{Body: `{"data":[` + strings.Join(slices.Repeat([]string{`{"embedding":` + vector + `}`}, count), ",") + `]}`}
	}
	const first = 47 // inputs, while the vectors' length is unknown
	for want, second := range map[string]llmtest.Step{
		"gave 2 vectors for 3 inputs":                      answer(2, "[1,2]"),
		"gave vectors of 1 floats, and those before had 2": answer(3, "[1]"),
		"INVALID_REQUEST":                                  llmtest.Fail(400, "an input is empty"),
	} {
		provider := llmtest.NewProvider(answer(first, "[1,2]"), second)
		t.Cleanup(provider.Close)
		env := provider.Environment()
		env.ExecuteWorkflow(func(ctx workflow.Context) error {
			_, err := workflows.Embeddings(ctx, openai.EmbeddingRequest{Model: "m", Input: slices.Repeat([]string{"a"}, first+3)})
			return err
		})
		require.ErrorContains(t, env.GetWorkflowError(), want)
		assert.Len(t, provider.Requests(), 2)
	}
}
