package main

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/sashabaranov/go-openai"
	"github.com/tidwall/gjson"
	"go.temporal.io/sdk/client"

	"github.com/llmretry/llmretry/internal/embedded"
	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/starter"
)

const sizeRuns = 5

// sizedCall is a call that can be made at any size.
type sizedCall struct {
	name, unit   string
	small, large int
	hasStorage   bool
	make         func(ctx context.Context, c *starter.Client, size int) error
}

func benchSizes(ctx context.Context, env *testEnv) error {
	dir, err := os.MkdirTemp("", "llmretry-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	stored, err := client.Dial(client.Options{HostPort: env.addr, Logger: silent, ExternalStorage: embedded.Storage(dir)})
	if err != nil {
		return err
	}
	defer stored.Close()

	fmt.Printf("\nThe median of %d calls. Memory is all that the client, the worker, the server and the provider allocate.\n", sizeRuns)
	table := newTable("call", "size", "time", "allocated", "time ÷ smaller", "allocated ÷ smaller")
	for _, call := range []sizedCall{
		{"chat, with storage", "MB", 2, 20, true, chatOfMegabytes},
		{"embeddings, with storage", "vectors", 205, 2048, true, embedInputs},
		{"embeddings, without", "vectors", 205, 2048, false, embedInputs},
	} {
		temporal := env.client
		if call.hasStorage {
			temporal = stored
		}
		if err := call.compare(ctx, temporal, env.unique("sizes"), table); err != nil {
			return fmt.Errorf("%s: %w", call.name, err)
		}
	}
	return nil
}

func (s sizedCall) compare(ctx context.Context, temporal client.Client, queue string, table table) error {
	provider := llmtest.NewProviderFunc(answerAnySize)
	defer provider.Close()
	w, err := ours.startWorker(temporal, queue, provider.URL)
	if err != nil {
		return err
	}
	defer w.Stop()
	c := starter.New(temporal, starter.Options{TaskQueue: queue})

	var smallTime, smallBytes float64
	for _, size := range []int{s.small, s.large} {
		var seconds, bytes []float64
		for range sizeRuns {
			var before, after runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&before)
			start := time.Now()
			if err := s.make(ctx, c, size); err != nil {
				return err
			}
			seconds = append(seconds, time.Since(start).Seconds())
			runtime.ReadMemStats(&after)
			bytes = append(bytes, float64(after.TotalAlloc-before.TotalAlloc))
		}
		if size == s.small {
			smallTime, smallBytes = median(seconds), median(bytes)
		}
		table.row(s.name, fmt.Sprint(size, " ", s.unit), fmt.Sprintf("%.2f s", median(seconds)), fmt.Sprintf("%.0f MB", median(bytes)/1e6),
			fmt.Sprintf("%.1f", median(seconds)/smallTime), fmt.Sprintf("%.1f", median(bytes)/smallBytes))
	}
	return nil
}

func chatOfMegabytes(ctx context.Context, c *starter.Client, megabytes int) error {
	_, err := c.Chat(ctx, openai.ChatCompletionRequest{Model: "bench", Messages: []openai.ChatCompletionMessage{
		{Role: openai.ChatMessageRoleUser, Content: strings.Repeat("QUJD", megabytes*1e6/4)},
	}}, starter.CallOptions{})
	return err
}

func embedInputs(ctx context.Context, c *starter.Client, n int) error {
	result, err := c.Embeddings(ctx, openai.EmbeddingRequest{Model: "bench", Input: slices.Repeat([]string{prose(200)}, n)}, starter.CallOptions{})
	if err == nil && len(result.Response.Data) != n {
		err = fmt.Errorf("got %d vectors for %d inputs", len(result.Response.Data), n)
	}
	return err
}

// vectorItem has 1,536 floats.
var vectorItem = func() string {
	step, _ := embeddingsAnswer(1536 / dimensions)
	return `{"object":"embedding","embedding":` + gjson.Get(step.Body, "data.#.embedding|@flatten").Raw + `}`
}()

func answerAnySize(r llmtest.Request) llmtest.Step {
	if !strings.HasSuffix(r.URI, "/embeddings") {
		step, _ := chatAnswer(1)
		return step
	}
	items := slices.Repeat([]string{vectorItem}, int(gjson.GetBytes(r.Body, "input.#").Int()))
	return llmtest.Step{Body: `{"object":"list","data":[` + strings.Join(items, ",") + `],` + usageField + `}`}
}
