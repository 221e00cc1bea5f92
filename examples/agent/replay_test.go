package main

import (
	"testing"

	"github.com/llmretry/llmretry/llmtest"
)

func TestReplay(t *testing.T) {
	llmtest.Replay(t, "testdata", Answer)
}
