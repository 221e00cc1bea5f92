package config

import (
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/llmretry/llmretry/activities"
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

func openPath(path string, optional bool) (*Source, error) {
	return Open(path, optional, File{Policy: policy.Default()}, slog.New(slog.DiscardHandler))
}

func openText(t *testing.T, text string) (*Source, error) {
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
			assert.Equal(t, []string{"zulu", "another"}, got.Settings.Providers())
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
		strings.Repeat("#", MaxSize+1):                     "over the limit of 256 KiB",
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
		assert.Equal(t, retries, source.Current().Policy.Retry.MaxRetries)
		if problem == "" {
			assert.NoError(t, source.Problem())
		} else {
			assert.ErrorContains(t, source.Problem(), problem)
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
	code := activities.Provider{
		Name: "p", BaseURL: "http://a.test/v1", APIKey: "from-code", Transport: http.DefaultTransport,
		Headers: map[string]string{"x-team": "blue", "X-Token": "t"},
	}
	for text, change := range map[string]func(*activities.Provider){
		"{headers: {X-Team: red}}":     func(p *activities.Provider) { p.Headers["X-Team"] = "red" },
		"{base_url: http://A.test/v2}": func(p *activities.Provider) { p.BaseURL = "http://A.test/v2" },
		"{api_key_env: OTHER}":         func(p *activities.Provider) { p.APIKey, p.APIKeyEnv = "", "OTHER" },
		"{base_url: http://b.test/v1}": func(p *activities.Provider) { p.BaseURL, p.APIKey, p.Headers = "http://b.test/v1", "", nil },
	} {
		want := code
		want.Headers = map[string]string{"X-Team": "blue", "X-Token": "t"}
		change(&want)
		got, err := File{Policy: policy.Default(), Providers: []activities.Provider{code}}.over([]byte("providers: {p: " + text + "}"))
		require.NoError(t, err)
		assert.Equal(t, []activities.Provider{want}, got.Providers, text)
	}
}
