package provider

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/internal/config"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

const (
	oldKey = "rotating-key-old-0123456789"
	newKey = "rotating-key-new-9876543210"
)

func serve(t *testing.T, handler http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func serveNothing(t *testing.T) string {
	t.Helper()
	return serve(t, func(http.ResponseWriter, *http.Request) { t.Error("a request was sent") })
}

func keyPath(t *testing.T) string { return filepath.Join(t.TempDir(), "key") }

func putKey(t *testing.T, path, text string) {
	t.Helper()
	assert.NoError(t, os.WriteFile(path, []byte(text), 0o600))
}

func bearer(r *http.Request) string {
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}

func chat(t *testing.T, set *Set) Response {
	t.Helper()
	return set.endpoints[0].Create(t.Context(), Request{Model: "m", Body: bodyOf(t, "{}")})
}

// numberedTokens gives a new token each time.
func numberedTokens() func(context.Context) (string, error) {
	var n atomic.Int64
	return func(context.Context) (string, error) { return numberedToken(n.Add(1)), nil }
}

func numberedToken(n int64) string { return fmt.Sprintf("%04d-numbered-token", n) }

func TestEveryRequestHasTheCurrentKey(t *testing.T) {
	for name, tc := range map[string]struct {
		path   string
		azure  *config.Azure
		bearer bool
	}{
		"bearer":      {bearer: true},
		"Azure dated": {azure: &config.Azure{}},
		"Azure v1":    {path: "/openai/v1", azure: &config.Azure{}},
		"Entra dated": {azure: &config.Azure{EntraID: true}, bearer: true},
		"Entra v1":    {path: "/openai/v1", azure: &config.Azure{EntraID: true}, bearer: true},
	} {
		for _, source := range []string{"file", "token source"} {
			t.Run(name+" from a "+source, func(t *testing.T) {
				sent := make(chan [2]string, 1)
				url := serve(t, func(_ http.ResponseWriter, r *http.Request) {
					sent <- [2]string{r.Header.Get("Authorization"), r.Header.Get("Api-Key")}
				})
				path := keyPath(t)
				p := config.Provider{BaseURL: url + tc.path, Azure: tc.azure, APIKeyFile: path}
				if source != "file" {
					p.APIKeyFile, p.TokenSource = "", numberedTokens()
				}
				set := setOf(t, p)
				to, pending := set.endpoints[0], &wire.Pending{ID: "r", Request: []byte("{}")}
				for i, send := range []func() Response{
					func() Response { return chat(t, set) },
					func() Response { return to.Retrieve(t.Context(), pending, Request{API: answer.Responses}) },
					func() Response { return to.Cancel(t.Context(), pending) },
				} {
					key := numberedToken(int64(i + 1))
					putKey(t, path, "\ufeff "+key+"\r\n")
					require.Equal(t, http.StatusOK, send().Status)
					want := [2]string{"", key}
					if tc.bearer {
						want = [2]string{"Bearer " + key, ""}
					}
					assert.Equal(t, want, <-sent)
				}
			})
		}
	}
}

func TestTheLastGoodKeyOutlivesItsFileAndAReload(t *testing.T) {
	path, keyring := keyPath(t), new(Keyring)
	url := serve(t, func(_ http.ResponseWriter, r *http.Request) { assert.Equal(t, oldKey, bearer(r)) })
	reload := func() *Set {
		set, err := keyring.NewSet(config.File{Providers: []config.Provider{{Name: "p", BaseURL: url, APIKeyFile: path}}})
		require.NoError(t, err)
		return set
	}
	set := reload()
	for _, text := range []string{oldKey, "", " \n", strings.Repeat("x", maxKeyFileSize+1)} {
		putKey(t, path, text)
		assert.Equal(t, http.StatusOK, chat(t, set).Status)
	}
	require.NoError(t, os.Remove(path))
	set = reload()
	assert.Equal(t, "[redacted]", set.Redact(oldKey))
	assert.Equal(t, http.StatusOK, chat(t, set).Status)
	assert.NoError(t, set.Ready())
}

func TestAKeyFileWithoutAKeySendsNothing(t *testing.T) {
	url, path := serveNothing(t), keyPath(t)
	t.Setenv("OPENAI_BASE_URL", url)
	t.Setenv("OPENAI_API_KEY", "not-a-stand-in")
	set := setOf(t, config.Provider{APIKeyFile: path})
	refused := func() {
		t.Helper()
		failure := chat(t, set).Failure
		require.NotNil(t, failure)
		assert.Equal(t, classify.Auth, failure.Code)
		assert.Contains(t, failure.Message, path)
		assert.NotContains(t, failure.Message, "hunter")
		assert.EqualError(t, set.Ready(), failure.Message)
	}
	refused()
	for _, text := range []string{"\n", "hunter2\nhunter3", "hunter2\x00", "hunter\t2"} {
		putKey(t, path, text)
		refused()
	}
	putKey(t, path, newKey)
	assert.NoError(t, set.Ready())
}

func TestTokenSourceFailures(t *testing.T) {
	url := serveNothing(t)
	fails := func(err error) func() (string, error) { return func() (string, error) { return "", err } }
	for name, tc := range map[string]struct {
		source func() (string, error)
		want   classify.Code
	}{
		"unknown error":        {fails(errors.New("no luck")), classify.Server},
		"its own cancellation": {fails(context.Canceled), classify.Server},
		"declared code":        {fails(fmt.Errorf("bad client: %w", classify.Auth)), classify.Auth},
		"network":              {fails(errors.New("connection refused")), classify.Transport},
		"panic":                {func() (string, error) { panic("oops") }, classify.Server},
		"empty":                {fails(nil), classify.Auth},
		"control character":    {func() (string, error) { return "hunter2\r\nX: y", nil }, classify.Auth},
	} {
		t.Run(name, func(t *testing.T) {
			set := setOf(t, config.Provider{BaseURL: url, TokenSource: func(context.Context) (string, error) { return tc.source() }})
			require.NoError(t, set.Ready())
			failure := chat(t, set).Failure
			require.NotNil(t, failure)
			assert.Equal(t, tc.want, failure.Code)
			assert.False(t, failure.Final)
			assert.Contains(t, failure.Message, "token")
			assert.NotContains(t, failure.Message, "hunter2")
		})
	}
}

func TestATokenSourceThatHangsEndsWithTheRequest(t *testing.T) {
	set := setOf(t, config.Provider{BaseURL: serveNothing(t), TokenSource: func(context.Context) (string, error) {
		<-t.Context().Done()
		return newKey, nil
	}})
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	assert.ErrorIs(t, set.endpoints[0].Create(ctx, Request{Body: bodyOf(t, "{}")}).Failure, classify.Timeout)
}

func TestOnlyOneSourceOfAKey(t *testing.T) {
	for want, p := range map[string]config.Provider{
		"APIKey and api_key_env":       {APIKey: "k", APIKeyEnv: "K"},
		"api_key_env and api_key_file": {APIKeyEnv: "K", APIKeyFile: "k"},
		"api_key_file and TokenSource": {APIKeyFile: "k", TokenSource: numberedTokens()},
	} {
		p.BaseURL = "http://127.0.0.1:1"
		_, err := NewSet(config.File{Providers: []config.Provider{p}})
		assert.ErrorContains(t, err, want)
	}
}

func TestKeyChanged(t *testing.T) {
	for _, tc := range []struct {
		status int
		next   string
		want   bool
	}{
		{http.StatusUnauthorized, newKey, true},
		{http.StatusForbidden, newKey, true},
		{http.StatusUnauthorized, oldKey, false},
		{http.StatusUnauthorized, "", false},
		{http.StatusUnauthorized, "not\x00valid", false},
		{http.StatusInternalServerError, newKey, false},
	} {
		path := keyPath(t)
		putKey(t, path, oldKey)
		url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			putKey(t, path, tc.next)
			w.WriteHeader(tc.status)
		})
		assert.Equal(t, tc.want, chat(t, setOf(t, config.Provider{BaseURL: url, APIKeyFile: path})).KeyChanged, "%+v", tc)
	}
}

