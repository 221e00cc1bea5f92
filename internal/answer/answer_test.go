package answer_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/answer"
)

const hello = `{"choices":[{"message":{"content":"Hello"},"finish_reason":"stop"}]}`

// readReply sends no Content-Type, so the format must be detected from the body.
func readReply(status int, options answer.Options, parts ...io.Reader) (answer.Answer, *classify.Failure) {
	body := io.NopCloser(io.MultiReader(parts...))
	return answer.Read(&http.Response{StatusCode: status, Header: http.Header{"X-Request-Id": {"r1"}}, Body: body}, options)
}

func read(api answer.API, body string) (answer.Answer, *classify.Failure) {
	return readReply(200, answer.Options{API: api}, strings.NewReader(body))
}

// endless repeats its text for ever, and counts what was read.
type endless struct {
	text string
	n    int
}

func (e *endless) Read(p []byte) (int, error) {
	n := copy(p, e.text[e.n%len(e.text):])
	e.n += n
	return n, nil
}

func TestBodyKeepsWhatTheProviderWrote(t *testing.T) {
	got, failure := read(answer.Chat, "\ufeff\n\n"+`{ "z": 9007199254740993, "a": 1.50,
		"choices": [{"message": {"content": "<b>`+"\xff"+`"}}], "usage": {"prompt_tokens": 3, "completion_tokens": 4} }`)
	require.Nil(t, failure)
	want := `{"z":9007199254740993,"a":1.50,"choices":[{"message":{"content":"\u003cb\u003e` + "\ufffd" +
		`"}}],"usage":{"prompt_tokens":3,"completion_tokens":4}}`
	assert.Equal(t, answer.Answer{Body: json.RawMessage(want), RequestID: "r1", Usage: answer.Usage{InputTokens: 3, OutputTokens: 4, TotalTokens: 7}}, got)
}

func choice(message, finish string) string {
	return `{"choices":[{"message":` + message + `,"finish_reason":"` + finish + `"}]}`
}

