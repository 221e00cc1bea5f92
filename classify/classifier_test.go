package classify_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/llmretry/llmretry/classify"
)

func TestCodes(t *testing.T) {
	for _, code := range classify.Codes() {
		parsed, err := classify.ParseCode(" " + strings.ToLower(string(code)) + "\r\n")
		require.NoError(t, err)
		assert.Equal(t, code, parsed)

		wrapped := fmt.Errorf("calling: %w", &classify.Failure{Code: code})
		require.ErrorIs(t, wrapped, code)
		assert.Equal(t, code.Transient(), errors.Is(wrapped, classify.ErrTransient))
		assert.Equal(t, code.Permanent(), errors.Is(wrapped, classify.ErrPermanent))
	}
	require.NotErrorIs(t, &classify.Failure{Code: classify.Auth}, classify.Quota)

	alias, err := classify.ParseCode("missing_credential")
	require.NoError(t, err)
	assert.Equal(t, classify.Auth, alias)
	_, err = classify.ParseCode("RATELIMIT")
	assert.ErrorContains(t, err, `"RATELIMIT"`)
}

func TestMessage(t *testing.T) {
	for name, tt := range map[string]struct {
		response classify.Response
		want     string
	}{
		"the provider's":    {response(400, errorBody("No.", "bad")), "No."},
		"nested cause":      {response(502, `{"error":{"message":"Provider error","metadata":{"raw":"{\"message\":\"Busy\"}"}}}`), "Provider error: Busy"},
		"the status line":   {response(502, ""), "HTTP 502 Bad Gateway"},
		"codes alone":       {response(500, `{"error":{"code":"E7"}}`), "HTTP 500 Internal Server Error: E7"},
		"a nameless status": {response(529, ""), "HTTP 529 Server Error"},
		"no half words":     {response(500, errorBody(strings.Repeat("a", 2040)+" sk-0123456789")), strings.Repeat("a", 2040)},
		"a page's text":     {response(502, "<html><style>p{}</style><title>Down</title><p>Back &amp; forth</p>"), "Down Back & forth"},
		"terminal codes":    {response(500, errorBody("a\x1b[2J\r\nb\u202ec")), "a [2J b c"},
		"secrets in URLs":   {response(500, errorBody(`GET "https://u:p@ss@example.com/v1?key=secret" and /v1/x?key=secret failed, why?`)), `GET "https://example.com/v1" and /v1/x failed, why?`},
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, tt.want, builtIn.Response(tt.response).Message) })
	}
}

func TestErrorsHideSecretsInURLs(t *testing.T) {
	for _, cause := range []error{io.EOF, context.Canceled, classify.Server, errors.New("odd")} {
		f := builtIn.Error(&url.Error{Op: "Post", URL: "https://me:secret@example.com?key=secret", Err: cause})
		assert.NotContains(t, f.Error(), "secret")
		assert.Contains(t, f.Message, "example.com")
	}
}

func TestRequestID(t *testing.T) {
	assert.Equal(t, "h", builtIn.Response(response(500, `{"request_id":"b"}`, "X-Request-Id", "h")).RequestID)
	assert.Equal(t, "b", builtIn.Response(response(500, `{"request_id":"b"}`)).RequestID)
}

func TestReadResponseIsBounded(t *testing.T) {
	body := strings.NewReader(strings.Repeat("界", 1<<20))
	f := builtIn.Error(classify.ReadResponse(&http.Response{StatusCode: http.StatusInternalServerError, Body: io.NopCloser(body)}))
	assert.EqualValues(t, 64<<10, body.Size()-int64(body.Len()))
	assert.Equal(t, strings.Repeat("界", 2048/3), f.Message)
}

