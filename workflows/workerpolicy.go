package workflows

import (
	"encoding/json"
	"errors"

	"github.com/tidwall/gjson"

	"github.com/llmretry/llmretry/policy"
)

// baseline has the sections that a recorded policy leaves out if its "base" is baselineNumber, which spares
// each run a kilobyte. Stored histories depend on it, so it must not follow a change of [policy.Default].
const baseline = `{"enabled":true,` +
	`"retry":{"mode":"whitelist","codes":["EMPTY_RESPONSE","RATE_LIMIT","SERVER","TIMEOUT","TRANSPORT"],"max_retries":5,` +
	`"initial_delay":"500ms","max_delay":"10s","multiplier":2,"jitter":0.1,"retry_after":"honor","max_retry_after":"1h"},` +
	`"fallback":{"enabled":true,"keywords":[],"stock_keywords":["rate limit","too many requests","overloaded","capacity","busy",` +
	`"try again","temporarily","unavailable","bad gateway","server error","server had an error","internal error","upstream",` +
	`"timeout","timed out","connection","network","unexpected eof","empty response","稍后","繁忙"],"case_sensitive":false,` +
	`"max_retries":3,"initial_delay":"2s","max_delay":"30s","jitter":0.1},` +
	`"failover":[],"outage":{"timeout":null},"hold":{"codes":[],"timeout":"24h"},` +
	`"timeouts":{"request":"10m","idle":"5m","call":"0s","heartbeat":"1m"},"output":{"check":true}}`

const baselineNumber = 2

var baselinePolicy = func() (p policy.Policy) {
	if err := json.Unmarshal([]byte(baseline), &p); err != nil {
		panic(err)
	}
	return p
}()

// workerPolicy is what a workflow takes from its worker's configuration.
type workerPolicy struct {
	policy.Policy
	// apis has the providers that do not speak OpenAI's API.
	apis map[string]string
}

// policyExtras are the keys that a recorded policy has beside its sections.
type policyExtras struct {
	Base int               `json:"base"`
	APIs map[string]string `json:"apis,omitempty"`
}

func (w workerPolicy) MarshalJSON() ([]byte, error) {
	whole, err := w.Policy.MarshalJSON()
	if err != nil {
		return nil, err
	}
	encoded, _ := json.Marshal(policyExtras{baselineNumber, w.apis}) // strings always marshal
	for key, section := range gjson.ParseBytes(whole).ForEach {
		if section.Raw != gjson.Get(baseline, key.Str).Raw {
			encoded = append(encoded[:len(encoded)-1], ","+key.Raw+":"+section.Raw+"}"...)
		}
	}
	return encoded, nil
}

func (w *workerPolicy) UnmarshalJSON(encoded []byte) error {
	var extras policyExtras
	err := json.Unmarshal(encoded, &extras)
	if w.apis = extras.APIs; extras.Base == baselineNumber {
		w.Policy = baselinePolicy.Clone()
	}
	return errors.Join(err, json.Unmarshal(encoded, &w.Policy))
}
