package config_test

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/llmretry/llmretry/internal/config"
	"github.com/llmretry/llmretry/internal/provider"
	"github.com/llmretry/llmretry/policy"
)

func fileWith(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "llmretry.yaml")
	put(t, path, text)
	return path
}

func sourceAt(t *testing.T, path string) *config.Source[*provider.Set] {
	t.Helper()
	s, err := openPath(path, true)
	require.NoError(t, err)
	return s
}

func textAt(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

// assertCleanedUp checks that a save has released its lock and left no temporary file.
func assertCleanedUp(t *testing.T, path string) {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(filepath.Dir(path), "*"))
	require.NoError(t, err)
	assert.Subset(t, []string{path, path + ".lock"}, files)
	lock := flock.New(path + ".lock")
	free, err := lock.TryLock()
	require.NoError(t, errors.Join(err, lock.Unlock()))
	assert.True(t, free)
}

// savePatch saves the current policy with some keys changed, and checks that it is then in force.
func savePatch(t *testing.T, s *config.Source[*provider.Set], patch string) error {
	t.Helper()
	current, version := versioned(s)
	next, err := current.Patch([]byte(patch))
	require.NoError(t, err)
	saved, err := s.Save(next, version)
	if err == nil {
		current, version = versioned(s)
		assert.Equal(t, next, current)
		assert.Equal(t, saved, version)
	}
	return err
}

func TestSaveWritesOnlyWhatItMust(t *testing.T) {
	edited := func(from, to string) string { return strings.Replace(config.HandWritten, from, to, 1) }
	crlf := func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("# 注释\nenabled: true\n")
	require.NoError(t, err)

	for name, c := range map[string]struct{ before, patch, after string }{
		"nothing":            {config.HandWritten, `{}`, config.HandWritten},
		"a value":            {config.HandWritten, `{"retry":{"max_retries":12}}`, edited("4       #", "12      #")},
		"a new key":          {config.HandWritten, `{"retry":{"jitter":0.5}}`, edited("    # more", "    jitter: 0.5\n    # more")},
		"a new section":      {config.HandWritten, `{"hold":{"codes":["QUOTA"]}}`, edited("# The end", "hold:\n  codes: [QUOTA]\n# The end")},
		"a flow section":     {config.HandWritten, `{"fallback":{"jitter":0}}`, edited("true}  #", "true, jitter: 0} #")},
		"an item added":      {config.HandWritten, `{"retry":{"codes":"SERVER TIMEOUT AUTH"}}`, edited("- TIMEOUT\n", "- TIMEOUT\n        - AUTH\n")},
		"an item removed":    {config.HandWritten, `{"retry":{"codes":"SERVER"}}`, edited("        - TIMEOUT\n", "")},
		"a list emptied":     {"hold:\n  codes: # why\n  - AUTH\n  timeout: 1h\n", `{"hold":{"codes":[]}}`, "hold:\n  codes: [] # why\n  timeout: 1h\n"},
		"an unindented list": {"failover:\n- model: a\n  provider: default\n", `{"failover":[{"provider":"default","model":"a"},{"model":"b"}]}`, "failover:\n- model: a\n  provider: default\n- model: b\n"},
		"CRLF":               {crlf(config.HandWritten), `{"retry":{"jitter":0.5}}`, crlf(edited("    # more", "    jitter: 0.5\n    # more"))},
		"UTF-16":             {utf16, `{"enabled":false}`, "# 注释\nenabled: false\n"},
		"no last line end":   {"# only this", `{"enabled":false}`, "# only this\nenabled: false\n"},
		"an empty section":   {"retry: # later\n\nhold:\n", `{"retry":{"jitter":0}}`, "retry: # later\n  jitter: 0\n\nhold:\n"},
		"document markers":   {"---\nenabled: true\n...\n", `{"hold":{"timeout":"1h"}}`, "---\nenabled: true\nhold:\n  timeout: 1h\n...\n"},
		"another spelling":   {"retry: {max_delay: 90s, codes: server}\n", `{"enabled":false}`, "retry: {max_delay: 90s, codes: server}\nenabled: false\n"},
		"JSON":               {`{"retry": {"jitter": 0}}`, `{"retry":{"jitter":1}}`, "\"retry\": {\"jitter\": 1}\n"},
		"a mode alone":       {"# c\n", `{"retry":{"mode":"blacklist"}}`, "# c\nretry:\n  mode: blacklist\n"},
		"awkward keywords":   {"# c\n", `{"fallback":{"keywords":["503","a: b, #c","稍后"]}}`, "# c\nfallback:\n  keywords: [\"503\", 'a: b, #c', 稍后]\n"},
		"failover":           {"# c\n", `{"failover":[{"model":"b"}]}`, "# c\nfailover: [{model: b}]\n"},
		"a block of words":   {"fallback:\n  keywords: |\n    a\n    b\n\n# next\n", `{"fallback":{"keywords":["a"]}}`, "fallback:\n  keywords: [a]\n\n# next\n"},
		"an anchor": {
			"retry:\n  jitter: &j 0.2\nfallback:\n  jitter: *j\n", `{"retry":{"jitter":0.3}}`,
			"retry:\n  jitter: &j 0.3\nfallback:\n  jitter: 0.2\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			path := fileWith(t, c.before)
			s := sourceAt(t, path)
			require.NoError(t, savePatch(t, s, c.patch))
			assert.Equal(t, c.after, textAt(t, path))

			_, version := versioned(s)
			_, elsewhere := versioned(sourceAt(t, path))
			assert.Equal(t, version, elsewhere)
			assertCleanedUp(t, path)
		})
	}
}

