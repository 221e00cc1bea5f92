package provider

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/internal/config"
	"github.com/llmretry/llmretry/internal/transcript"
)

// recorder keeps the request, and sends nothing anywhere.
type recorder struct{ request *http.Request }

func (r *recorder) RoundTrip(request *http.Request) (*http.Response, error) {
	r.request = request
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}

func TestRoutesAndCredentials(t *testing.T) {
	t.Setenv("OPENAI_BASE_URL", "http://env.test/v1/\r\n")
	t.Setenv("OPENAI_API_KEY", " from-env\r\n")
	t.Setenv("TEAM", "blue")
	azure := config.Provider{BaseURL: "https://r.test/", APIKey: "k", Azure: &config.Azure{Deployments: map[string]string{"mapped": "prod"}}}
	for _, tc := range []struct {
		name        string
		provider    config.Provider
		api         answer.API
		model       string
		url, header string
		value       string
	}{
		{name: "environment", url: "http://env.test/v1/chat/completions", header: "Authorization", value: "Bearer from-env"},
		{
			name: "another host never gets OpenAI's key", provider: config.Provider{BaseURL: "http://local.test/v1"}, api: answer.Embeddings,
			url: "http://local.test/v1/embeddings", header: "Authorization",
		},
		{
			name: "pasted URL with a query", provider: config.Provider{BaseURL: "http://g.test/v1/chat/completions?key=q", Headers: map[string]string{"x-team": "team ${TEAM}"}},
			api: answer.Responses, url: "http://g.test/v1/responses?key=q", header: "X-Team", value: "team blue",
		},
		{
			name: "Azure deployment", provider: azure, model: "mapped", header: "Api-Key", value: "k",
			url: "https://r.test/openai/deployments/prod/chat/completions?api-version=2025-04-01-preview",
		},
		{
			name: "Azure model with a dot", provider: azure, model: "gpt-4.1", api: answer.Embeddings,
			url: "https://r.test/openai/deployments/gpt-4.1/embeddings?api-version=2025-04-01-preview",
		},
		{
			name: "a model stays one path segment", provider: azure, model: "../x?y",
			url: "https://r.test/openai/deployments/%252E%252E%2Fx%3Fy/chat/completions?api-version=2025-04-01-preview",
		},
		{
			name: "Entra ID", provider: config.Provider{BaseURL: "https://r.test/openai", APIKey: "t", Azure: &config.Azure{APIVersion: "v", EntraID: true}},
			api: answer.Responses, url: "https://r.test/openai/responses?api-version=v", header: "Authorization", value: "Bearer t",
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			var sent recorder
			tc.provider.Transport = &sent
			setOf(t, tc.provider).endpoints[0].Create(t.Context(), Request{API: tc.api, Model: tc.model, Body: bodyOf(t, `{"as":"written"}`)})

			assert.Equal(t, tc.url, sent.request.URL.String())
			assert.Equal(t, tc.value, sent.request.Header.Get(tc.header))
			assert.Equal(t, "application/json", sent.request.Header.Get("Content-Type"))
			body, err := io.ReadAll(sent.request.Body)
			require.NoError(t, err)
			assert.JSONEq(t, `{"as":"written"}`, string(body))
		})
	}
}

func TestMissingCredentialsAreNamed(t *testing.T) {
	t.Setenv("OPENAI_BASE_URL", "")
	t.Setenv("OPENAI_API_KEY", "")
	for want, provider := range map[string]config.Provider{
		"OPENAI_API_KEY is not set": {},
		"set its api_key_env":       {BaseURL: "https://api.groq.com/openai/v1"},
		"NO_SUCH_KEY is not set":    {BaseURL: "http://127.0.0.1", APIKeyEnv: "NO_SUCH_KEY"},
		"not the key itself":        {BaseURL: "http://127.0.0.1", APIKeyEnv: "gsk_Pasted0123456789"},
		"needs NO_SUCH_TOKEN":       {BaseURL: "http://127.0.0.1", Headers: map[string]string{"X-A": "${NO_SUCH_TOKEN}"}},
	} {
		settings := setOf(t, provider)
		require.ErrorContains(t, settings.Ready(), want)
		assert.NotContains(t, settings.Ready().Error(), "Pasted")
	}
	local := setOf(t, config.Provider{BaseURL: "http://127.0.0.1"})
	assert.NoError(t, local.Ready())
}

