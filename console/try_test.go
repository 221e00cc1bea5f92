package console_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/llmretry/llmretry/console"
	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/workflows"
)

func TestTryReadsWhatIsPasted(t *testing.T) {
	s := newFixture(t, "rules: [{name: ours, contains: [hamster], code: SERVER}]\n", console.Options{})
	for name, c := range map[string]struct {
		text   string
		status int
		want   string
	}{
		"a saved response":    {"\r\nHTTP/2 429\r\nretry-after: 7\r\n\r\n{}", 0, `{"code":"RATE_LIMIT","status":429,"stated_ms":7000,"retries":8}`},
		"a bare body":         {`{"error":{"code":"insufficient_quota","message":"no"}}`, 0, `{"code":"QUOTA","retries":0}`},
		"a body with status":  {`{"error":{"message":"no"}}`, 401, `{"code":"AUTH","status":401,"retries":0}`},
		"a status alone":      {"", 502, `{"code":"SERVER","status":502,"retries":8}`},
		"a provider's words":  {"You exceeded your current quota, please check your plan", 0, `{"code":"QUOTA","retries":0}`},
		"the network's words": {"read tcp 192.0.2.10:51234: connection reset by peer", 0, `{"code":"TRANSPORT","retries":8}`},
		"the worker's rule":   {"the hamster is asleep", 0, `{"code":"SERVER","retries":5}`},
		"a good answer":       {`{"choices":[{"message":{"content":"rate limit"},"finish_reason":"stop"}]}`, 0, `{"retries":0}`},
		"a cut head":          {"HTTP/1.1 four", 0, `{"kind":"unparsable"}`},
		"a wild status":       {"x", 42, `{"kind":"status"}`},
	} {
		t.Run(name, func(t *testing.T) {
			got := s.do("POST /api/try", fmt.Sprintf(`{"text":%q,"status":%d}`, c.text, c.status))
			assert.JSONEq(t, c.want, got.json(`{kind,code,status,stated_ms,"retries":steps.#}`))
		})
	}
}

// The forecast restates what the workflow decides, so each case runs both.
func TestTryAgreesWithARealCall(t *testing.T) {
	s := newFixture(t, "", console.Options{})
	policies := []string{
		`{}`,
		`{"retry":{"mode":"any"},"failover":[{"model":"b"}]}`,
		`{"fallback":{"keywords":["no"]},"failover":[{"model":"b"}]}`,
		`{"enabled":false,"fallback":{"keywords":["no"]},"failover":[{"model":"b"}]}`,
		`{"retry":{"max_retries":0},"hold":{"codes":["AUTH","SERVER"]}}`,
	}
	for _, p := range policies {
		for _, step := range []llmtest.Step{llmtest.Fail(503, "busy"), llmtest.Fail(401, "no, try again"), llmtest.Fail(400, "no")} {
			t.Run(fmt.Sprint(step.Status, p), func(t *testing.T) {
				forecast := s.do("POST /api/try", fmt.Sprintf(`{"policy":%s,"text":%q,"status":%d}`, p, step.Body, step.Status))
				require.Equal(t, http.StatusOK, forecast.Code, forecast.Body)

				provider := llmtest.NewProvider(step)
				defer provider.Close()
				env := provider.Environment()
				env.ExecuteWorkflow(workflows.ChatWorkflow, workflows.Input{Request: json.RawMessage(`{"model":"a","messages":[]}`), Policy: json.RawMessage(p)})
				failure, ok := workflows.AsError(env.GetWorkflowError())
				require.True(t, ok, env.GetWorkflowError())
				own := slices.DeleteFunc(slices.Clone(failure.Attempts), func(a policy.Attempt) bool { return a.Stage == policy.OutageStage })
				assert.Equal(t, len(own) < len(failure.Attempts), forecast.json("outage") != "")
				beforeOutage := len(own)
				own = slices.DeleteFunc(own, func(a policy.Attempt) bool { return a.Target.Model != "a" })

				assert.Equal(t, string(failure.Code), forecast.json("code"))
				assert.Equal(t, strconv.Itoa(len(own)-1), forecast.json("steps.#"))
				assert.Equal(t, len(own) < beforeOutage, forecast.json("failover") != "")
				if held := failure.Stop == policy.HoldExpired; assert.Equal(t, held, forecast.json("hold") != "") && !held && forecast.json("outage") == "" {
					assert.Contains(t, own[len(own)-1].Why, forecast.json("stop"))
				}
			})
		}
	}
}
