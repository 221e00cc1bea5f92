//go:build unix

package config_test

import (
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/llmretry/llmretry/internal/config"
)

func TestSaveByRootKeepsTheOwner(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs root")
	}
	path := fileWith(t, config.HandWritten)
	require.NoError(t, os.Chown(path, 1234, 5678))
	require.NoError(t, savePatch(t, sourceAt(t, path), `{"enabled":false}`))
	for _, name := range []string{path, path + ".lock"} {
		var stat syscall.Stat_t
		require.NoError(t, syscall.Stat(name, &stat))
		assert.Equal(t, []uint32{1234, 5678}, []uint32{stat.Uid, stat.Gid}, name)
	}
}