func TestAChangingKeyIsRedactedEverywhere(t *testing.T) {
	set := setOf(t, config.Provider{TokenSource: numberedTokens(), BaseURL: serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Request-Id", bearer(r))
		for _, letter := range "is " + bearer(r) {
			fmt.Fprintf(w, `data: {"choices":[{"index":0,"delta":{"content":"%c"}}]}`+"\n\n", letter)
		}
		fmt.Fprint(w, `data: {"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}`+"\n\ndata: [DONE]\n\n")
	})})
	var live strings.Builder
	resp := set.endpoints[0].Create(t.Context(), Request{
		Body: bodyOf(t, `{"stream":true}`), Idle: policy.Duration(time.Minute),
		Tokens: set.NewTokenStream(func(token Token) { live.WriteString(token.Text) }, Token{}),
	})
	require.Nil(t, resp.Failure)
	assert.Equal(t, "is [redacted]", live.String())
	assert.Equal(t, "is [redacted]", answer.Text(resp.Body))
	assert.Equal(t, "[redacted]", resp.RequestID)

	// These are what a wrapped activity's result and error go through.
	assert.Equal(t, "[redacted]", string(set.RedactAnswer([]byte(numberedToken(1)))))
	assert.Equal(t, "[redacted]", set.RedactFailure(&classify.Failure{Message: numberedToken(1)}).Message)
}

func TestAKeyInFlightIsRedactedHoweverManyReplaceIt(t *testing.T) {
	const requests = 3 * keysPerSource
	var arrived, answered sync.WaitGroup
	arrived.Add(requests)
	set := setOf(t, config.Provider{TokenSource: numberedTokens(), BaseURL: serve(t, func(w http.ResponseWriter, r *http.Request) {
		arrived.Done()
		arrived.Wait()
		http.Error(w, `{"error":{"message":"bad key `+bearer(r)+`"}}`, http.StatusUnauthorized)
	})})
	for range requests {
		answered.Go(func() { assert.ErrorContains(t, chat(t, set).Failure, "bad key [redacted]") })
	}
	answered.Wait()
}

func TestKeyringKeepsTheRecentKeysOfEachSource(t *testing.T) {
	var keyring Keyring
	quiet, busy := sourceID{path: "key"}, sourceID{provider: "p"}
	assert.Same(t, keyring.remember(quiet, oldKey), keyring.remember(quiet, oldKey))
	want := []string{oldKey}
	for n := range int64(2 * keysPerSource) {
		if keyring.remember(busy, numberedToken(n)); n >= keysPerSource {
			want = append(want, numberedToken(n))
		}
	}
	assert.ElementsMatch(t, want, keyring.recent.Load().all())
}
