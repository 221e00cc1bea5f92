package answer_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"pgregory.net/rapid"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/answer"
)

const stop = `{"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}`

func sse(events ...string) string { return "data: " + strings.Join(events, "\n\ndata: ") + "\n\n" }

func delta(object string) string { return `{"choices":[{"index":0,"delta":` + object + `}]}` }

// deltas is a whole stream of one choice.
func deltas(objects ...string) (stream string) {
	for _, object := range objects {
		stream += sse(delta(object))
	}
	return stream + sse(stop, "[DONE]")
}

func call(piece string) string { return `{"tool_calls":[` + piece + `]}` }

const (
	message  = "choices.0.message"
	twoCalls = `[{"id":"a","function":{"name":"f","arguments":"{\"x\":1}"},"type":"function"},` +
		`{"id":"b","function":{"name":"f","arguments":"{}"},"type":"function"}]`
)

// assemblies give the exact JSON wanted at a path of the body.
var assemblies = map[string]struct{ stream, path, want string }{
	"the whole body": {sse(
		`{"id":"","created":0,"choices":[],"prompt_filter_results":[1]}`,
		`{"id":"c","object":"chat.completion.chunk","created":5,"seed":9007199254740993,"obfuscation":"x","choices":[{"index":0,"delta":{"role":"assistant","content":"He"},"finish_reason":null}]}`,
		`{"id":"c","choices":[{"index":0,"delta":{"role":"assistant","content":"y"},"finish_reason":"stop"}],"usage":null}`,
		`{"id":"","created":0,"choices":[],"usage":{"total_tokens":3,"cost":0.10}}`, "[DONE]"), "@this",
		`{"id":"c","created":5,"choices":[{"index":0,"message":{"role":"assistant","content":"Hey"},"finish_reason":"stop"}],` +
			`"prompt_filter_results":[1],"object":"chat.completion","seed":9007199254740993,"usage":{"total_tokens":3,"cost":0.10}}`},
	"choices out of order": {sse(`{"choices":[{"index":1,"delta":{"content":"b"},"finish_reason":"stop"}]}`, delta(`{"content":"a"}`), stop),
		"choices.#.message.content", `["a","b"]`},
	"a split surrogate pair":    {deltas(`{"content":"\ud83d"}`, `{"content":"\ude00"}`), message + ".content", `"\ud83d\ude00"`},
	"digits sent as numbers":    {deltas(`{"content":"It is "}`, `{"content":4}`, `{"content":0}`, `{"content":"."}`), message + ".content", `"It is 40."`},
	"a comment wrapped as data": {sse(delta(`{"content":"a"}`), ": PROCESSING", stop), message + ".content", `"a"`},
	"news before the answer":    {sse(`{"message":"Busy: you are second in the queue"}`, "connected") + deltas(`{"content":"a"}`), message + ".content", `"a"`},
	"a vendor's own events":     {sse(delta(`{"content":"a"}`)) + "event: status\ndata: searching\n\n" + sse(stop), message + ".content", `"a"`},
	"refusal":                   {deltas(`{"content":"","refusal":"N"}`, `{"refusal":"o"}`), message, `{"role":"assistant","content":null,"refusal":"No"}`},
	"reasoning and vendor fields": {deltas(`{"reasoning_content":"ha","agent":"v1"}`, `{"reasoning_content":"ha","agent":"v1","content":"!"}`),
		message, `{"role":"assistant","content":"!","reasoning_content":"haha","agent":"v1"}`},
	"reasoning details": {deltas(`{"reasoning_details":[{"type":"reasoning.text","text":"a","index":0}]}`,
		`{"reasoning_details":[{"type":"reasoning.text","text":"b","index":0,"signature":"s"}]}`,
		`{"content":"!","reasoning_details":[{"type":"reasoning.encrypted","data":"d","index":0}]}`), message + ".reasoning_details",
		`[{"type":"reasoning.text","text":"ab","index":0,"signature":"s"},{"type":"reasoning.encrypted","data":"d","index":0}]`},
	"thinking parts": {deltas(`{"content":[{"type":"thinking","thinking":[{"type":"text","text":"a"}]}]}`,
		`{"content":[{"type":"thinking","thinking":[{"type":"text","text":"b"}]}]}`, `{"content":"c"}`, `{"content":"d"}`), message + ".content",
		`[{"type":"thinking","thinking":[{"type":"text","text":"ab"}]},{"type":"text","text":"cd"}]`},
	"an empty list of parts": {deltas(`{"content":"a"}`, `{"content":[]}`), message + ".content", `"a"`},
	"annotations":            {deltas(`{"content":"a","annotations":[{"n":1}]}`, `{"annotations":[{"n":2}]}`), message + ".annotations", `[{"n":1},{"n":2}]`},
	"audio":                  {deltas(`{"audio":{"id":"i","data":"YQ=="}}`, `{"audio":{"id":"i","data":"Yg=="}}`), message + ".audio", `{"id":"i","data":"YWI="}`},
	"logprobs": {sse(`{"choices":[{"delta":{"content":"a"},"logprobs":{"content":[{"token":"a"}],"refusal":null}}]}`,
		`{"choices":[{"delta":{"content":"b"},"logprobs":{"content":[{"token":"b"}]}}]}`, stop),
		"choices.0.logprobs", `{"content":[{"token":"a"},{"token":"b"}],"refusal":null}`},
	"Groq's usage": {sse(delta(`{"content":"a"}`), stop, `{"choices":[],"x_groq":{"usage":{"total_tokens":2}}}`), "usage", `{"total_tokens":2}`},
	"a running total": {sse(`{"choices":[{"message":{"content":"a"},"delta":{"content":"a"}}]}`,
		`{"choices":[{"message":{"content":"ab"},"delta":{"content":"b"}}]}`, stop), message + ".content", `"ab"`},
	"a whole answer after keep-alives": {": wait\n\n" + hello, message + ".content", `"Hello"`},
	"loose framing": {"id: 1\r\nretry: 5\r\ndata:" + delta(`{"content":"a"}`) + "\r\ndata: {\"choices\":\r\ndata: [{\"delta\":{\"content\":\"b\"}}]}\r\n\r\ndata:" + stop,
		message + ".content", `"ab"`},

	"audio that ends with its expiry": {sse(delta(`{"audio":{"id":"i","data":"YQ=="}}`), delta(`{"audio":{"expires_at":9}}`)), "choices.0",
		`{"index":0,"message":{"role":"assistant","content":null,"audio":{"id":"i","data":"YQ==","expires_at":9}},"finish_reason":"stop"}`},
	"usage for a finish reason":   {begun + sse(usageAlone, "[DONE]"), "choices.0.finish_reason", `"stop"`},
	"usage beside the last text":  {begun + sse(withUsage, "[DONE]"), message + ".content", `"Once more"`},
	"usage after a running count": {sse(withUsage, withUsage, usageAlone, "[DONE]"), "choices.0.finish_reason", `"stop"`},
	"usage after a call":          {sse(delta(call(`{"id":"a"}`)), usageAlone, "[DONE]"), "choices.0.finish_reason", `"tool_calls"`},

	"interleaved calls": {deltas(call(`{"index":0,"id":"a","function":{"name":"f","arguments":"{\"x\""}}`),
		call(`{"index":1,"id":"b","function":{"name":"f","arguments":"{}"}}`), call(`{"index":0,"id":"","function":{"name":"","arguments":":1}"}}`)),
		message + ".tool_calls", twoCalls},
	"calls without an index": {deltas(call(`{"id":"a","function":{"name":"f","arguments":"{\"x\""}}`), call(`{"function":{"arguments":":1}"}}`),
		call(`{"id":"b","function":{"name":"f","arguments":"{}"}}`)), message + ".tool_calls", twoCalls},
	"calls with one index": {deltas(call(`{"index":0,"id":"a","function":{"name":"f","arguments":"{\"x\":1}"}}`),
		call(`{"index":0,"id":"b","function":{"name":"f","arguments":"{}"}}`)), message + ".tool_calls", twoCalls},
	"repeated names and fresh ids": {deltas(call(`{"index":0,"id":"a","function":{"name":"f","arguments":"{\"x\""}}`),
		call(`{"index":0,"id":"a","function":{"name":"f","arguments":":1"}}`), call(`{"index":0,"id":"z","function":{"arguments":"}"}}`),
		call(`{"index":1,"id":"b","function":{"name":"f","arguments":"{}"}}`)), message + ".tool_calls", twoCalls},
	"calls with neither": {deltas(call(`{"function":{"name":"f","arguments":"{}"}},{"function":{"name":"f","arguments":"{}"}}`)),
		message + ".tool_calls.#", "2"},
	"thought signature": {deltas(call(`{"id":"a","extra_content":{"google":{"thought_signature":"s"}},"function":{"name":"f"}}`)), message,
		`{"role":"assistant","content":null,"tool_calls":[{"id":"a","extra_content":{"google":{"thought_signature":"s"}},"function":{"name":"f","arguments":""},"type":"function"}]}`},

	"a response": {sse(`{"type":"response.created","response":{"error":null}}`,
		`{"type":"response.completed","response":{"z":1, "output":[{"type":"function_call"}]}}`), "@this", `{"z":1,"output":[{"type":"function_call"}]}`},
	"a response without its output": {sse(`{"type":"response.output_item.done","item":{"type":"function_call"}}`,
		`{"type":"response.completed","response":{"output":[],"z":1}}`), "@this", `{"output":[{"type":"function_call"}],"z":1}`},
}

