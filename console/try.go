package console

import (
	"encoding/json"
	"net/http"
	"strings"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/explain"
	"github.com/llmretry/llmretry/internal/stage"
	"github.com/llmretry/llmretry/policy"
)

// step is one retry, with the bounds of its jitter.
type step struct {
	stage.Step
	WaitMS  int64 `json:"wait_ms"`
	LeastMS int64 `json:"least_ms"`
	MostMS  int64 `json:"most_ms"`
}

// scheduleResponse is the retries that a policy gives to a failure with this code.
type scheduleResponse struct {
	Code classify.Code `json:"code"`
	// Retried is false if the retry stage retries no code at all.
	Retried bool        `json:"retried"`
	Steps   []step      `json:"steps"`
	Stop    policy.Stop `json:"stop"`
}

func (c *console) schedule(w http.ResponseWriter, r *http.Request) (any, error) {
	p, err := c.readPolicy(w, r)
	if err != nil {
		return nil, err
	}
	failure := stage.SampleFailure(p)
	forecast := stage.Predict(p, policy.Target{}, failure, false)
	return scheduleResponse{failure.Code, forecast.Retried, stepsOf(forecast), forecast.Stop}, nil
}

func stepsOf(forecast stage.Forecast) []step {
	steps := []step{}
	for _, r := range forecast.Retries {
		steps = append(steps, step{r.Step, r.Wait.Std().Milliseconds(), r.Least.Std().Milliseconds(), r.Most.Std().Milliseconds()})
	}
	return steps
}

// tryRequest is a pasted error, and a policy to try on it.
type tryRequest struct {
	// Policy is left out for the one in force.
	Policy json.RawMessage `json:"policy"`
	Text   string          `json:"text"`
	// Status is for a text that has no status line.
	Status int `json:"status"`
}

// tryResponse is what a policy would do if every attempt failed in the same way.
type tryResponse struct {
	// Code is empty if the text is a good answer, or if only ByStatus can be told.
	Code     classify.Code `json:"code,omitempty"`
	Status   int           `json:"status,omitempty"`
	Message  string        `json:"message,omitempty"`
	Rule     string        `json:"rule,omitempty"`
	Reason   string        `json:"reason,omitempty"`
	StatedMS int64         `json:"stated_ms,omitempty"`
	// Steps and Stop are those on the request's own target.
	Steps    []step          `json:"steps"`
	Stop     policy.Stop     `json:"stop,omitempty"`
	Failover []policy.Target `json:"failover,omitempty"`
	Outage   policy.Duration `json:"outage,omitempty"`
	Hold     policy.Duration `json:"hold,omitempty"`

	Caveats  []string              `json:"caveats,omitempty"`
	ByStatus []explain.Alternative `json:"by_status,omitempty"`
}

func (c *console) try(w http.ResponseWriter, r *http.Request) (any, error) {
	var request tryRequest
	current := c.host.Config.Latest()
	explainer := explain.Explainer{Policy: current.Policy, Providers: current.Providers}
	err := readJSON(w, r, &request)
	if err == nil && request.Policy != nil {
		explainer.Policy, err = c.parsePolicy(request.Policy)
	}
	switch {
	case err != nil:
		return nil, err
	case request.Status != 0 && (request.Status < 200 || request.Status > 599):
		return nil, refuse(http.StatusBadRequest, "status", "the status must be from 200 to 599")
	case request.Status == 0 && strings.TrimSpace(request.Text) == "":
		return nil, badRequest("there is no text to try")
	}
	v, err := explainer.Pasted(request.Text, request.Status)
	if err != nil {
		return nil, refuse(http.StatusBadRequest, "unparsable", "%v", err)
	}
	return tryResponse{
		Code: v.Code, Status: v.Status, Message: v.Message, Rule: v.Rule, Reason: v.Reason, StatedMS: v.Wait.Milliseconds(),
		Steps: stepsOf(v.Forecast), Stop: v.Stop, Failover: v.Failover, Outage: v.Outage, Hold: v.Hold,
		Caveats: v.Caveats, ByStatus: v.ByStatus,
	}, nil
}
