package console_test

import (
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/worker"
)

func get(t testing.TB, url, token string) (status int, body string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	require.NoError(t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(text)
}

func TestMetricsHealthAndLog(t *testing.T) {
	logFile, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = logFile.Close() })
	logged := func() string {
		text, _ := os.ReadFile(logFile.Name())
		return string(text)
	}
	r := newRig(t, "retry: {max_retries: 1, initial_delay: 150ms}\nfallback: {initial_delay: 10ms}", func(o *worker.Options) {
		o.Token, o.Logger = "sesame", slog.New(slog.NewTextHandler(logFile, nil))
	})
	busy := llmtest.Fail(503, "busy with your private prompt")
	r.start("rescued", "m", busy, busy, llmtest.Answer("ok"))
	_, err = r.wait("rescued")
	require.NoError(t, err)

	url := r.worker.ConsoleURL()
	status, _ := get(t, url+"/healthz", "")
	assert.Equal(t, http.StatusOK, status)
	status, _ = get(t, url+"/metrics", "")
	assert.Equal(t, http.StatusUnauthorized, status)
	_, metrics := get(t, url+"/metrics", "sesame")
	for _, series := range []string{
		`llmretry_attempts_total\{.*code="SERVER",model="m",.*provider="openai",stage="retry".*\} 2`,
		`llmretry_attempts_total\{.*code="OK".*stage="fallback".*\} 1`,
		`llmretry_rescues_total\{.*stage="fallback".*\} 1`,
		`llmretry_tokens_total\{.*kind="output".*\} 1`,
		`llmretry_gate_rate\{.*\} \S+`,
		`llmretry_wait_seconds_bucket\{.*stage="retry".*le="0.1"\} 0`,
		`llmretry_wait_seconds_bucket\{.*stage="retry".*le="0.25"\} 1`,
		`llmretry_wait_seconds_bucket\{.*stage="fallback".*le="14400"\} 1`,
		`temporal_workflow_completed_total\{.*\} 1`,
	} {
		assert.Regexp(t, "(?m)^"+series+"$", metrics)
	}
	assert.NotContains(t, metrics, "rescued")
	assert.Equal(t, 2, strings.Count(logged(), "LLM attempt failed"))
	assert.NotContains(t, logged(), "private prompt")

	r.editConfig("max_retries: 1", "max_retries: many")
	require.Eventually(t, func() bool { return strings.Contains(logged(), "Keeping the last good config") }, waitLimit, 50*time.Millisecond)
}

func TestStopLetsARequestFinish(t *testing.T) {
	r := newRig(t, "")
	r.start("in-flight", "m", llmtest.Step{Text: "ok", Delay: 300 * time.Millisecond})
	require.Eventually(t, func() bool { return r.requests("in-flight") == 1 }, waitLimit, 5*time.Millisecond)
	r.worker.Stop()
	_, err := net.Dial("tcp", strings.TrimPrefix(r.worker.ConsoleURL(), "http://"))
	require.Error(t, err, "the port is closed")

	next := newRig(t, "", func(o *worker.Options) { o.Listen = "" })
	assert.Empty(t, next.worker.ConsoleURL())
	result, err := next.wait("in-flight")
	require.NoError(t, err)
	assert.Len(t, result.Attempts, 1)
}

func TestNoSuchNamespace(t *testing.T) {
	_, err := worker.Start(t.Context(), worker.Options{Temporal: client.Options{HostPort: serverAddr, Namespace: "typo"}, Logger: quiet})
	assert.ErrorContains(t, err, `has no namespace "typo"`)
}
