package console_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/llmretry/llmretry/console"
)

func TestAMountedConsoleAdmitsOnlyItsOwnUser(t *testing.T) {
	for name, c := range map[string]struct {
		share, stranger bool
		want            int
	}{
		"its own user":      {false, false, http.StatusOK},
		"a stranger":        {false, true, http.StatusForbidden},
		"a stranger, Share": {true, true, http.StatusOK},
	} {
		pages := newFixture(t, "", console.Options{Share: c.share})
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if c.stranger {
				r.RemoteAddr = "127.0.0.1:1" // which is no socket of this user's
			}
			pages.ServeHTTP(w, r)
		}))
		response, err := server.Client().Get(server.URL + "/api/policy")
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		server.Close()
		assert.Equal(t, c.want, response.StatusCode, name)
	}
}
