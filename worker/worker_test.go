package worker

import (
	"log/slog"
	"net"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/llmretry/llmretry"
)

// The tests that need a server are in e2e/console.

func TestStartRefuses(t *testing.T) {
	// It takes connections and hangs up, so it is both a port in use and no Temporal server.
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	go func() {
		for conn, err := taken.Accept(); err == nil; conn, err = taken.Accept() {
			_ = conn.Close()
		}
	}()
	address := taken.Addr().String()

	for name, c := range map[string]struct {
		options Options
		want    string
	}{
		"no server":       {Options{Listen: "0"}, "cannot reach a Temporal server at " + address},
		"a missing file":  {Options{Plugin: llmretry.Options{ConfigFile: filepath.Join(t.TempDir(), "none.yaml")}}, "none.yaml"},
		"a port in use":   {Options{Listen: address}, "cannot listen on " + address},
		"not a port":      {Options{Listen: "127.0.0.1:99999"}, "invalid port"},
		"every interface": {Options{Listen: ":0"}, ErrNeedsToken.Error()},
		"all of IPv4":     {Options{Listen: "0.0.0.0:0"}, ErrNeedsToken.Error()},
		"a blank token":   {Options{Listen: "[::]:0", Token: " "}, ErrNeedsToken.Error()},
	} {
		t.Run(name, func(t *testing.T) {
			c.options.Temporal, c.options.Logger = client.Options{HostPort: address}, slog.New(slog.DiscardHandler)
			_, err := Start(t.Context(), c.options)
			assert.ErrorContains(t, err, c.want)
		})
	}
}

func TestAPortAloneIsOnLoopback(t *testing.T) {
	s, err := listen(Options{Listen: "0"})
	require.NoError(t, err)
	defer s.close()
	assert.Equal(t, "http://"+s.listener.Addr().String(), s.url)
	assert.Contains(t, s.url, "127.0.0.1:")
}
