package wire_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/sashabaranov/go-openai"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

func TestFailureSurvivesAsAReport(t *testing.T) {
	sent := &classify.Failure{Code: classify.RateLimit, Message: "m", Status: 429, Wait: time.Minute, RequestID: "r", Rule: "a", Reason: "b", Final: true}
	encoded, err := json.Marshal(wire.NewReport(sent, policy.WaitTooLong, nil))
	require.NoError(t, err)
	var report wire.Report
	require.NoError(t, json.Unmarshal(encoded, &report))
	assert.Equal(t, sent, report.Failure(sent.Code, sent.Message))
}

func TestFormat1InputKeepsItsMeaning(t *testing.T) {
	var call wire.Call
	require.NoError(t, json.Unmarshal([]byte(`{"call":2,"stage":"retry","made":2,"of":5,"can_fail_over":true,"stop_on":["QUOTA"]}`), &call))
	assert.True(t, call.HasBackup)
	assert.EqualValues(t, 4, call.AttemptsLeft())
	assert.Equal(t, wire.Progress{Call: 2, Stage: policy.RetryStage, Retry: 2, Of: 5}, call.Progress())

	var deferral wire.Deferral
	require.NoError(t, json.Unmarshal([]byte(`{"shut":"1m"}`), &deferral))
	assert.Equal(t, time.Minute, deferral.StatedWait.Std())
}

func TestCallOfKnowsOnlyOurActivities(t *testing.T) {
	call, ours := wire.CallOf(wire.ActivityID(12, 3))
	assert.True(t, ours)
	assert.Equal(t, 12, call)
	for _, id := range []string{"", "5", wire.ToolPrefix + "1"} {
		_, ours := wire.CallOf(id)
		assert.False(t, ours, id)
	}
}

func TestEncodeRequest(t *testing.T) {
	body, model, err := wire.EncodeRequest(openai.EmbeddingRequest{Model: "e", ExtraBody: map[string]any{"a.b": 1}}, []wire.Field{{Name: "model", Value: "f"}})
	require.NoError(t, err)
	assert.JSONEq(t, `{"input":null,"model":"f","a.b":1}`, string(body))
	assert.Equal(t, "f", model)

	for request, want := range map[string]string{
		`[]`: "must be a JSON object", `{`: "not valid JSON", `{"model":"` + strings.Repeat("m", 257) + `"}`: "over 256 bytes",
	} {
		_, _, err := wire.EncodeRequest(json.RawMessage(request), nil)
		assert.ErrorContains(t, err, want)
	}
}

func TestClipCutsBetweenCharacters(t *testing.T) {
	assert.Equal(t, "繁…", wire.Clip("繁忙", 4))
	assert.Equal(t, "繁忙", wire.Clip("繁忙", 6))
}
