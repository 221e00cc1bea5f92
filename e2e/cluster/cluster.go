// Package cluster runs the services of docker-compose.yml as processes on loopback, for tests:
// PostgreSQL, and Temporal's own schema tool and server. It needs Linux and PostgreSQL's
// programs, so tests use it only when they are given -cluster.
//
// Temporal's programs are tools of the module in the folder temporal, which keeps their
// dependencies out of llmretry's go.mod.
package cluster

import (
	"flag"
	"math/rand/v2"
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const loopback = "127.0.0.1"

// Enabled is the flag -cluster.
var Enabled = flag.Bool("cluster", false, "run on PostgreSQL and Temporal's own server")

// Cluster is a Temporal server on PostgreSQL, with the namespace "default".
type Cluster struct {
	Postgres, Temporal *Service
	// Address is the frontend's host and port.
	Address string
	// DataDir has PostgreSQL's files.
	DataDir string

	t       *testing.T
	root    string
	logs    string
	compose composeFile
	ports   []string
}

// Start returns a cluster that lasts until the test ends, or skips the test if there is
// no -cluster. The services' logs are among the test's artifacts.
func Start(t *testing.T) *Cluster {
	if !*Enabled {
		t.Skip("needs -cluster")
	}
	c := &Cluster{t: t, root: Root(t), logs: t.ArtifactDir()}
	var err error
	c.compose, err = readCompose(c.root)
	require.NoError(t, err)

	postgresPort := c.freePort()
	c.startPostgres(postgresPort)
	c.migrate(postgresPort)
	c.startTemporal(postgresPort)
	return c
}

// Root returns the directory of llmretry's module.
func Root(t *testing.T) string {
	return filepath.Dir(Output(t, exec.Command("go", "env", "GOMOD")))
}

// Output runs a command that must succeed, and returns what it printed.
func Output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "%s\n%s%s", cmd, out, &stderr)
	return strings.TrimSpace(string(out))
}

// freePort stays below the ephemeral range, so that no connection takes the port of a service that is down.
func (c *Cluster) freePort() string {
	for range 100 {
		port := strconv.Itoa(10_000 + rand.IntN(20_000))
		if slices.Contains(c.ports, port) {
			continue
		}
		if listener, err := net.Listen("tcp", net.JoinHostPort(loopback, port)); err == nil {
			require.NoError(c.t, listener.Close())
			c.ports = append(c.ports, port)
			return port
		}
	}
	require.FailNow(c.t, "no port is free")
	return ""
}