func TestAssembly(t *testing.T) {
	for name, tt := range assemblies {
		t.Run(name, func(t *testing.T) {
			got, failure := readReply(200, answer.Options{}, iotest.OneByteReader(strings.NewReader(tt.stream)))
			require.Nil(t, failure)
			assert.Equal(t, tt.want, gjson.GetBytes(got.Body, tt.path).Raw)
		})
	}
}

const (
	usageAlone = `{"choices":[],"usage":{"completion_tokens":2}}`
	withUsage  = `{"choices":[{"delta":{"content":" more"}}],"usage":{"completion_tokens":2}}`
)

var (
	begun          = sse(delta(`{"content":"Once"}`))
	anthropicBegun = sse(`{"type":"message_start","message":{"content":[]}}`, `{"type":"content_block_delta","delta":{"text":"Once"}}`)
)

var brokenStreams = map[string]struct {
	stream string
	want   classify.Code
}{
	"cut between events":                        {begun, classify.Transport},
	"cut within an event":                       {begun + `data: {"choi`, classify.Transport},
	"cut within a field":                        {begun + `dat`, classify.Transport},
	"cut, then DONE":                            {begun + sse("[DONE]"), classify.Transport},
	"usage, but no DONE":                        {begun + sse(usageAlone), classify.Transport},
	"text after the usage":                      {sse(usageAlone) + begun + sse("[DONE]"), classify.Transport},
	"a running count, cut, then DONE":           {sse(withUsage, withUsage, "[DONE]"), classify.Transport},
	"a running count, cut after an empty piece": {sse(withUsage, strings.Replace(withUsage, " more", "", 1), "[DONE]"), classify.Transport},
	"audio cut":                                 {sse(delta(`{"audio":{"expires_at":9}}`), delta(`{"audio":{"data":"YQ=="}}`), "[DONE]"), classify.Transport},
	"one choice cut":                            {begun + sse(`{"choices":[{"index":1,"delta":{"content":"b"},"finish_reason":"stop"}]}`), classify.Transport},
	"keep-alives":                               {": ping\n\n: ping\n\n", classify.EmptyResponse},
	"DONE alone":                                {sse("[DONE]"), classify.EmptyResponse},
	"no content":                                {deltas(`{"role":"assistant","content":""}`), classify.EmptyResponse},
	"a named event":                             {begun + "event: error\ndata: {\"message\":\"Oh dear\"}\n\n", classify.Server},
	"an error, then DONE":                       {begun + sse(`{"error":{"message":"Rate limit reached"}}`, "[DONE]"), classify.RateLimit},
	"an ordinary chunk":                         {begun + sse(`{"id":"c","choices":[{"delta":{},"finish_reason":"error"}],"error":{"code":402,"message":"No"}}`), classify.Quota},
	"after the finish":                          {begun + sse(stop, `{"error":"overloaded"}`), classify.Server},
	"bare JSON":                                 {begun + "{\n  \"error\": {\n    \"code\": 429\n  }\n}\n", classify.RateLimit},
	"a bare array":                              {begun + "[{\n  \"error\": {\"code\": 429}\n}\n]", classify.RateLimit},
	"bare text":                                 {begun + "upstream request timeout", classify.Timeout},
	"an error field":                            {begun + `error: {"code":400,"message":"the request exceeds the available context size"}` + "\n\n", classify.ContextWindowExceeded},
	"an unmarked error":                         {begun + sse(`{"detail":"Rate limit reached"}`, stop), classify.RateLimit},
	"an unmarked error alone":                   {sse(`{"detail":"Rate limit reached"}`), classify.RateLimit},
	"an unmarked error, then nothing to say":    {sse(`{"detail":"Insufficient balance"}`, stop), classify.Quota},
	"an exception":                              {begun + "event: ThrottlingException\ndata: Slow down\n\n" + sse(stop), classify.RateLimit},
	"a garbled chunk":                           {begun + sse(`{"choices":oops}`, stop), classify.Server},
	"JSON lines":                                {`{"message":{"content":"a"},"done":false}` + "\n" + `{"error":"model crashed"}`, classify.Server},
	"response cut":                              {sse(`{"type":"response.output_text.delta","delta":"a"}`), classify.Transport},
	"response failed":                           {sse(`{"type":"response.failed","response":{"error":{"code":"server_error","message":"Input exceeds the context window"}}}`), classify.ContextWindowExceeded},
	"response's error":                          {sse(`{"type":"error","code":"insufficient_quota","message":"No"}`), classify.Quota},
	"Anthropic cut":                             {anthropicBegun, classify.Transport},
	"Anthropic whole":                           {anthropicBegun + sse(`{"type":"message_delta","delta":{"stop_reason":"end_turn"}}`, `{"type":"message_stop"}`), ""},
	"Gemini cut":                                {sse(`{"candidates":[{"content":{"parts":[{"text":"a"}]}}]}`), classify.Transport},
	"Gemini whole":                              {sse(`{"candidates":[{"content":{"parts":[{"text":"a"}]},"finishReason":"STOP"}]}`), ""},
}

