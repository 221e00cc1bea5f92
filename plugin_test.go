package llmretry_test

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/sjson"

	"github.com/llmretry/llmretry"
	"github.com/llmretry/llmretry/activities"
	"github.com/llmretry/llmretry/internal/host"
	"github.com/llmretry/llmretry/internal/provider"
	"github.com/llmretry/llmretry/internal/transcript"
)

func TestProvidersFromCodeKeepTheirKeysAndRewrites(t *testing.T) {
	const token, fileKey = "from-a-source-0123", "from-a-file-456789"
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		assert.NoError(t, err)
		assert.JSONEq(t, `{"b":1,"d":3,"api":"chat"}`, string(body))
		assert.Equal(t, "Bearer "+token, r.Header.Get("Authorization"))
	}))
	defer server.Close()
	keyFile := filepath.Join(t.TempDir(), "key")
	plugin, err := llmretry.New(llmretry.Options{Providers: []activities.Provider{
		{
			BaseURL: server.URL, TokenSource: func(context.Context) (string, error) { return token, nil },
			Rename: map[string]string{"a": "b"}, Drop: []string{"c"}, Set: map[string]any{"d": 3},
			Rewrite: func(api string, request json.RawMessage) (json.RawMessage, error) {
				return sjson.SetBytes(request, "api", api)
			},
		},
		{Name: "file", BaseURL: server.URL, APIKeyFile: keyFile},
	}})
	require.NoError(t, err)
	require.ErrorContains(t, plugin.Ready(), keyFile)
	require.NoError(t, os.WriteFile(keyFile, []byte(fileKey), 0o600))
	require.NoError(t, plugin.Ready())

	source := host.Of(plugin).Config
	to, err := source.Current().Providers.Endpoint("")
	require.NoError(t, err)
	body, err := transcript.Body{}.WithHead([]byte(`{"a":1,"c":2}`))
	require.NoError(t, err)
	assert.Equal(t, http.StatusOK, to.Create(t.Context(), provider.Request{Body: body}).Status)

	require.NoError(t, plugin.SetPolicy(plugin.Policy())) // makes a new set of providers
	assert.Equal(t, "[redacted] [redacted]", source.Current().Providers.Redact(token+" "+fileKey))
}
