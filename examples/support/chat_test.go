package main

import (
	"testing"

	"github.com/llmretry/llmretry/llmtest"
)

// The history has a question, and a refund that was approved.
func TestReplay(t *testing.T) { llmtest.Replay(t, "testdata", SupportChat) }