func TestBrokenStreams(t *testing.T) {
	for name, tt := range brokenStreams {
		t.Run(name, func(t *testing.T) {
			_, failure := read("", tt.stream)
			assert.Equal(t, tt.want, codeOf(failure), "%v", failure)
		})
	}
}

func TestCallbacks(t *testing.T) {
	for api, stream := range map[answer.API]string{
		answer.Chat: sse(delta(`{"reasoning":"Hm","reasoning_content":"Hm"}`), delta(`{"content":"Hi"}`), stop),
		answer.Responses: sse(`{"type":"response.reasoning_summary_text.delta","delta":"Hm"}`, `{"type":"response.output_text.delta","delta":"Hi"}`,
			`{"type":"response.completed","response":{"output":[{"type":"message","content":[{"text":"Hi"}]}]}}`),
	} {
		var got []answer.Delta
		events := 0
		keepAlives := ": ping\n\nevent: ping\ndata: 12:00\n\n" + sse(`{"type":"keepalive"}`, "{}", "")
		_, failure := readReply(200, answer.Options{
			API: api, OnDelta: func(d answer.Delta) { got = append(got, d) }, OnProgress: func() { events++ },
		}, strings.NewReader(keepAlives+stream))
		require.Nil(t, failure)
		assert.Equal(t, []answer.Delta{{Reasoning: "Hm"}, {Text: "Hi"}}, got)
		assert.Equal(t, 3, events)
	}
}