var documents = map[string]struct {
	api  answer.API
	body string
	want classify.Code // "" for an answer
}{
	"text about errors":   {answer.Chat, choice(`{"content":"Error: rate limit"}`, "stop"), ""},
	"a tool call":         {answer.Chat, choice(`{"content":null,"tool_calls":[{"id":"c"}]}`, "tool_calls"), ""},
	"ended like a stream": {answer.Chat, hello + "data: [DONE]\n\n", ""},
	"a refusal":           {answer.Chat, choice(`{"refusal":"No"}`, "stop"), ""},
	"audio":               {answer.Chat, choice(`{"audio":{"data":"AA=="}}`, "stop"), ""},
	"out of tokens":       {answer.Chat, choice(`{"content":"","reasoning_content":"Hm"}`, "length"), classify.OutputLimit},
	"cut by the limit":    {answer.Chat, choice(`{"content":"Once"}`, "length"), ""},
	"out of context":      {answer.Chat, choice(`{"content":""}`, "model_length"), classify.ContextWindowExceeded},
	"one choice filtered": {answer.Chat, `{"choices":[{"message":{"content":"a"},"finish_reason":"content_filter"},{"message":{"content":"b"}}]}`, ""},
	"filtered partway":    {answer.Chat, choice(`{"content":"Once"}`, "content_filter"), classify.ContentFilter},
	"a second choice":     {answer.Chat, `{"choices":[{"message":{}},{"message":{"content":"b"}}]}`, ""},
	"filtered whole":      {answer.Chat, choice(`{"content":null}`, "content_filter"), classify.ContentFilter},
	"no text":             {answer.Chat, choice(`{"content":"\n","tool_calls":[],"refusal":null}`, "stop"), classify.EmptyResponse},
	"reasoning alone":     {answer.Chat, choice(`{"content":"","reasoning_content":"Hm"}`, "stop"), classify.EmptyResponse},
	"no choices":          {answer.Chat, `{"choices":[]}`, classify.EmptyResponse},
	"null choices":        {answer.Chat, `{"choices":null}`, classify.EmptyResponse},
	"blank":               {answer.Chat, " \r\n", classify.EmptyResponse},
	"null":                {answer.Chat, "null", classify.EmptyResponse},
	"an empty object":     {answer.Chat, "{}", classify.EmptyResponse},
	"another API's":       {answer.Embeddings, hello, classify.InvalidRequest},
	"cut":                 {answer.Chat, hello[:40], classify.Transport},
	"not JSON":            {answer.Chat, `{"choices":oops}`, classify.Server},
	"an error":            {answer.Chat, `{"error":{"message":"Insufficient credits"}}`, classify.Quota},
	"an error, unmarked":  {answer.Chat, `{"detail":"Too many requests"}`, classify.RateLimit},
	"an error in words":   {answer.Chat, "Server is busy", classify.Server},
	"a web page":          {answer.Chat, "<!doctype html><title>Dashboard</title>", classify.NotFound},
	"a proxy's page":      {answer.Chat, "<html><title>502 Bad Gateway</title>", classify.Server},

	"response":                       {answer.Responses, `{"output":[{"type":"message","content":[{"type":"output_text","text":"Hi"}]}]}`, ""},
	"response's image":               {answer.Responses, `{"output":[{"type":"image_generation_call","result":"AA=="}]}`, ""},
	"response queued":                {answer.Responses, `{"status":"queued","output":[]}`, classify.EmptyResponse},
	"response with a path for an id": {answer.Responses, `{"id":"../files","status":"queued","output":[]}`, classify.EmptyResponse},
	"response canceled":              {answer.Responses, `{"status":"cancelled","output":[{"type":"function_call"}]}`, classify.Aborted},
	"response filtered":              {answer.Responses, `{"incomplete_details":{"reason":"content_filter"},"output":[],"output_text":"Once"}`, classify.ContentFilter},
	"response only searched":         {answer.Responses, `{"incomplete_details":{"reason":"max_output_tokens"},"output":[{"type":"web_search_call"}]}`, classify.OutputLimit},
	"response incomplete":            {answer.Responses, `{"incomplete_details":{"reason":"max_output_tokens"},"output":[{"type":"reasoning"}]}`, classify.OutputLimit},
	"response empty":                 {answer.Responses, `{"output":[{"type":"reasoning"},{"type":"message","content":[{"type":"output_text","text":""}]}]}`, classify.EmptyResponse},
	"response failed":                {answer.Responses, `{"status":"failed","error":{"code":"rate_limit_exceeded","message":"No"},"output":[]}`, classify.RateLimit},

	"vectors":          {answer.Embeddings, `{"data":[{"embedding":[0.1]},{"embedding":"AAAA"}]}`, ""},
	"a missing vector": {answer.Embeddings, `{"data":[{"embedding":[0.1]},{"embedding":[]}]}`, classify.EmptyResponse},
	"no vectors":       {answer.Embeddings, `{"data":[]}`, classify.EmptyResponse},

	"Anthropic":       {"", `{"type":"message","content":[{"type":"text","text":"Hi"}],"stop_reason":"end_turn"}`, ""},
	"Anthropic empty": {"", `{"type":"message","content":[],"stop_reason":"end_turn"}`, classify.EmptyResponse},
	"Gemini":          {"", `[{"candidates":[{"content":{"parts":[{"functionCall":{"name":"f"}}]},"finishReason":"STOP"}]}]`, ""},
	"Gemini empty":    {"", `{"candidates":[{"content":{"role":"model"},"finishReason":"STOP"}]}`, classify.EmptyResponse},
	"Gemini blocked":  {"", `{"promptFeedback":{"blockReason":"OTHER"}}`, classify.ContentFilter},
}

func codeOf(failure *classify.Failure) classify.Code {
	if failure == nil {
		return ""
	}
	return failure.Code
}

func TestDocuments(t *testing.T) {
	for name, tt := range documents {
		t.Run(name, func(t *testing.T) {
			_, failure := read(tt.api, tt.body)
			require.Equal(t, tt.want, codeOf(failure), "%v", failure)
			if failure != nil {
				assert.Equal(t, 200, failure.Status)
				assert.Equal(t, "r1", failure.RequestID)
			}
		})
	}
}

