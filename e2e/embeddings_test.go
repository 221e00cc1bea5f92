package e2e

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/sashabaranov/go-openai"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/starter"
	"github.com/llmretry/llmretry/workflows"
)

// embedder starts each vector of 1,536 floats with its input, which is a number. Its second request fails.
func embedder() *llmtest.Provider {
	rest := strings.Repeat(",-0.012345678", 1535)
	return llmtest.NewProviderFunc(func(r llmtest.Request) llmtest.Step {
		if r.Number == 2 {
			return overloaded
		}
		var data []string
		for i, input := range gjson.GetBytes(r.Body, "input").Array() {
			data = append(data, fmt.Sprintf(`{"index":%d,"embedding":[%s%s]}`, i, input.Str, rest))
		}
		return llmtest.Step{Body: fmt.Sprintf(`{"data":[%s],"usage":{"total_tokens":%d}}`, strings.Join(data, ","), len(data))}
	})
}

func numbers(model openai.EmbeddingModel, n int) openai.EmbeddingRequest {
	inputs := make([]string, n)
	for i := range inputs {
		inputs[i] = strconv.Itoa(i)
	}
	return openai.EmbeddingRequest{Model: model, Input: inputs}
}

func checkVectors(response openai.EmbeddingResponse, n int) error {
	if len(response.Data) != n || response.Usage.TotalTokens != n {
		return fmt.Errorf("%d vectors and %d tokens for %d inputs", len(response.Data), response.Usage.TotalTokens, n)
	}
	for i, item := range response.Data {
		if item.Index != i || len(item.Embedding) != 1536 || item.Embedding[0] != float32(i) || item.Embedding[1535] != -0.012345678 {
			return fmt.Errorf("vector %d is wrong", i)
		}
	}
	return nil
}

func TestLongEmbeddingsReachTheStarter(t *testing.T) {
	t.Parallel()
	for name, storage := range map[string]converter.ExternalStorage{"with storage": onFiles(t), "without": {}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, embedder(), setup{storage: storage})
			result, err := r.Embeddings(r.ctx, numbers("m", 200), starter.CallOptions{ID: r.id})
			require.NoError(t, err)
			require.NoError(t, checkVectors(result.Response, 200))
			assert.True(t, gjson.GetBytes(result.Raw, "data.199.embedding").IsArray())
			assert.Len(t, result.Attempts, 4, "three parts and one retry")
			assert.Equal(t, 4, r.requests())

			r.worker.Stop()
			var raw json.RawMessage
			require.NoError(t, r.Wait(r.ctx, r.id, &raw, nil))
			assert.EqualValues(t, 200, gjson.GetBytes(raw, "response.data.#").Int())
		})
	}
}

func TestEmbeddingsThatCannotReachAPlainClientAreNotBought(t *testing.T) {
	t.Parallel()
	for model, bought := range map[openai.EmbeddingModel]int{openai.SmallEmbedding3: 0, "unknown": 1} {
		t.Run(string(model), func(t *testing.T) {
			r := newRig(t, embedder(), setup{})
			err := r.execute(workflows.EmbeddingsWorkflow, map[string]any{"request": numbers(model, 200)}).Get(r.ctx, nil)
			assert.Contains(t, requireFailure(t, err, classify.RequestTooLarge, policy.NotRetried).Message, "200 vectors of 1536 floats")
			assert.Equal(t, bought, r.requests())
		})
	}
}

func EmbedLists(ctx workflow.Context, lengths []int) error {
	var requests []openai.EmbeddingRequest
	for _, n := range lengths {
		requests = append(requests, numbers("m", n))
	}
	results, errs := workflows.EmbeddingsEach(ctx, requests)
	for i, err := range errs {
		if err == nil {
			err = checkVectors(results[i].Response, lengths[i])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func TestEachListOfEmbeddingsIsSplit(t *testing.T) {
	r := newRig(t, embedder(), setup{register: func(w worker.Worker) { w.RegisterWorkflow(EmbedLists) }})
	require.NoError(t, r.execute(EmbedLists, []int{200, 3, 100}).Get(r.ctx, nil))
	r.replays("", EmbedLists)
}