func TestUserRules(t *testing.T) {
	var rules []classify.Rule
	require.NoError(t, yaml.Unmarshal([]byte(`
- {name: warming, status: [400, 404], contains: [Cold Model], code: server}
- {regexp: 'E\d{3}$', code: QUOTA}
- {provider_code: tenant_paused, code: invalid_credential}
`), &rules))
	errPaper := errors.New("out of paper")
	c, err := classify.New(append(rules, classify.Rule{Func: func(f classify.Facts) classify.Code {
		if errors.Is(f.Err, errPaper) || f.Header.Get("X-Drain") != "" {
			return classify.Transport
		}
		return ""
	}})...)
	require.NoError(t, err)

	for name, tt := range map[string]struct {
		got  *classify.Failure
		code classify.Code
		rule string
	}{
		"every condition matches": {c.Response(response(404, errorBody("a cold model"))), classify.Server, "warming"},
		"one does not":            {c.Response(response(401, errorBody("a cold model"))), classify.Auth, "status-auth"},
		"regexp":                  {c.Response(response(429, errorBody("rate limit E123"))), classify.Quota, "rule-2"},
		"regexp on an error":      {c.Error(errors.New("E123")), classify.Quota, "rule-2"},
		"provider's code":         {c.Response(response(503, errorBody("x", "TENANT_PAUSED"))), classify.Auth, "rule-3"},
		"func on a header":        {c.Response(response(400, "", "X-Drain", "1")), classify.Transport, "rule-4"},
		"func on an error":        {c.Error(errPaper), classify.Transport, "rule-4"},
		"never a cancellation":    {c.Error(fmt.Errorf("%w E123", context.Canceled)), classify.Aborted, "cancelled"},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, tt.code, tt.got.Code)
			assert.Equal(t, tt.rule, tt.got.Rule)
		})
	}
	assert.Nil(t, c.Response(response(200, `{"choices":[{}]}`, "X-Drain", "1")))
}

func TestNewNamesTheBadField(t *testing.T) {
	for want, rule := range map[string]classify.Rule{
		`rule "mine": status: 42`: {Name: "mine", Status: []int{42}, Code: classify.Server},
		"contains:":               {Contains: []string{" "}, Code: classify.Server},
		"regexp:":                 {Regexp: "(", Code: classify.Server},
		"code: missing":           {Regexp: "a"},
		`code: unknown code "NO"`: {Regexp: "a", Code: "NO"},
		"not both":                {Code: classify.Server, Func: func(classify.Facts) classify.Code { return "" }},
		"no condition":            {Code: classify.Server},
	} {
		_, err := classify.New(rule)
		assert.ErrorContains(t, err, want)
	}
}

func FuzzResponse(f *testing.F) {
	for _, cases := range verdicts {
		for _, tt := range cases {
			f.Add(tt.status, tt.body, "1m3s")
		}
	}
	f.Fuzz(func(t *testing.T, status int, body, header string) {
		r := response(status, body, "Retry-After", header, "X-Ratelimit-Reset", header)
		failure := builtIn.Response(r)
		if failure == nil {
			require.Equal(t, 2, status/100)
			failure = builtIn.Error(&r)
		}
		require.Contains(t, classify.Codes(), failure.Code)
		require.NotEmpty(t, failure.Message)
		require.LessOrEqual(t, len(failure.Message), 2048)
		require.True(t, utf8.ValidString(failure.Message))
		require.False(t, strings.ContainsFunc(failure.Message, unicode.IsControl))
		require.True(t, failure.Wait >= 0 && failure.Wait <= 30*24*time.Hour, failure.Wait)
	})
}

func BenchmarkResponse(b *testing.B) {
	for name, r := range map[string]classify.Response{
		"throttle": response(429, errorBody("Rate limit reached for m in organization o on tokens per min (TPM): Limit 9000, Used 8000, "+
			"Requested 1500. Please try again in 3.3s. Visit https://example.com/limits to learn more.", "rate_limit_exceeded"),
			"Content-Type", "application/json", "X-Request-Id", "r", "X-Ratelimit-Remaining-Tokens", "1000", "X-Ratelimit-Reset-Tokens", "53s"),
		"last rule": response(500, errorBody("Something broke while we were handling your request. Sorry about that!", "server_error")),
		"HTML":      response(502, "<html><head><title>502 Bad Gateway</title></head><body><h1>502 Bad Gateway</h1></body></html>"),
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				_ = builtIn.Response(r)
			}
		})
	}
}

func BenchmarkResponseSize(b *testing.B) {
	for _, size := range []int{1 << 10, 8 << 10, 64 << 10, 8 << 20} {
		r := response(400, errorBody(strings.Repeat("the request limit input token ", size/32)))
		b.Run(fmt.Sprintf("%dKiB", size>>10), func(b *testing.B) {
			for b.Loop() {
				_ = builtIn.Response(r)
			}
		})
	}
}
