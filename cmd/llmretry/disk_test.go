package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/llmretry/llmretry/cmd/llmretry/internal/screen"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

func TestLostAttemptBlamesTheDiskOnlyAfterItFilled(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	require.NoError(t, err)
	defer file.Close()
	p, lost := &progress{out: screen.New(file)}, wire.Lost()
	p.finish([]policy.Attempt{{ID: 1, Number: 1, Code: lost.Code, Message: lost.Message}}, nil)
	p.noteFullDisk()
	p.finish([]policy.Attempt{{ID: 2, Number: 2, Code: lost.Code, Message: lost.Message}}, nil)

	printed, err := os.ReadFile(file.Name())
	require.NoError(t, err)
	assert.Regexp(t, `^.*worker died.*\n.*disk was full.*\n$`, string(printed))
}
