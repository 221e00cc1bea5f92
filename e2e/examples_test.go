package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/llmretry/llmretry/llmtest"
)

func exampleEnv(provider *llmtest.Provider) []string {
	return append(os.Environ(), "TEMPORAL_ADDRESS="+serverAddr, "TEMPORAL_NAMESPACE=default", "TEMPORAL_API_KEY=",
		"TEMPORAL_PROFILE=", "TEMPORAL_CONFIG_FILE="+os.DevNull, "OPENAI_BASE_URL="+provider.URL, "OPENAI_API_KEY=")
}

// runExample runs a command in dir, against the tests' server and this provider.
func runExample(t *testing.T, provider *llmtest.Provider, dir, program string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), program, args...)
	command.Dir = dir
	command.Env = exampleEnv(provider)
	output, err := command.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return string(output)
}

func TestExampleQuickstart(t *testing.T) {
	t.Parallel()
	provider := llmtest.NewProvider(overloaded, llmtest.Answer("the answer"))
	defer provider.Close()
	assert.Contains(t, runExample(t, provider, "../examples/quickstart", "go", "run", "."), "the answer\n")
}

// TestExampleAgent takes the steps of docs/guide.md. They share a task queue, so they run in turn.
func TestExampleAgent(t *testing.T) {
	t.Parallel()
	const source, question = "../examples/agent", "What is for lunch?"
	provider := llmtest.NewProvider(
		llmtest.CallTool("ListFiles", `{"path":"."}`), overloaded, llmtest.CallTool("ReadFile", `{"path":"menu.txt"}`), llmtest.Answer("It is soup."),
	)
	defer provider.Close()
	dir := t.TempDir()

	output := runExample(t, provider, source, "go", "run", ".", "-scripted", "-record", filepath.Join(dir, "testdata", "lunch.json"), question)
	assert.Contains(t, output, "code=RATE_LIMIT")
	assert.Contains(t, output, "Soup.\n")
	require.Empty(t, provider.Requests(), "-scripted must not use the environment's provider")

	require.Contains(t, runExample(t, provider, source, "go", "run", ".", question), "It is soup.\n")
	assert.Contains(t, string(provider.Requests()[3].Body), `[\"menu.txt\"]`)
	assert.Contains(t, string(provider.Requests()[3].Body), "Lunch today is soup.")

	tests := filepath.Join(dir, "agent.test.exe")
	runExample(t, provider, source, "go", "test", "-c", "-o", tests)
	assert.Contains(t, runExample(t, provider, dir, tests, "-test.v"), "--- PASS: TestReplay")
}
