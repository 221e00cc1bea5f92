package workflows_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sashabaranov/go-openai"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/classify"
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

func TestAListPaysOnlyForTheRequestsThatHistoryCanHoldTogether(t *testing.T) {
	var paid atomic.Int64
	provider := llmtest.NewProviderFunc(func(r llmtest.Request) llmtest.Step {
		data := make([]string, gjson.GetBytes(r.Body, "input.#").Int())
		paid.Add(int64(len(data)))
		for i := range data {
			data[i] = fmt.Sprintf(`{"index":%d,"embedding":[%s1]}`, i, strings.Repeat("1,", 1535))
		}
		return llmtest.Step{Body: `{"data":[` + strings.Join(data, ",") + `]}`}
	})
	defer provider.Close()
	env := provider.Environment()
	env.SetTestTimeout(time.Minute)
	env.SetCurrentHistorySize(40 << 20)
	request := openai.EmbeddingRequest{Model: "m", Dimensions: 1536, Input: slices.Repeat([]string{"x"}, 600)}
	require.NoError(t, run(env, func(ctx workflow.Context) error {
		_, errs := workflows.EmbeddingsEach(ctx, slices.Repeat([]openai.EmbeddingRequest{request}, 3))
		assert.ErrorIs(t, errs[1], classify.RequestTooLarge)
		return errs[0]
	}))
	assert.EqualValues(t, 600, paid.Load())
}