func TestSaveRefuses(t *testing.T) {
	const shared = "failover: [{model: &m big}]\npacing:\n  limits: [{model: *m, max_concurrent: 1}]\n"
	write := func(text string) func(string) error {
		return func(path string) error { return os.WriteFile(path, []byte(text), 0o600) }
	}
	for name, c := range map[string]struct {
		meanwhile func(path string) error
		versioned bool
		want      error
	}{
		"a hand edit":                   {write("retry: {max_retries: 9}\n"), true, config.ErrChanged},
		"a new comment":                 {write(config.HandWritten + "# mine\n"), true, config.ErrChanged},
		"a broken file":                 {write("retry: {max_retries: many}\n"), false, config.ErrBroken},
		"an emptied file":               {write(""), false, config.ErrBroken},
		"a read-only file":              {func(path string) error { return os.Chmod(path, 0o444) }, true, config.ErrReadOnly},
		"an anchor that others rely on": {write(shared), false, config.ErrBroken},
	} {
		t.Run(name, func(t *testing.T) {
			path := fileWith(t, config.HandWritten)
			s := sourceAt(t, path)
			_, version := versioned(s)
			if !c.versioned {
				version = ""
			}
			require.NoError(t, c.meanwhile(path))
			before, inForce := textAt(t, path), s.Latest().Policy

			_, err := s.Save(policy.Default(), version)
			require.ErrorIs(t, err, c.want)
			assert.Equal(t, before, textAt(t, path))
			assert.Equal(t, inForce, s.Latest().Policy)
			assertCleanedUp(t, path)
		})
	}
}

func TestSaveRefusesAReadOnlyDirectory(t *testing.T) {
	if os.Geteuid() <= 0 {
		t.Skip("needs a Unix user other than root")
	}
	path := fileWith(t, config.HandWritten)
	require.NoError(t, os.Chmod(filepath.Dir(path), 0o500))
	defer func() { assert.NoError(t, os.Chmod(filepath.Dir(path), 0o700)) }()
	assert.ErrorIs(t, savePatch(t, sourceAt(t, path), `{"enabled":false}`), config.ErrReadOnly)
}

func TestOneOfSeveralWorkersWins(t *testing.T) {
	path := fileWith(t, config.HandWritten)
	var savers sync.WaitGroup
	var wins, winner atomic.Int32
	_, version := versioned(sourceAt(t, path))
	for i := range int32(8) {
		s, p := sourceAt(t, path), policy.Default()
		p.Retry.MaxRetries = int(10 + i)
		savers.Go(func() {
			if _, err := s.Save(p, version); !errors.Is(err, config.ErrChanged) && assert.NoError(t, err) {
				wins.Add(1)
				winner.Store(10 + i)
			}
		})
	}
	savers.Wait()
	assert.EqualValues(t, 1, wins.Load())
	assert.EqualValues(t, winner.Load(), sourceAt(t, path).Latest().Policy.Retry.MaxRetries)
}

func TestAnEditDuringTheSaveWins(t *testing.T) {
	path := fileWith(t, config.HandWritten)
	file, err := config.LockFile(path)
	require.NoError(t, err)
	require.ErrorIs(t, file.Replace([]byte("enabled: false\n"), func() bool { return false }), config.ErrChanged)
	assert.Equal(t, config.HandWritten, textAt(t, path))
	file.Unlock()
	assertCleanedUp(t, path)
}

func TestSaveOutlivesACrashedOne(t *testing.T) {
	path := fileWith(t, config.HandWritten)
	require.NoError(t, os.WriteFile(path+".lock", []byte("half"), 0o600))
	require.NoError(t, savePatch(t, sourceAt(t, path), `{"enabled":false}`))
}

func TestSaveKeepsModeAndSymlink(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs Unix modes and symlinks")
	}
	target := fileWith(t, config.HandWritten)
	link := filepath.Join(filepath.Dir(target), "link.yaml")
	require.NoError(t, errors.Join(os.Chmod(target, 0o664), os.Symlink(filepath.Base(target), link)))
	require.NoError(t, savePatch(t, sourceAt(t, link), `{"enabled":false}`))

	assert.Contains(t, textAt(t, target), "\nenabled: false\n")
	info, err := os.Stat(target)
	require.NoError(t, err)
	assert.EqualValues(t, 0o664, info.Mode())
	_, err = os.Readlink(link)
	assert.NoError(t, err)
}

func TestSaveCreatesAnOptionalFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "llmretry.yaml")
	require.NoError(t, savePatch(t, sourceAt(t, path), `{"retry":{"max_retries":1}}`))
	assert.Equal(t, config.NewFileHeader+"retry:\n  max_retries: 1\n", textAt(t, path))
}

func TestSaveWithoutAFile(t *testing.T) {
	s := sourceAt(t, "")
	_, old := versioned(s)
	require.NoError(t, savePatch(t, s, `{"enabled":false}`))
	_, err := s.Save(policy.Default(), old)
	assert.ErrorIs(t, err, config.ErrChanged)
}

func versioned(s *config.Source[*provider.Set]) (policy.Policy, string) {
	latest := s.Latest()
	return latest.Policy.Clone(), latest.Version()
}