func TestRedirectNeverTakesAKeyToAnotherHost(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("followed the redirect") }))
	defer other.Close()
	first := httptest.NewServer(http.RedirectHandler(other.URL, http.StatusTemporaryRedirect))
	defer first.Close()

	resp := setOf(t, config.Provider{BaseURL: first.URL, APIKey: "k", Azure: &config.Azure{}}).endpoints[0].Create(t.Context(), Request{Body: bodyOf(t, "{}")})
	assert.Equal(t, http.StatusTemporaryRedirect, resp.Status)
}

func TestRedactor(t *testing.T) {
	const key = "a1b2/c3d4+e5f6g7h8i9j0"
	r := newRedactor([]string{key, "ollama", ""}, []string{"machine-learning"})
	for text, want := range map[string]string{
		"bad " + key + " and " + key:              "bad [redacted] and [redacted]",
		"cut " + key[:15] + "…":                   "cut [redacted]…",
		"?k=a1b2%2Fc3d4%2Be5f6g7h8i9j0":           "?k=[redacted]",
		`{"k":"a1b2\/c3d4+e5f6g7h8i9j0"}`:         `{"k":"[redacted]"}`,
		"not ours: sk-" + strings.Repeat("x", 30): "not ours: [redacted]",
	} {
		assert.Equal(t, want, r.message(text))
	}
	assert.Equal(t, "ollama machine-learning [redacted]", string(r.answer([]byte("ollama machine-learning "+key))))

	basic := setOf(t, config.Provider{BaseURL: "http://user:Zq81xPw7LmN4vB@127.0.0.1"})
	assert.Equal(t, "Basic [redacted]==", basic.Redact("Basic dXNlcjpacTgxeFB3N0xtTjR2Qg=="))
}

func TestSinkNeverSeesAKeySplitAcrossTokens(t *testing.T) {
	const key = "a1b2c3d4e5f6g7h8"
	var live strings.Builder
	stream := TokenStream{redactor: newRedactor([]string{key}, nil), sink: func(token Token) { live.WriteString(token.Text) }}
	for _, letter := range "a key: " + key + ", and a1" {
		stream.write(answer.Delta{Text: string(letter)})
	}
	stream.end(true)
	assert.Equal(t, "a key: [redacted], and a1", live.String())
}

func bodyOf(t *testing.T, lines string) transcript.Body {
	t.Helper()
	body, err := transcript.NewBody(transcript.Split([]byte(lines + "\n")))
	require.NoError(t, err)
	return body
}

// Some gateways refuse a chunked request, and a redirect needs the body again.
func TestAConversationIsSentWithItsLengthAndSurvivesARedirect(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/moved" {
			http.Redirect(w, r, "/moved", http.StatusTemporaryRedirect)
			return
		}
		const want = `{"messages":[1,2]}`
		got, err := io.ReadAll(r.Body)
		assert.NoError(t, err)
		assert.Equal(t, want, string(got))
		assert.EqualValues(t, len(want), r.ContentLength)
	}))
	defer server.Close()
	resp := setOf(t, config.Provider{BaseURL: server.URL}).endpoints[0].Create(t.Context(), Request{Body: bodyOf(t, "{}\n1\n2")})
	assert.Equal(t, http.StatusOK, resp.Status)
}

func setOf(t *testing.T, p config.Provider) *Set {
	t.Helper()
	p.Name = config.DefaultProvider
	set, err := NewSet(config.File{Providers: []config.Provider{p}})
	require.NoError(t, err)
	return set
}
