package llmtest_test

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sashabaranov/go-openai"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/llmretry/llmretry/llmtest"
)

func newProvider(t *testing.T, steps ...llmtest.Step) *llmtest.Provider {
	provider := llmtest.NewProvider(steps...)
	t.Cleanup(provider.Close)
	return provider
}

// clientOf returns go-openai's own client, so that llmretry's reader does not judge its own test kit.
func clientOf(provider *llmtest.Provider) *openai.Client {
	config := openai.DefaultConfig("key")
	config.BaseURL = provider.URL
	return openai.NewClientWithConfig(config)
}

func post(provider *llmtest.Provider, path, request string) (header http.Header, body string, err error) {
	resp, err := http.Post(provider.URL+path, "application/json", strings.NewReader(request))
	if err != nil {
		return nil, "", err
	}
	defer resp.Body.Close()
	read, err := io.ReadAll(resp.Body)
	return resp.Header, string(read), err
}

func TestStepsPlayInOrderAndTheLastRepeats(t *testing.T) {
	client := clientOf(newProvider(t, llmtest.Fail(503, "overloaded"), llmtest.CallTool("Read", `{"n":1}`), llmtest.Answer("done")))
	request := openai.ChatCompletionRequest{Model: "m"}

	_, err := client.CreateChatCompletion(t.Context(), request)
	var failure *openai.APIError
	require.ErrorAs(t, err, &failure)
	require.Equal(t, 503, failure.HTTPStatusCode)
	require.Equal(t, "overloaded", failure.Message)

	got, err := client.CreateChatCompletion(t.Context(), request)
	require.NoError(t, err)
	require.Equal(t, openai.FinishReasonToolCalls, got.Choices[0].FinishReason)
	require.Equal(t, openai.FunctionCall{Name: "Read", Arguments: `{"n":1}`}, got.Choices[0].Message.ToolCalls[0].Function)

	for range 2 {
		got, err = client.CreateChatCompletion(t.Context(), request)
		require.NoError(t, err)
		require.Equal(t, "done", got.Choices[0].Message.Content)
	}
}

func TestRetryAfterUsesMillisecondsOnlyWhenItMust(t *testing.T) {
	limited := llmtest.Step{Status: 429, Header: map[string]string{"X-Request-Id": "r"}}
	provider := newProvider(t, limited.RetryAfter(time.Minute), limited.RetryAfter(1500*time.Millisecond))

	for _, want := range [][]string{{"60", "", "r"}, {"", "1500", "r"}} {
		header, _, err := post(provider, "/chat/completions", `{}`)
		require.NoError(t, err)
		require.Equal(t, want, []string{header.Get("Retry-After"), header.Get("Retry-After-Ms"), header.Get("X-Request-Id")})
	}
}

func TestAStreamComesWordByWord(t *testing.T) {
	client := clientOf(newProvider(t, llmtest.Step{Text: "one two", FinishReason: "length"}))
	stream, err := client.CreateChatCompletionStream(t.Context(), openai.ChatCompletionRequest{Model: "m"})
	require.NoError(t, err)
	defer stream.Close()

	var chunks []string
	for chunk, err := stream.Recv(); !errors.Is(err, io.EOF); chunk, err = stream.Recv() {
		require.NoError(t, err)
		chunks = append(chunks, chunk.Choices[0].Delta.Content+string(chunk.Choices[0].FinishReason))
	}
	require.Equal(t, []string{"", "one ", "two", "length"}, chunks)
}

func TestTheAnswerHasTheFormThatTheRequestAsksFor(t *testing.T) {
	provider := newProvider(t, llmtest.Answer("hi"))

	_, body, _ := post(provider, "/responses", `{}`)
	require.Equal(t, "hi", gjson.Get(body, "output.0.content.0.text").Str)

	header, body, _ := post(provider, "/responses", `{"stream":true}`)
	require.Equal(t, "text/event-stream", header.Get("Content-Type"))
	require.Regexp(t, `(?s)response\.created.*"delta":"hi".*response\.completed`, body)

	_, body, _ = post(provider, "/embeddings", `{"input":["a","abc"]}`)
	require.Equal(t, "[1,3]", gjson.Get(body, "data.#.embedding.0").Raw)
}

func TestCutDropsTheConnection(t *testing.T) {
	provider := newProvider(t, llmtest.Step{Cut: true}, llmtest.Step{Text: "one two", Cut: true})

	header, _, err := post(provider, "/chat/completions", `{}`)
	require.Error(t, err)
	require.Nil(t, header, "a step with no response is cut before the headers")

	_, body, err := post(provider, "/chat/completions", `{"stream":true}`)
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	require.Contains(t, body, "one")
	require.NotContains(t, body, "two")
}

func TestAStallLastsUntilTheProviderCloses(t *testing.T) {
	provider := newProvider(t, llmtest.Step{Stall: true})
	ended := make(chan error, 1)
	go func() {
		_, _, err := post(provider, "/chat/completions", `{}`)
		ended <- err
	}()
	require.Eventually(t, func() bool { return len(provider.Requests()) == 1 }, 10*time.Second, time.Millisecond)
	require.Never(t, func() bool { return len(ended) > 0 }, 50*time.Millisecond, 5*time.Millisecond)

	provider.Close()
	require.Error(t, <-ended)
}

func TestRequestsAreRecorded(t *testing.T) {
	provider := newProvider(t)
	_, _, _ = post(provider, "/chat/completions", `{}`)
	_, _, _ = post(provider, "/embeddings?v=1", `{"input": "a"}`)

	requests := provider.Requests()
	require.Len(t, requests, 2)
	require.Equal(t, 2, requests[1].Number)
	require.Equal(t, "/v1/embeddings?v=1", requests[1].URI)
	require.Equal(t, "application/json", requests[1].Header.Get("Content-Type"))
	require.Equal(t, `{"input": "a"}`, string(requests[1].Body))
}

func TestOnlyAScriptSeesItsProvidersBodies(t *testing.T) {
	provider := llmtest.NewProviderFunc(func(r llmtest.Request) llmtest.Step { return llmtest.Step{Body: string(r.Body)} })
	defer provider.Close()

	_, body, _ := post(provider, "/chat/completions", `{"echo":1}`)
	require.Equal(t, `{"echo":1}`, body)
	require.Empty(t, provider.Requests()[0].Body)
}
