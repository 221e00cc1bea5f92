package config_test

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/llmretry/llmretry/internal/config"
)

func TestAKeyFileIsFoundFromTheConfigFilesFolder(t *testing.T) {
	source, err := openText(t, "providers: {p: {base_url: 'http://127.0.0.1:1', api_key_file: key}}")
	require.NoError(t, err)
	path := filepath.Join(filepath.Dir(source.Path), "key")
	require.ErrorContains(t, source.Current().Providers.Ready(), path)
	put(t, path, "k")
	require.NoError(t, source.Current().Providers.Ready())

	assert.Equal(t, path, overlaid(t, config.Provider{Name: "p"}, "{api_key_file: '"+path+"'}").APIKeyFile)
	assert.Equal(t, "key", overlaid(t, config.Provider{Name: "p", APIKeyFile: "key"}, "{}").APIKeyFile)
}

func TestTheFileReplacesTheSourceOfAKey(t *testing.T) {
	for _, code := range []config.Provider{
		{APIKey: "k"}, {APIKeyEnv: "K"}, {APIKeyFile: "k"},
		{TokenSource: func(context.Context) (string, error) { return "k", nil }},
	} {
		code.Name, code.BaseURL = "p", "http://a.test/v1"
		require.Len(t, code.KeySources(), 1)
		for text, want := range map[string][]string{
			"{base_url: http://a.test/v2}": code.KeySources(),
			"{base_url: http://b.test/v1}": nil,
			"{api_key_env: OTHER}":         {"api_key_env"},
			"{api_key_file: other}":        {"api_key_file"},
		} {
			assert.Equal(t, want, overlaid(t, code, text).KeySources(), text)
		}
	}
}

// The console saves only a policy, but an anchor could carry a value from there.
func TestSavingAPolicyCannotNameAKeyFile(t *testing.T) {
	source, err := openText(t, `failover:
  - model: &shared key
providers:
  p: {base_url: 'http://127.0.0.1:1', api_key_file: *shared}
`)
	require.NoError(t, err)
	before, err := os.ReadFile(source.Path)
	require.NoError(t, err)
	next := source.Current().Policy.Clone()
	next.Failover[0].Model = "other"

	_, err = source.Save(next, "")
	require.ErrorIs(t, err, config.ErrBroken)
	after, err := os.ReadFile(source.Path)
	require.NoError(t, err)
	assert.Equal(t, string(before), string(after))
}

func TestSetTakesAnyYAMLValue(t *testing.T) {
	p := overlaid(t, config.Provider{Name: "p"}, `{set: {
		logit_bias: &bias {50256: -100}, day: 2024-01-02, none: null, list: [1.5, "2", null, true, [], {}, {<<: *bias, a.b: c}]}}`)
	encoded, err := json.Marshal(p.Set)
	require.NoError(t, err)
	assert.JSONEq(t, `{"logit_bias":{"50256":-100},"day":"2024-01-02","none":null,
		"list":[1.5,"2",null,true,[],{},{"50256":-100,"a.b":"c"}]}`, string(encoded))

	for text, want := range map[string]string{
		"set: [a]":          "expected a section of keys",
		"set: &a {b: [*a]}": "contains itself",
		"drop: a":           "expected a list",
		"drop: [stream]":    `provider "p": drop cannot name "stream"`,
	} {
		_, err := openText(t, "providers: {p: {base_url: 'http://127.0.0.1:1', "+text+"}}")
		assert.ErrorContains(t, err, want)
	}
}

func TestTheFileReplacesEachRewriteWhole(t *testing.T) {
	code := config.Provider{
		Name: "p", BaseURL: "http://a.test/v1", Rename: map[string]string{"a": "b"}, Drop: []string{"c"}, Set: config.Fields{"d": 1},
		Rewrite: func(_ string, request json.RawMessage) (json.RawMessage, error) { return request, nil },
	}
	rewrites := func(p config.Provider) []any { return []any{p.Rename, p.Drop, p.Set, p.Rewrite != nil} }
	for text, want := range map[string]config.Provider{
		"{}":                                  code,
		"{rename: {}, drop: [], set: {e: 2}}": {Rename: map[string]string{}, Drop: []string{}, Set: config.Fields{"e": 2}, Rewrite: code.Rewrite},
		"{base_url: http://b.test/v1}":        {},
	} {
		assert.Equal(t, rewrites(want), rewrites(overlaid(t, code, text)), text)
	}
}
