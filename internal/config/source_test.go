package config_test

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/llmretry/llmretry/internal/config"
	"github.com/llmretry/llmretry/internal/provider"
	"github.com/llmretry/llmretry/policy"
)

const sample = `# 注释
retry:
  max_retries: 7
  codes: |
    server
    timeout
fallback:
  keywords: [排队, 529]
failover:
  - {provider: another, model: small}
providers:
  zulu:
    base_url: http://127.0.0.1:1/v1
  another:
    base_url: http://127.0.0.1:2/v1
pacing:
  limits: [{provider: zulu, requests_per_minute: 60}]
rules:
  - {contains: [warming up], code: server}
`

func put(t *testing.T, path, text string) {
	t.Helper()
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
}

func openPath(path string, optional bool) (*config.Source[*provider.Set], error) {
	return config.Open(path, optional, config.File{Policy: policy.Default()}, provider.NewSet, slog.New(slog.DiscardHandler))
}

func openText(t *testing.T, text string) (*config.Source[*provider.Set], error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "llmretry.yaml")
	put(t, path, text)
	return openPath(path, false)
}

func TestFileAsPeopleSaveIt(t *testing.T) {
	windows := strings.ReplaceAll(sample, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"clean": sample, "CRLF": windows, "BOM": "\ufeff" + sample, "UTF-16": utf16,
		"document marks": "---\n" + sample + "---\n", "trailing spaces": strings.ReplaceAll(sample, "\n", "  \n"),
	} {
		t.Run(name, func(t *testing.T) {
			source, err := openText(t, text)
			require.NoError(t, err)
			got := source.Current()
			assert.Equal(t, 7, got.Policy.Retry.MaxRetries)
			assert.Equal(t, policy.Codes{"SERVER", "TIMEOUT"}, got.Policy.Retry.Codes)
			assert.Equal(t, []string{"排队", "529"}, got.Policy.Fallback.Keywords)
			assert.Equal(t, []string{"zulu", "another"}, got.Providers.Names())
		})
	}
}

func TestFaultsAreNamedWithoutQuotingAKey(t *testing.T) {
	const key = "sk-0123456789abcdefghijklmnop"
	for text, want := range map[string]string{
		"retyr: {}":                                        `line 1: unknown key "retyr"`,
		"retry:\n\tmode: any":                              "line 2 is indented with tabs",
		"retry:\n  mode:\u00a0any":                         "line 2 has a no-break",
		"```yaml\nenabled: true\n```":                      "line 1 is a Markdown fence",
		`retry: {max_retries: "2"}`:                        "without quotes",
		"retry:max_retries":                                "a space after each colon",
		"retry: {}\n---\nhold: {}":                         "second YAML document",
		"retry: {jitter: 0, jitter: 1}":                    "retry: has a key twice",
		"failover: [{provider: nobody}]":                   `failover[0].provider: no provider is named "nobody"`,
		"pacing: {limits: [{max_concurrent: many}]}":       "expected a whole number",
		"rules: [{regexp: '(', code: SERVER}]":             "regexp",
		"providers: {a: {api_key: " + key + "}}":           "api_key_env",
		"providers: {a: " + key + "}":                      "expected a section of keys",
		"providers: {a: {base_url: 'host?k=" + key + "'}}": "must be an http or https URL",
		strings.Repeat("#", config.MaxSize+1):              "over the limit of 256 KiB",
	} {
		_, err := openText(t, text)
		require.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, "llmretry.yaml")
		assert.NotContains(t, err.Error(), key[:7])
	}
}

