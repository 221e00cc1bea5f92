package explain_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/sashabaranov/go-openai"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/llmretry/llmretry"
	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/explain"
	"github.com/llmretry/llmretry/internal/host"
)

func newExplainer(t *testing.T) explain.Explainer {
	t.Helper()
	plugin, err := llmretry.New(llmretry.Options{Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	return explain.Explainer{Policy: plugin.Policy(), Providers: host.Of(plugin).Config.Current().Providers}
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func failing(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "7")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func chat(ctx context.Context, baseURL string) error {
	config := openai.DefaultConfig("key")
	config.BaseURL = baseURL
	_, err := openai.NewClientWithConfig(config).CreateChatCompletion(ctx, openai.ChatCompletionRequest{Model: "m"})
	return err
}

// logLines returns an error as it is, and as the standard library's loggers write it.
func logLines(err error) []string {
	var logged strings.Builder
	log.New(&logged, "", log.LstdFlags).Printf("the upstream call failed, will try again: %v", err)
	slog.New(slog.NewTextHandler(&logged, nil)).Error("server error", "err", err)
	slog.New(slog.NewJSONHandler(&logged, nil)).Error("server error", "error", err)
	return append(strings.Split(strings.TrimSpace(logged.String()), "\n"), err.Error())
}

func TestALoggedErrorGetsTheLiveVerdict(t *testing.T) {
	untrusted := httptest.NewUnstartedServer(http.NotFoundHandler())
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	closed := httptest.NewServer(http.NotFoundHandler())
	closed.Close()
	dropping := serve(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	expired, cancel := context.WithDeadline(t.Context(), time.Time{})
	defer cancel()
	canceled, cancel := context.WithCancel(t.Context())
	cancel()

	explainer := newExplainer(t)
	for name, c := range map[string]struct {
		err  error
		want classify.Code
	}{
		"a bad certificate":   {chat(t.Context(), untrusted.URL), classify.Auth},
		"no TLS":              {chat(t.Context(), strings.Replace(dropping, "http", "https", 1)), classify.InvalidRequest},
		"no scheme":           {chat(t.Context(), "v1"), classify.InvalidRequest},
		"a bad port":          {chat(t.Context(), "http://127.0.0.1:port"), classify.InvalidRequest},
		"refused":             {chat(t.Context(), closed.URL), classify.Transport},
		"dropped":             {chat(t.Context(), dropping), classify.Transport},
		"a deadline":          {chat(expired, dropping), classify.Timeout},
		"canceled":            {chat(canceled, dropping), classify.Aborted},
		"a 401":               {chat(t.Context(), serve(t, failing(401, `{"error":{"message":"no"}}`))), classify.Auth},
		"a 502 in plain text": {chat(t.Context(), serve(t, failing(502, "no"))), classify.Server},
		"a gateway's network": {chat(t.Context(), serve(t, failing(500, `{"error":{"message":"Post \"http://b\": connection refused"}}`))), classify.Server},
	} {
		t.Run(name, func(t *testing.T) {
			live := explainer.Providers.Classifier.Error(c.err)
			require.Equal(t, c.want, live.Code)
			for _, line := range logLines(c.err) {
				pasted, err := explainer.Pasted(line, 0)
				require.NoError(t, err, line)
				assert.Equal(t, []any{live.Code, live.Rule, live.Status}, []any{pasted.Code, pasted.Rule, pasted.Status}, line)
				assert.NotEmpty(t, pasted.Caveats, line)

				saved, err := explainer.Saved(strings.NewReader(line))
				require.NoError(t, err, line)
				assert.Equal(t, pasted, saved)
			}
		})
	}
}

func TestOtherClientsErrors(t *testing.T) {
	explainer := newExplainer(t)
	for line, want := range map[string]string{
		"$ curl -i https://llm.test\ncurl: (60) SSL certificate problem: self-signed certificate": "AUTH 0",
		"httpx.ConnectError: [SSL: CERTIFICATE_VERIFY_FAILED] certificate verify failed":          "AUTH 0",
		"Error: getaddrinfo ENOTFOUND llm.test":                                                   "TRANSPORT 0",
		"openai.RateLimitError: Error code: 429 - {'error': {'code': 'insufficient_quota'}}":      "QUOTA 429",
		"AuthenticationError: 401 no":                                                             "AUTH 401",
		`POST "https://llm.test/v1": 404 Not Found {"message":"no"}`:                              "NOT_FOUND 404",
		`HTTP Request: POST https://llm.test/v1 "HTTP/1.1 503 Service Unavailable"`:               "SERVER 503",
		"Insufficient balance (status 429)":                                                       "QUOTA 429",
		"SERVER (HTTP 500): Error code: 503 - no":                                                 "SERVER 500",
	} {
		v, err := explainer.Pasted(line, 0)
		require.NoError(t, err)
		assert.Equal(t, want, fmt.Sprint(v.Code, " ", v.Status), line)
	}
}

func TestATextWithoutAStatus(t *testing.T) {
	explainer := newExplainer(t)
	vague, err := explainer.Pasted("the printer is on fire", 0)
	require.NoError(t, err)
	assert.Empty(t, vague.Code)
	assert.Zero(t, vague.Requests)
	assert.Contains(t, vague.ByStatus, explain.Alternative{Code: classify.Auth, Statuses: []int{401, 403}})
	_, err = explainer.Saved(strings.NewReader("the printer is on fire"))
	require.ErrorContains(t, err, "not an HTTP response")

	worded, err := explainer.Pasted("Internal server error", 0)
	require.NoError(t, err)
	assert.Equal(t, classify.Server, worded.Code)
	assert.Contains(t, worded.ByStatus, explain.Alternative{Code: classify.RateLimit, Statuses: []int{429}})

	stream, err := explainer.Pasted(`data: {"choices":[{"delta":{"content":"connection refused"}}]}`+"\n\n", 0)
	require.NoError(t, err)
	assert.Equal(t, "cut-short", stream.Rule)

	unanswered, err := explainer.Pasted(`{"choices":[{"message":{"content":""},"finish_reason":"length"}]}`, 0)
	require.NoError(t, err)
	assert.Equal(t, classify.OutputLimit, unanswered.Code)

	_, err = explainer.Pasted("$ curl -i https://llm.test\n", 0)
	assert.ErrorContains(t, err, "empty")
}

func TestWhatCurlPrints(t *testing.T) {
	if _, err := exec.LookPath("curl"); err != nil {
		t.Skip("this test needs curl on PATH")
	}
	url, explainer := serve(t, failing(429, `{"error":{"message":"Slow down"}}`)), newExplainer(t)
	for _, flags := range []string{"-i", "-iN", "-si", "-v", "-sv"} {
		printed, err := exec.CommandContext(t.Context(), "curl", "-q", "--noproxy", "*", flags, url).CombinedOutput()
		require.NoError(t, err)
		terminal := fmt.Sprintf("$ curl %s %s\n%s$ ", flags, url, printed)
		inTextBox := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(terminal)
		for _, text := range []string{string(printed), terminal, inTextBox} {
			v, err := explainer.Pasted(text, 0)
			require.NoError(t, err, text)
			assert.Equal(t, []any{429, 7 * time.Second, "Slow down"}, []any{v.Status, v.Wait, v.Message}, "%q", text)
			assert.Empty(t, v.Caveats)
		}
	}
}
