package provider

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"math"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/internal/config"
	"github.com/llmretry/llmretry/internal/wire"
)

func TestRewrites(t *testing.T) {
	type names = map[string]string
	for name, tc := range map[string]struct {
		provider      config.Provider
		api           answer.API
		request, want string
	}{
		"none":         {request: `{ "b": 1.0, "a":2 }`},
		"none applies": {provider: config.Provider{Drop: []string{"x"}}, request: `{ "b": 1.0, "a":{"x":1} }`},
		"in order": {
			provider: config.Provider{Rename: names{"a": "b", "c": "d", "e": "f"}, Drop: []string{"b", "e", "g"}, Set: config.Fields{"d": nil, "g": []int{1}}},
			request:  `{"a":1,"c":2,"e":12345678901234567890,"g":4}`, want: `{"f":12345678901234567890,"d":null,"g":[1]}`,
		},
		"the new name is taken": {provider: config.Provider{Rename: names{"a": "b"}}, request: `{"a":1,"b":2}`, want: `{"b":2}`},
		"two become one":        {provider: config.Provider{Rename: names{"a": "c", "b": "c"}}, request: `{"b":1,"a":2}`, want: `{"c":1}`},
		"names are not paths": {
			provider: config.Provider{Rename: names{"a*": `"q"`}, Drop: []string{"a.b"}, Set: config.Fields{"a.c": "x\ny"}},
			request:  `{"a":{"b":1},"a\u002eb":2,"a*":3}`, want: `{"a":{"b":1},"\"q\"":3,"a.c":"x\ny"}`,
		},
		"embeddings": {
			provider: config.Provider{Drop: []string{"a"}, Set: config.Fields{"b": 0}}, api: answer.Embeddings,
			request: `{"a":1,"b":2}`, want: `{"b":2}`,
		},
		"conversation": {provider: config.Provider{Drop: []string{"a"}}, request: "{\"a\":1}\n1\n2", want: `{"messages":[1,2]}`},
		"function": {
			provider: config.Provider{Set: config.Fields{"a": 1}, Rewrite: func(api string, request json.RawMessage) (json.RawMessage, error) {
				return []byte("{\n\"" + api + `":` + string(request) + "\n}"), nil
			}},
			api: answer.Responses, request: "{}\n1\n2", want: "{\n" + `"responses":{"a":1,"messages":[1,2]}` + "\n}",
		},
	} {
		t.Run(name, func(t *testing.T) {
			tc.provider.BaseURL = serve(t, func(_ http.ResponseWriter, r *http.Request) {
				got, err := io.ReadAll(r.Body)
				assert.NoError(t, err)
				assert.Equal(t, cmp.Or(tc.want, tc.request), string(got))
			})
			to, req := setOf(t, tc.provider).endpoints[0], Request{API: tc.api, Body: bodyOf(t, tc.request)}
			for range 2 { // the first must leave the transcript as it was
				assert.Equal(t, http.StatusOK, to.Create(t.Context(), req).Status)
			}
		})
	}
}

func TestRewritesThatAreRefusedOnLoading(t *testing.T) {
	for want, p := range map[string]config.Provider{
		`rename cannot name "messages"`: {Rename: map[string]string{"messages": "a"}},
		`rename cannot name "input"`:    {Rename: map[string]string{"a": "input"}},
		`drop cannot name "stream"`:     {Drop: []string{"a", "stream"}},
		`set cannot name "stream"`:      {Set: config.Fields{"stream": false}},
		`rename has an empty`:           {Rename: map[string]string{"a": ""}},
		`rename has "b" both`:           {Rename: map[string]string{"a": "b", "b": "c"}},
		`set cannot write "a"`:          {Set: config.Fields{"a": math.NaN()}},
	} {
		p.BaseURL = "http://127.0.0.1:1"
		_, err := NewSet(config.File{Providers: []config.Provider{p}})
		assert.ErrorContains(t, err, want)
	}
}

func TestAFailedRewriteSendsNothing(t *testing.T) {
	for result, err := range map[string]error{"{}": errors.New("no " + oldKey), "": nil, "{": nil, "[]": nil} {
		failure := chat(t, setOf(t, config.Provider{
			BaseURL: serveNothing(t), APIKey: oldKey,
			Rewrite: func(string, json.RawMessage) (json.RawMessage, error) { return []byte(result), err },
		})).Failure
		require.NotNil(t, failure)
		assert.Equal(t, classify.InvalidRequest, failure.Code)
		assert.False(t, failure.Final)
		assert.NotContains(t, failure.Message, oldKey)
	}
}

func TestARewriteFunctionCannotChangeTheTranscript(t *testing.T) {
	body := bodyOf(t, `{"a":1}`)
	_, err := rewriter{custom: func(_ string, request json.RawMessage) (json.RawMessage, error) {
		request[2] = 'b'
		return request, nil
	}}.body(answer.Chat, body)
	require.NoError(t, err)
	assert.Equal(t, `{"a":1}`, string(body.Head))
}

func TestRewritingFieldsDoesNotCopyTheMessages(t *testing.T) {
	const size = 8 << 20
	body := bodyOf(t, "{\"a\":1}\n"+strings.Repeat("1", size))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := rewriter{drop: []string{"a"}}.body(answer.Chat, body)
	runtime.ReadMemStats(&after)
	require.NoError(t, err)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(size/2))
}

func TestAnswersAreReadByTheRewrittenRequest(t *testing.T) {
	to := setOf(t, config.Provider{
		Set: config.Fields{"max_output_tokens": 77, "include": []string{"extra"}},
		BaseURL: serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodGet {
				assert.Equal(t, []string{"extra"}, r.URL.Query()["include[]"])
			}
			_, _ = io.WriteString(w, `{"object":"response","status":"incomplete","incomplete_details":{"reason":"max_output_tokens"},"output":[]}`)
		}),
	}).endpoints[0]
	const asked = `{"max_output_tokens":5,"include":["asked"]}`
	req := Request{API: answer.Responses, Body: bodyOf(t, asked)}
	created := to.Create(t.Context(), req)
	assert.ErrorContains(t, created.Failure, "77")
	assert.JSONEq(t, `{"max_output_tokens":77,"include":["extra"]}`, string(created.Sent))
	polled := to.Retrieve(t.Context(), &wire.Pending{ID: "r", Request: created.Sent}, Request{API: answer.Responses})
	assert.ErrorContains(t, polled.Failure, "77")
}
