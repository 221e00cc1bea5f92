package workflows

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/llmretry/llmretry/policy"
)

func TestARecordedPolicyHasOnlyWhatDiffersAndReadsBackWhole(t *testing.T) {
	for patch, want := range map[string]string{
		`{}`:                           `{"base":2}`,
		`{"outage":{"timeout":"0s"}}`:  `{"base":2,"outage":{"timeout":"0s"}}`,
		`{"failover":[{"model":"b"}]}`: `{"base":2,"failover":[{"model":"b"}]}`,
		`{"enabled":false,"retry":{"codes":[],"jitter":0},"fallback":{"stock_keywords":["x"]},"output":{"check":false}}`: "",
	} {
		p, err := policy.Default().Patch([]byte(patch))
		require.NoError(t, err)
		encoded, err := json.Marshal(workerPolicy{Policy: p})
		require.NoError(t, err)
		if want != "" {
			assert.JSONEq(t, want, string(encoded))
		}
		var read workerPolicy
		require.NoError(t, json.Unmarshal(encoded, &read))
		assert.Equal(t, p, read.Policy, patch)
	}
}