func TestReload(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "llmretry.yaml")
	_, err := openPath(path, false)
	require.ErrorIs(t, err, os.ErrNotExist)
	source, err := openPath(path, true)
	require.NoError(t, err)
	expect := func(retries int, problem string) {
		t.Helper()
		assert.Equal(t, retries, source.Latest().Policy.Retry.MaxRetries)
		if problem == "" {
			assert.NoError(t, source.Latest().Problem)
		} else {
			assert.ErrorContains(t, source.Latest().Problem, problem)
		}
	}
	expect(5, "")

	put(t, path, "retry: {max_retries: 1}")
	expect(1, "")
	put(t, path, "retry: {max_retries: 99}")
	expect(1, "retry.max_retries")
	put(t, path, "")
	expect(1, "is empty")
	require.NoError(t, os.Remove(path))
	expect(1, "llmretry.yaml")

	// Kubernetes swaps a link to a directory, above a link to the file.
	require.NoError(t, os.Symlink(filepath.Join("..data", "file"), path))
	for retries, version := range []string{"0", "1", "2"} {
		require.NoError(t, os.Mkdir(filepath.Join(dir, version), 0o700))
		put(t, filepath.Join(dir, version, "file"), "retry: {max_retries: "+version+"}")
		require.NoError(t, os.Symlink(version, filepath.Join(dir, "..next")))
		require.NoError(t, os.Rename(filepath.Join(dir, "..next"), filepath.Join(dir, "..data")))
		expect(retries, "")
	}

	fromCode := policy.Default()
	require.NoError(t, source.SetPolicy(fromCode))
	expect(5, "")
	fromCode.Failover = []policy.Target{{Provider: "nobody"}}
	require.ErrorContains(t, source.SetPolicy(fromCode), "nobody")
}

func TestFileIsLaidOverAProviderFromCode(t *testing.T) {
	code := config.Provider{
		Name: "p", BaseURL: "http://a.test/v1", APIKey: "from-code", Transport: http.DefaultTransport,
		Headers: map[string]string{"x-team": "blue", "X-Token": "t"},
	}
	for text, change := range map[string]func(*config.Provider){
		"{headers: {X-Team: red}}":     func(p *config.Provider) { p.Headers["X-Team"] = "red" },
		"{base_url: http://A.test/v2}": func(p *config.Provider) { p.BaseURL = "http://A.test/v2" },
		"{api_key_env: OTHER}":         func(p *config.Provider) { p.APIKey, p.APIKeyEnv = "", "OTHER" },
		"{base_url: http://b.test/v1}": func(p *config.Provider) { p.BaseURL, p.APIKey, p.Headers = "http://b.test/v1", "", nil },
	} {
		want := code
		want.Headers = map[string]string{"X-Team": "blue", "X-Token": "t"}
		change(&want)
		assert.Equal(t, want, overlaid(t, code, text), text)
	}

	t.Setenv("OPENAI_BASE_URL", "")
	assert.Empty(t, overlaid(t, config.Provider{Name: "p", APIKey: "for OpenAI"}, "{base_url: http://b.test/v1}").APIKey)
}

func overlaid(t *testing.T, code config.Provider, text string) config.Provider {
	t.Helper()
	path := filepath.Join(t.TempDir(), "llmretry.yaml")
	put(t, path, "providers: {p: "+text+"}")
	base := config.File{Policy: policy.Default(), Providers: []config.Provider{code}}
	source, err := config.Open(path, false, base, func(f config.File) ([]config.Provider, error) { return f.Providers, nil }, slog.Default())
	require.NoError(t, err)
	require.Len(t, source.Current().Providers, 1)
	return source.Current().Providers[0]
}

func TestWatchKeepsCurrentUpToDate(t *testing.T) {
	source, err := openText(t, "retry: {max_retries: 1}")
	require.NoError(t, err)
	put(t, source.Path, "retry: {max_retries: 2}")
	assert.Equal(t, 1, source.Current().Policy.Retry.MaxRetries, "Current never reads the file")
	go source.Watch(t.Context())
	assert.Eventually(t, func() bool { return source.Current().Policy.Retry.MaxRetries == 2 }, 10*time.Second, 10*time.Millisecond)
}

func TestReloadThatHangsBlocksNobody(t *testing.T) {
	path, hung := filepath.Join(t.TempDir(), "llmretry.yaml"), make(chan struct{})
	defer close(hung)
	put(t, path, "retry: {max_retries: 1}")
	source, err := config.Open(path, false, config.File{Policy: policy.Default()}, func(f config.File) (struct{}, error) {
		if f.Policy.Retry.MaxRetries == 2 {
			<-hung
		}
		return struct{}{}, nil
	}, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	put(t, path, "retry: {max_retries: 2}")
	assert.Equal(t, 1, source.Latest().Policy.Retry.MaxRetries)
	assert.Equal(t, 1, source.Current().Policy.Retry.MaxRetries)
}

func TestFileTakesEveryKeyOfThePolicy(t *testing.T) {
	whole, err := json.Marshal(policy.Default())
	require.NoError(t, err)
	_, err = openText(t, string(whole))
	require.NoError(t, err)
}
