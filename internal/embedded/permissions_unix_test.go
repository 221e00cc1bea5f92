//go:build unix

package embedded

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func modeOf(t *testing.T, path string) fs.FileMode {
	info, err := os.Stat(path)
	require.NoError(t, err)
	return info.Mode() &^ fs.ModeDir
}

// use runs a server in dir until the test ends, and returns the files there.
func use(t *testing.T, dir string) []string {
	release, err := join(t, dir, Options{}).Announce()
	require.NoError(t, err)
	t.Cleanup(release)
	files, err := filepath.Glob(filepath.Join(dir, "*"))
	require.NoError(t, err)
	require.Contains(t, files, dataDir(dir).database()+"-wal")
	return files
}

func TestDataDirectoryIsPrivate(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data")
	files := use(t, dir)
	assert.EqualValues(t, 0o700, modeOf(t, dir))
	for _, file := range files {
		assert.EqualValues(t, ownerOnly, modeOf(t, file), file)
	}

	t.Run("loose modes are tightened", func(t *testing.T) {
		unrelated := filepath.Join(dir, "notes.txt")
		require.NoError(t, os.WriteFile(unrelated, nil, ownerOnly))
		for _, path := range append([]string{unrelated}, files...) {
			require.NoError(t, os.Chmod(path, 0o666))
		}
		require.NoError(t, os.Chmod(dir, 0o777))

		join(t, dir, Options{})
		assert.EqualValues(t, 0o755, modeOf(t, dir))
		assert.EqualValues(t, 0o666, modeOf(t, unrelated))
		for _, file := range files {
			assert.EqualValues(t, ownerOnly, modeOf(t, file), file)
		}
	})
}

func TestDirectoryLikeTmpIsRefused(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.Chmod(dir, 0o777|fs.ModeSticky))

	_, err := Join(testContext(t), dir, Options{})
	assert.ErrorContains(t, err, "choose a directory inside it")
	assert.Equal(t, 0o777|fs.ModeSticky, modeOf(t, dir))
}

func TestAnotherUsersFileIsRefused(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give a file away")
	}
	dir := dataDir(t.TempDir())
	require.NoError(t, os.WriteFile(dir.database(), nil, ownerOnly))
	require.NoError(t, os.Chown(dir.database(), 61001, 61001))

	_, err := Join(testContext(t), string(dir), Options{})
	assert.ErrorContains(t, err, "temporal.db belongs to another user")
}
