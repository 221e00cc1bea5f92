package console_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/llmretry/llmretry/internal/stage"
	"github.com/llmretry/llmretry/policy"
)

// inSource returns what pattern captures in the product's files that match glob. Reading
// the source means that a new reason fails the test until it is translated.
func inSource(t *testing.T, glob, pattern string) (found []string) {
	t.Helper()
	files, err := filepath.Glob(filepath.Join("..", "..", glob))
	require.NoError(t, err)
	for _, file := range files {
		if strings.HasSuffix(file, "_test.go") {
			continue
		}
		source, err := os.ReadFile(file)
		require.NoError(t, err)
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(string(source), -1) {
			found = append(found, match[1])
		}
	}
	require.NotEmpty(t, found, glob)
	return found
}

func TestEveryReasonIsTranslated(t *testing.T) {
	reasons := []string{"held", "asked again", "mended: drop:X"}
	for _, glob := range []string{"classify/*.go", "internal/answer/*.go", "internal/explain/*.go"} {
		for _, sentence := range inSource(t, glob, `"(\w[^"\n]* [^"\n]*\w\.)"`) {
			reasons = append(reasons, strings.ReplaceAll(sentence, "%q", `"X"`))
		}
	}
	for _, stop := range inSource(t, "policy/attempt.go", `Stop += "(.+)"`) {
		reasons = append(reasons, stop, stop+", failover to X")
	}
	for _, mend := range inSource(t, "internal/dialect/mend.go", `\t\w+ +Mend = "(.+)"`) {
		reasons = append(reasons, "mended: "+mend)
	}
	for _, step := range []stage.Step{{}, {Keyword: "X"}, {Action: stage.WaitOut, Stop: policy.BudgetSpent}} {
		reasons = append(reasons, step.Why())
		step.Stated = true
		reasons = append(reasons, step.Why())
	}

	b := openConsole(t, newRig(t, "").worker.ConsoleURL()+"/#settings")
	b.see("#save-state", "in force")
	b.click("#language")
	for _, reason := range reasons {
		translated := b.eval(`async (text) => (await import("./i18n.js")).phrase(text)`, reason)
		assert.NotRegexp(t, "[a-z]{2}", regexp.MustCompile("token|go-openai|Portkey").ReplaceAllString(translated, ""), reason)
	}
	assert.Subset(t, reasons, strings.Split(b.eval(`async () => [...(await import("./zh.js")).reasons.keys()].join("\n")`), "\n"), "no translation is left over")
}
