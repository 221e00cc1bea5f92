package config_test

import (
	"errors"
	"os"
	"os/exec"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/llmretry/llmretry/internal/config"
)

func TestProcessesLoseNoEdit(t *testing.T) {
	const variable, processes, saves = "LLMRETRY_TEST_SAVE_TO", 3, 8
	if path := os.Getenv(variable); path != "" {
		s := sourceAt(t, path)
		for saved := 0; saved < saves; {
			p, version := versioned(s)
			p.Retry.MaxRetries++
			if _, err := s.Save(p, version); !errors.Is(err, config.ErrChanged) {
				require.NoError(t, err)
				saved++
			}
		}
		return
	}

	path := fileWith(t, "retry: {max_retries: 0}\n")
	var savers sync.WaitGroup
	for range processes {
		savers.Go(func() {
			saver := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
			saver.Env = append(os.Environ(), variable+"="+path)
			output, err := saver.CombinedOutput()
			assert.NoError(t, err, "%s", output)
		})
	}
	savers.Wait()
	assert.Equal(t, processes*saves, sourceAt(t, path).Latest().Policy.Retry.MaxRetries)
}
