package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/sashabaranov/go-openai"

	"github.com/llmretry/llmretry/llmtest"
)

const dimensions = 768

// prose returns text with a typical share of JSON escapes and non-ASCII characters.
func prose(bytes int) string {
	const line = "She said, \"a retry is only as good as its reason\", and went back to the café.\n"
	return strings.Repeat(line, bytes/len(line))
}

func chatRequest(stream bool) func(scale int) any {
	return func(scale int) any {
		return openai.ChatCompletionRequest{Model: "bench", Stream: stream, Messages: []openai.ChatCompletionMessage{
			{Role: openai.ChatMessageRoleUser, Content: prose(scale * promptBytes)},
		}}
	}
}

// longChatRequest has as much text as chatRequest, in ten messages at scale 1.
func longChatRequest(scale int) any {
	exchange := []openai.ChatCompletionMessage{
		{Role: openai.ChatMessageRoleAssistant, Content: prose(promptBytes / 10)}, {Role: openai.ChatMessageRoleUser, Content: prose(promptBytes / 10)},
	}
	return openai.ChatCompletionRequest{Model: "bench", Messages: slices.Repeat(exchange, 5*scale)[1:]}
}

func responsesRequest(scale int) any {
	return openai.CreateResponseRequest{Model: "bench", Input: prose(scale * promptBytes)}
}

func embeddingsRequest(scale int) any {
	inputs := make([]string, scale)
	for i := range inputs {
		inputs[i] = prose(promptBytes)
	}
	return openai.EmbeddingRequest{Model: "bench", Input: inputs}
}

// The answers are rendered once, so that the provider takes almost no time.

const usageField = `"usage":{"prompt_tokens":500,"completion_tokens":250,"total_tokens":750}`

func chatAnswer(scale int) (llmtest.Step, int) { return answerWith(prose(scale * answerBytes)) }

func invoiceAnswer(scale int) (llmtest.Step, int) {
	lines := slices.Repeat([]invoiceLine{{Text: prose(100), Cents: 1999}}, scale*answerBytes/100)
	text, _ := json.Marshal(invoice{lines}) // strings and numbers always marshal
	step, _ := answerWith(string(text))
	return step, len(lines)
}

func answerWith(text string) (llmtest.Step, int) {
	return llmtest.Step{Body: fmt.Sprintf(`{"id":"chat-1","object":"chat.completion","model":"bench",`+
		`"choices":[{"index":0,"message":{"role":"assistant","content":%q},"finish_reason":"stop"}],%s}`, text, usageField)}, len(text)
}

func streamedAnswer(scale int) (llmtest.Step, int) {
	const chunk = `data: {"id":"chat-1","object":"chat.completion.chunk","created":1,"model":"bench","choices":[{"index":0,%s}]}` + "\n\n"
	body := strings.Repeat(fmt.Sprintf(chunk, `"delta":{"content":"word"},"finish_reason":null`), scale*answerBytes/len("word")) +
		fmt.Sprintf(chunk, `"delta":{},"finish_reason":"stop"`) + "data: [DONE]\n\n"
	return llmtest.Step{Body: body, Header: map[string]string{"Content-Type": "text/event-stream"}}, scale * answerBytes
}

func responsesAnswer(scale int) (llmtest.Step, int) {
	text := prose(scale * answerBytes)
	return llmtest.Step{Body: fmt.Sprintf(`{"id":"response-1","object":"response","model":"bench","status":"completed",`+
		`"output":[{"type":"message","role":"assistant","content":[{"type":"output_text","text":%q}]}]}`, text)}, len(text)
}

func embeddingsAnswer(scale int) (llmtest.Step, int) {
	random := rand.New(rand.NewPCG(1, 1))
	vectors, floats := make([]string, scale), make([]string, dimensions)
	for i := range vectors {
		for j := range floats {
			floats[j] = fmt.Sprint(float32(random.NormFloat64() / 30))
		}
		vectors[i] = fmt.Sprintf(`{"object":"embedding","index":%d,"embedding":[%s]}`, i, strings.Join(floats, ","))
	}
	return llmtest.Step{Body: fmt.Sprintf(`{"object":"list","model":"bench","data":[%s],%s}`, strings.Join(vectors, ","), usageField)}, scale
}
