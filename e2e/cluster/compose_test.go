package cluster

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The cluster says something about the compose file only while both have the same server.
func TestTheClusterHasTheComposeFilesVersion(t *testing.T) {
	compose, err := readCompose(Root(t))
	require.NoError(t, err)
	module, err := os.ReadFile(filepath.Join("temporal", "go.mod"))
	require.NoError(t, err)
	for _, service := range []string{"schema", "temporal"} {
		assert.Regexp(t, `go\.temporal\.io/server v`+compose.Services[service].version()+`\s`, string(module), service)
	}
}
