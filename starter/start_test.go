package starter_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/starter"
	"github.com/llmretry/llmretry/workflows"
)

func TestAnIDJoinsOnlyTheSameRequest(t *testing.T) {
	const request = `{"model":"m","seed":9007199254740992}`
	_, c := newFake(map[string]*fakeWorkflow{})
	start := func(workflowType, request, provider string) error {
		_, err := c.Start(t.Context(), workflowType, json.RawMessage(request), starter.CallOptions{ID: "w", Provider: provider})
		return err
	}
	require.NoError(t, start(workflows.ChatWorkflow, request, ""))

	require.NoError(t, start(workflows.ChatWorkflow, `{"seed": 9007199254740992, "model": "m", "stream": true}`, ""))
	// The two seeds are equal as float64.
	require.ErrorIs(t, start(workflows.ChatWorkflow, `{"model":"m","seed":9007199254740993}`, ""), starter.ErrDifferentRequest)
	require.ErrorIs(t, start(workflows.ChatWorkflow, request, "other"), starter.ErrDifferentRequest)
	require.ErrorIs(t, start(workflows.ResponsesWorkflow, request, ""), starter.ErrDifferentRequest)
}

func TestABadRequestStartsNothing(t *testing.T) {
	f, c := newFake(map[string]*fakeWorkflow{})
	start := func(request, policy string) error {
		_, err := c.Start(t.Context(), workflows.ChatWorkflow, json.RawMessage(request), starter.CallOptions{Policy: json.RawMessage(policy)})
		return err
	}

	require.ErrorIs(t, start(`{"model":`, `{}`), classify.InvalidRequest)
	require.ErrorIs(t, start(`{"model":"m"}`, `{`), classify.InvalidRequest)
	require.ErrorIs(t, start(`{"model":"m","user":"`+strings.Repeat("x", starter.MaxRequestSize)+`"}`, `{}`), classify.RequestTooLarge)
	require.Empty(t, f.workflows)
}
