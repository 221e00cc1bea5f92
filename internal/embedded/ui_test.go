package embedded

import (
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func startUI(t *testing.T, serverAddr string) *UI {
	t.Helper()
	ui, err := StartUI(serverAddr, 0)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, ui.Close()) })
	return ui
}

func newRequest(t *testing.T, method, url string) *http.Request {
	t.Helper()
	request, err := http.NewRequestWithContext(testContext(t), method, url, http.NoBody)
	require.NoError(t, err)
	return request
}

func fetch(t *testing.T, request *http.Request) (status int, body string) {
	t.Helper()
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(data)
}

func TestUI(t *testing.T) {
	server := start(t, Options{})
	startSleep(t, connect(t, server.clientOptions()), "open", testTimeout)
	ui := startUI(t, server.Addr())
	const cancelPath = "/api/v1/namespaces/default/workflows/open/cancel"

	for name, tc := range map[string]struct {
		method, path, host, site string
		status                   int
		body                     string
	}{
		"the page":           {path: "/namespaces/default/workflows", status: http.StatusOK, body: "<html"},
		"the API":            {path: "/api/v1/namespaces", status: http.StatusOK, body: `"default"`},
		"no news fetch":      {path: "/api/v1/settings", status: http.StatusOK, body: `"DisableNewsFetch":true`},
		"as localhost":       {path: "/", host: "localhost:8233", status: http.StatusOK},
		"a foreign host":     {path: "/api/v1/namespaces", host: "localhost.example:8233", status: http.StatusForbidden},
		"its own write":      {method: http.MethodPost, path: cancelPath, site: "same-origin", status: http.StatusOK},
		"a cross-site write": {method: http.MethodPost, path: cancelPath, site: "cross-site", status: http.StatusForbidden},
	} {
		t.Run(name, func(t *testing.T) {
			request := newRequest(t, tc.method, ui.URL()+tc.path)
			request.Host = tc.host
			request.Header.Set("Sec-Fetch-Site", tc.site)

			status, body := fetch(t, request)
			assert.Equal(t, tc.status, status)
			assert.Contains(t, body, tc.body)
		})
	}

	t.Run("a taken port", func(t *testing.T) {
		_, port := occupyPort(t)
		_, err := StartUI(server.Addr(), port)
		assert.ErrorContains(t, err, loopbackAddr(port))
	})
}