func TestOutputLimitNamesTheFieldToRaise(t *testing.T) {
	body := choice(`{"content":null}`, "length")
	for request, want := range map[string]string{
		`{"max_tokens":16}`:                             "raise max_tokens, which is 16",
		`{"max_tokens":900,"max_completion_tokens":50}`: "raise max_completion_tokens, which is 50",
		`{"max_tokens":null}`:                           "set a higher max_completion_tokens",
	} {
		got, failure := readReply(200, answer.Options{Request: []byte(request)}, strings.NewReader(body))
		assert.Contains(t, failure.Message, want)
		assert.Equal(t, body, string(got.Body))
	}
}

func TestUnfinishedResponseIsNoAnswer(t *testing.T) {
	const (
		background = `{"background":true}`
		begun      = `{"id":"resp_1","status":"in_progress","output":[{"type":"web_search_call"}]}`
		created    = `{"type":"response.created","response":{"id":"resp_1","status":"queued","background":true}}`
		completed  = `{"type":"response.completed","response":{"id":"resp_1","status":"completed","output":[{"type":"function_call"}]}}`
	)
	for name, tt := range map[string]struct{ request, body, want string }{
		"queued":                      {"{}", `{"id":"resp_1","status":"queued"}`, "resp_1"},
		"with some output":            {background, begun, "resp_1"},
		"a stale status":              {"{}", begun, ""},
		"streamed":                    {background, sse(created, completed), "resp_1"},
		"streamed again":              {"{}", sse(created, completed), ""},
		"a server with no background": {background, sse(strings.Replace(created, "true", "false", 1), completed), ""},
	} {
		got, failure := readReply(200, answer.Options{API: answer.Responses, Request: []byte(tt.request)}, strings.NewReader(tt.body))
		require.Nil(t, failure, name)
		assert.Equal(t, tt.want, got.PendingID, name)
		assert.Equal(t, tt.want == "", got.Body != nil, name)
	}
}

func TestBrokenReads(t *testing.T) {
	stalled := &classify.Failure{Code: classify.Timeout, Message: "timed out"}
	for name, tt := range map[string]struct {
		status int
		start  string
		err    error
		want   classify.Code
	}{
		"before the body": {200, "", stalled, classify.Timeout},
		"in a document":   {200, hello[:20], io.ErrUnexpectedEOF, classify.Transport},
		"in plain text":   {200, "da", io.ErrUnexpectedEOF, classify.Transport},
		"in a stream":     {200, sse(delta(`{"content":"a"}`)), stalled, classify.Timeout},
		"in an error":     {401, `{"err`, io.ErrUnexpectedEOF, classify.Auth},
	} {
		t.Run(name, func(t *testing.T) {
			_, failure := readReply(tt.status, answer.Options{}, strings.NewReader(tt.start), iotest.ErrReader(tt.err))
			assert.Equal(t, tt.want, codeOf(failure))
		})
	}
}

func TestSizeLimit(t *testing.T) {
	sized := func(size int, fill string) string {
		return strings.Replace(hello, "Hello", "x"+strings.Repeat(fill, size-len(hello)+len("Hell")), 1)
	}
	got, failure := read(answer.Chat, sized(answer.MaxSize, "x"))
	require.Nil(t, failure)
	assert.Len(t, got.Body, answer.MaxSize)

	for _, body := range []string{sized(answer.MaxSize+1, "x"), sized(answer.MaxSize+1, " "), sized(answer.MaxSize/5, "<")} {
		_, failure = read(answer.Chat, body)
		require.Equal(t, classify.RequestTooLarge, codeOf(failure))
		assert.True(t, failure.Final)
	}

	pretty := `{"data":[{"embedding":[` + strings.Repeat("\n        0.012345,", answer.MaxSize/17) + `1]}]}`
	require.Greater(t, len(pretty), answer.MaxSize)
	_, failure = read(answer.Embeddings, pretty)
	assert.Nil(t, failure)
}

