package policy_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/policy"
)

func patched(t *testing.T, patch string) policy.Policy {
	t.Helper()
	p, err := policy.Default().Patch([]byte(patch))
	require.NoError(t, err)
	return p
}

func TestCodeLists(t *testing.T) {
	for patch, want := range map[string]string{
		`{}`: "[EMPTY_RESPONSE RATE_LIMIT SERVER TIMEOUT TRANSPORT]",
		`{"codes":"server, Timeout\r\nSERVER quota"}`:           "[SERVER TIMEOUT QUOTA]",
		`{"codes":["missing_credential","INVALID_CREDENTIAL"]}`: "[AUTH]",
		`{"codes":[]}`:           "[]",
		`{"mode":" Blacklist "}`: "[AUTH CONTENT_FILTER CONTEXT_WINDOW_EXCEEDED INVALID_OUTPUT INVALID_REQUEST NOT_FOUND OUTPUT_LIMIT QUOTA REQUEST_TOO_LARGE]",
	} {
		assert.Equal(t, want, fmt.Sprint(patched(t, `{"retry":`+patch+`}`).Retry.Codes), patch)
	}
}

func TestFaultsNameTheirKey(t *testing.T) {
	for patch, want := range map[string]string{
		`{"retry":{"max_retrys":1}}`:                         "retry.max_retrys: unknown key",
		`{"providers":{}}`:                                   "providers: unknown key",
		`{"retry":3}`:                                        "retry: must be a section of keys",
		`{"retry":{"codes":"SERVER SRVER"}}`:                 "SRVER",
		`{"retry":{"max_retries":51}}`:                       "retry.max_retries: must be from 0 to 50",
		`{"retry":{"max_retries":1e30}}`:                     "retry.max_retries: must be from 0 to 50",
		`{"retry":{"max_retries":2.5}}`:                      "retry.max_retries: must be a whole number",
		`{"retry":{"initial_delay":500}}`:                    "retry.initial_delay: must be a duration with its unit",
		`{"retry":{"initial_delay":"5s","max_delay":"1s"}}`:  "retry.max_delay: must be at least initial_delay (5s)",
		`{"retry":{"jitter":"lots"}}`:                        "retry.jitter: must be a number",
		`{"retry":{"multiplier":0.5}}`:                       "retry.multiplier: must be from 1 to 100",
		`{"fallback":{"enabled":"maybe"}}`:                   "fallback.enabled: must be true or false",
		`{"fallback":{"keywords":[{"error":"x"}]}}`:          "fallback.keywords: must be a list of strings",
		`{"failover":[{"provider":"a","base_url":"http:"}]}`: "failover[0].base_url: unknown key",
		`{"failover":[{}]}`:                                  "failover[0]: must name a provider",
		`{"timeouts":{"call":"-1s"}}`:                        "timeouts.call: must be from 1ms",
	} {
		_, err := policy.Default().Patch([]byte(patch))
		var faults policy.FieldErrors
		require.ErrorAs(t, err, &faults, patch)
		assert.ErrorContains(t, err, want)
	}
}

func TestLooseSpellings(t *testing.T) {
	p := patched(t, `{"retry":{"max_delay":"1 M","jitter":null},"fallback":{"keywords":[503," 🔥 ",""]},"timeouts":{"call":0}}`)
	assert.Equal(t, time.Minute, p.Retry.MaxDelay.Std())
	assert.InDelta(t, 0.1, p.Retry.Jitter, 0)
	assert.Equal(t, []string{"503", "🔥"}, p.Fallback.Keywords)
}

func TestDelayLeftOutFollowsTheOneGiven(t *testing.T) {
	assert.Equal(t, "1m", patched(t, `{"retry":{"initial_delay":"1m"}}`).Retry.MaxDelay.String())
	assert.Equal(t, "1s", patched(t, `{"fallback":{"max_delay":"1s"}}`).Fallback.InitialDelay.String())
}

func TestJSONRoundTrip(t *testing.T) {
	want := patched(t, `{"enabled":false,"retry":{"mode":"blacklist","codes":[]},"failover":[{"model":"b"}],"hold":{"codes":"quota"},"timeouts":{"call":"1h30m"}}`)
	text, err := json.Marshal(want)
	require.NoError(t, err)
	assert.Equal(t, want, patched(t, string(text)))
	var recorded policy.Policy
	require.NoError(t, json.Unmarshal(text, &recorded))
	assert.Equal(t, want, recorded)
}

func TestWithLeavesTheOriginalAlone(t *testing.T) {
	original := policy.Default()
	edited, err := original.With(func(p *policy.Policy) {
		p.Retry.Mode = policy.Blacklist
		p.Fallback.StockKeywords[0] = "changed"
	})
	require.NoError(t, err)
	assert.Equal(t, policy.Default(), original)
	assert.True(t, !slices.Contains(edited.Retry.Codes, classify.Server))
	assert.False(t, !slices.Contains(edited.Retry.Codes, classify.Auth))
}

func TestNilListsSurviveJSON(t *testing.T) {
	full := patched(t, `{"failover":[{"model":"b"}],"hold":{"codes":["QUOTA"]},"fallback":{"keywords":["k"]},"retry":{"codes":["AUTH"]}}`)
	emptied := full.Clone()
	emptied.Failover, emptied.Hold.Codes, emptied.Retry.Codes = nil, nil, nil
	emptied.Fallback.Keywords, emptied.Fallback.StockKeywords = nil, nil
	marshalled, err := json.Marshal(emptied)
	require.NoError(t, err)
	assert.NotRegexp(t, `(codes|keywords|failover)":null`, string(marshalled))

	const nulls = `{"failover":null,"hold":{"codes":null},"fallback":{"keywords":null,"stock_keywords":null},"retry":{"codes":null}}`
	for _, patch := range []string{string(marshalled), nulls} {
		got, err := full.Patch([]byte(patch))
		require.NoError(t, err)
		assert.Empty(t, got.Failover)
		assert.Empty(t, got.Hold.Codes)
		assert.Empty(t, got.Fallback.Keywords)
		assert.Empty(t, got.Fallback.StockKeywords)
		assert.NotContains(t, got.Retry.Codes, classify.Auth)
	}
}