func TestRefusalIsNotText(t *testing.T) {
	for _, stream := range []string{
		deltas(`{"refusal":"No"}`),
		sse(`{"type":"response.refusal.delta","delta":"No"}`, `{"type":"response.completed","response":{"output":[{"type":"message","content":[{"refusal":"No"}]}]}}`),
	} {
		var got []answer.Delta
		_, failure := readReply(200, answer.Options{OnDelta: func(d answer.Delta) { got = append(got, d) }}, strings.NewReader(stream))
		require.Nil(t, failure)
		assert.Equal(t, []answer.Delta{{Refusal: "No"}}, got)
	}
}

func TestStreamThatUsedItsLimitIsTruncated(t *testing.T) {
	got, failure := readReply(200, answer.Options{Request: []byte(`{"max_tokens":2}`)}, strings.NewReader(begun+sse(usageAlone, "[DONE]")))
	require.Nil(t, failure)
	assert.True(t, answer.Truncated(got.Body))
}

func TestFilteredStreamKeepsWhatCame(t *testing.T) {
	for _, end := range []string{`{"choices":[{"delta":{},"finish_reason":"content_filter"}]}`, `{"error":{"code":"content_filter","message":"No"}}`} {
		got, failure := read(answer.Chat, begun+sse(end))
		assert.Equal(t, classify.ContentFilter, codeOf(failure))
		assert.Equal(t, "Once", answer.Text(got.Body))
	}
}