func TestEndlessBodiesEnd(t *testing.T) {
	const most = 16 << 20
	kilobyte := strings.Repeat("x", 1024)
	for name, tt := range map[string]struct {
		status        int
		start, repeat string
		want          classify.Code
		readAtMost    int
	}{
		"an error":          {503, "", kilobyte, classify.Server, 64 << 10},
		"an error in a 200": {200, `{"error":{"code":503,"message":"`, kilobyte, classify.Server, 2 * answer.MaxSize},
		"text":              {200, "overloaded ", kilobyte, classify.Server, 128 << 10},
		"a document":        {200, `{"choices":[{"message":{"content":"`, kilobyte, classify.RequestTooLarge, 2 * answer.MaxSize},
		"padding":           {200, "", strings.Repeat("\n", 1024), classify.Timeout, most},
		"keep-alives":       {200, "", ": " + kilobyte + "\n\n", classify.Timeout, most},
		"empty chunks":      {200, "", sse(`{"id":"` + kilobyte + `","choices":[]}`), classify.Timeout, most},
		"content":           {200, "", sse(delta(`{"content":"` + kilobyte + `"}`)), classify.RequestTooLarge, 2 * answer.MaxSize},
		"response's deltas": {200, "", sse(`{"type":"response.output_text.delta","delta":"` + kilobyte + `"}`), classify.RequestTooLarge, 2 * answer.MaxSize},
		"one line":          {200, `data: {"choices":[{"delta":{"content":"`, kilobyte, classify.RequestTooLarge, 2 * answer.MaxSize},
		"one error event":   {200, `data: {"error":{"code":503,"message":"`, kilobyte, classify.Server, 2 * answer.MaxSize},
	} {
		t.Run(name, func(t *testing.T) {
			rest := &endless{text: tt.repeat}
			_, failure := readReply(tt.status, answer.Options{}, strings.NewReader(tt.start), rest)
			require.Equal(t, tt.want, codeOf(failure), "%v", failure)
			assert.Equal(t, tt.want == classify.RequestTooLarge, failure.Final)
			assert.LessOrEqual(t, rest.n, tt.readAtMost)
		})
	}
}

func FuzzRead(f *testing.F) {
	for _, tt := range documents {
		f.Add(tt.body)
	}
	for _, tt := range assemblies {
		f.Add(tt.stream)
	}
	for _, tt := range brokenStreams {
		f.Add(tt.stream)
	}
	f.Fuzz(func(t *testing.T, body string) {
		got, failure := read("", body)
		if failure != nil {
			require.Contains(t, classify.Codes(), failure.Code)
			require.NotEmpty(t, failure.Message)
			return
		}
		again, err := json.Marshal(got.Body)
		require.NoError(t, err)
		require.Equal(t, string(got.Body), string(again))
		require.True(t, utf8.Valid(got.Body))
	})
}

func BenchmarkRead(b *testing.B) {
	run := func(name, body string) {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(body)))
			b.ReportAllocs()
			for b.Loop() {
				resp := &http.Response{StatusCode: http.StatusOK, ContentLength: int64(len(body)), Body: io.NopCloser(strings.NewReader(body))}
				if _, failure := answer.Read(resp, answer.Options{}); failure != nil {
					b.Fatal(failure)
				}
			}
		})
	}
	for _, size := range []int{1 << 10, 32 << 10, 1 << 20} {
		run(fmt.Sprintf("chat/%dKiB", size>>10), strings.Replace(hello, "Hello", strings.Repeat("Some text. ", size/11), 1))
		run(fmt.Sprintf("embeddings/%dKiB", size>>10), `{"data":[{"embedding":[`+strings.Repeat("-0.01234567,", size/12)+`1]}]}`)
	}
	chunk := sse(`{"id":"chatcmpl-0123456789","object":"chat.completion.chunk","created":1900000000,"model":"model-1",` +
		`"system_fingerprint":"fp_0123","choices":[{"index":0,"delta":{"content":" word"},"logprobs":null,"finish_reason":null}]}`)
	for _, chunks := range []int{100, 1000, 10000} {
		run(fmt.Sprintf("stream/%dchunks", chunks), strings.Repeat(chunk, chunks)+sse(stop, "[DONE]"))
	}
}
