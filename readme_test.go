package llmretry_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/llmretry/llmretry"
	"github.com/llmretry/llmretry/policy"
)

func blocks(t *testing.T, path, language string) (found []string) {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	for _, match := range regexp.MustCompile("(?s)```"+language+"\r?\n(.*?)```").FindAllSubmatch(text, -1) {
		found = append(found, string(match[1]))
	}
	require.NotEmpty(t, found)
	return found
}

// The e2e tests compile and run the quickstart.
func TestReadmeExampleIsTheQuickstart(t *testing.T) {
	source, err := os.ReadFile("examples/quickstart/main.go")
	require.NoError(t, err)
	require.Contains(t, string(source), strings.TrimSpace(blocks(t, "README.md", "go")[0]))
}

func TestGuideCodeIsTheExampleAgent(t *testing.T) {
	files, err := filepath.Glob("examples/agent/*.go")
	require.NoError(t, err)
	var sources []string
	for _, file := range files {
		source, err := os.ReadFile(file)
		require.NoError(t, err)
		sources = append(sources, string(source))
	}
	require.ElementsMatch(t, sources, blocks(t, "docs/guide.md", "go"), "the guide must show each file whole")
}

func TestDocumentedConfigsLoad(t *testing.T) {
	for i, block := range blocks(t, "docs/configuration.md", "yaml") {
		path := filepath.Join(t.TempDir(), "llmretry.yaml")
		require.NoError(t, os.WriteFile(path, []byte(block), 0o600))
		plugin, err := llmretry.New(llmretry.Options{ConfigFile: path})
		require.NoError(t, err)
		if i == 0 {
			require.Equal(t, policy.Default(), plugin.Policy(), "the first block claims to be the defaults")
		}
	}
}