func TestStreamOfEmptyPartsTakesLittleMemory(t *testing.T) {
	for name, tt := range map[string]struct {
		event, item string
		perEvent    int
	}{
		"tool calls":          {delta(call("%s")), `{"index":%d}`, 1},
		"tool calls, in bulk": {delta(call("%s")), `{"index":%d}`, 300_000},
		"choices":             {`{"choices":[%s]}`, `{"index":%d}`, 300_000},
		"fields":              {delta("{%s}"), `"%d":{"a":null}`, 300_000},
	} {
		t.Run(name, func(t *testing.T) {
			stream := &generated{next: func(event int) string {
				items := make([]string, tt.perEvent)
				for i := range items {
					items[i] = fmt.Sprintf(tt.item, event*tt.perEvent+i)
				}
				return sse(fmt.Sprintf(tt.event, strings.Join(items, ",")))
			}}
			var atEnd runtime.MemStats
			runtime.GC()
			_, failure := readReply(200, answer.Options{}, stream)
			runtime.ReadMemStats(&atEnd)
			assert.Equal(t, classify.RequestTooLarge, codeOf(failure))
			assert.Less(t, atEnd.HeapInuse, uint64(128<<20))
		})
	}
}

// generated is an endless stream of different events.
type generated struct {
	next   func(event int) string
	events int
	rest   string
}

func (g *generated) Read(p []byte) (int, error) {
	if g.rest == "" {
		g.rest = g.next(g.events)
		g.events++
	}
	n := copy(p, g.rest)
	g.rest = g.rest[n:]
	return n, nil
}

func TestAnySplitGivesTheSameTextAndAnyCutFails(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pieces := append(rapid.SliceOf(rapid.String()).Draw(t, "pieces"), "end")
		var stream string
		for _, piece := range pieces {
			quoted, _ := json.Marshal(piece)
			stream += sse(delta(`{"content":` + string(quoted) + `}`))
		}
		stream += "data: " + stop
		got, failure := read(answer.Chat, stream)
		require.Nil(t, failure)
		assert.Equal(t, strings.Join(pieces, ""), gjson.GetBytes(got.Body, message+".content").Str)

		_, failure = read(answer.Chat, stream[:rapid.IntRange(0, len(stream)-1).Draw(t, "cut")])
		require.True(t, codeOf(failure).Transient(), "%v", failure)
	})
}

func TestFramingDoesNotCountAgainstTheLimit(t *testing.T) {
	chunk := sse(`{"id":"` + strings.Repeat("i", 4000) + `","choices":[{"delta":{"content":"` + strings.Repeat("x", 40) + `"}}]}`)
	stream := io.LimitReader(&endless{text: chunk}, int64(5000*len(chunk)))
	got, failure := readReply(200, answer.Options{}, stream, strings.NewReader(sse(stop)))
	require.Nil(t, failure)
	assert.Len(t, gjson.GetBytes(got.Body, message+".content").Str, 5000*40)
}

func TestStreamLeftOpenAfterItsEnd(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, deltas(`{"content":"a"}`))
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}))
	defer server.Close()
	resp, err := server.Client().Get(server.URL) //nolint:bodyclose // Read closes it
	require.NoError(t, err)
	_, failure := answer.Read(resp, answer.Options{})
	assert.Nil(t, failure)
}

func TestFinishedStreamIsReadToItsEnd(t *testing.T) {
	rest := strings.NewReader("\n\n") // or net/http could not use the connection again
	_, failure := readReply(200, answer.Options{}, strings.NewReader(deltas(`{"content":"a"}`)), rest)
	require.Nil(t, failure)
	assert.Zero(t, rest.Len())
}
