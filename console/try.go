package console

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/answer"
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

// schedule answers with the retries of a failure that goes through both stages.
func (c *console) schedule(w http.ResponseWriter, r *http.Request) (any, error) {
	p, err := c.readPolicy(w, r)
	if err != nil {
		return nil, err
	}
	failure := &classify.Failure{Code: classify.Server, Message: "any"}
	p.Retry.Mode, p.Fallback.Keywords = policy.Any, []string{failure.Message}
	return stepsOf(stage.Predict(p, policy.Target{}, failure)), nil
}

func stepsOf(forecast stage.Forecast) []step {
	steps := []step{}
	for _, r := range forecast.Retries {
		steps = append(steps, step{r.Step, r.Wait.Std().Milliseconds(), r.Least.Std().Milliseconds(), r.Most.Std().Milliseconds()})
	}
	return steps
}

// trial is an error to try a policy on.
type trial struct {
	// Policy is left out for the one in force.
	Policy json.RawMessage `json:"policy"`
	Text   string          `json:"text"`
	// Status is for a text that has no status line.
	Status int `json:"status"`
}

// forecast is what a policy would do if every attempt failed in the same way.
type forecast struct {
	// Code is empty if the text is a good answer.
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
	Hold     policy.Duration `json:"hold,omitempty"`
}

func (c *console) try(w http.ResponseWriter, r *http.Request) (any, error) {
	var t trial
	err := readJSON(w, r, &t)
	p, providers := c.Plugin.Policy(), c.host.Config.Current().Providers
	if err == nil && t.Policy != nil {
		p, err = c.parsePolicy(t.Policy)
	}
	if err != nil {
		return nil, err
	}
	failure, err := t.classify(providers.Classifier)
	if failure == nil {
		return forecast{Steps: []step{}}, err
	}
	return forecastOf(p, providers.RedactFailure(failure)), nil
}

// classify returns nil for a good answer.
func (t trial) classify(classifier *classify.Classifier) (*classify.Failure, error) {
	text := strings.TrimLeft(t.Text, "\ufeff \t\r\n")
	resp := &http.Response{StatusCode: t.Status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(text))}
	switch {
	case t.Status != 0 && (t.Status < 200 || t.Status > 599):
		return nil, refuse(http.StatusBadRequest, "status", "the status must be from 200 to 599")
	case strings.HasPrefix(strings.ToUpper(text), "HTTP/"):
		var err error
		if resp, err = answer.ParseSaved(strings.NewReader(text)); err != nil { //nolint:bodyclose // answer.Read closes it
			return nil, refuse(http.StatusBadRequest, "unparsable", "%v", err)
		}
	case t.Status != 0:
	case text == "":
		return nil, badRequest("there is no text to try")
	case json.Valid([]byte(text)):
		return classifyBody(classifier, resp, text), nil
	default:
		return classifyText(classifier, text), nil
	}
	_, failure := answer.Read(resp, answer.Options{Classifier: classifier})
	return failure, nil
}

// classifyBody judges JSON that came without a status, and invents none.
func classifyBody(classifier *classify.Classifier, resp *http.Response, body string) *classify.Failure {
	resp.StatusCode = http.StatusOK
	if _, failure := answer.Read(resp, answer.Options{Classifier: classifier}); failure == nil {
		return nil
	}
	return classifier.Response(classify.Response{Body: []byte(body)})
}

// classifyText takes plain text for the network's words, or else for a provider's.
func classifyText(classifier *classify.Classifier, text string) *classify.Failure {
	if failure := classifier.Error(errors.New(text)); failure.Code != classify.Unknown {
		return failure
	}
	return classifier.Response(classify.Response{Body: []byte(text)})
}

func forecastOf(p policy.Policy, f *classify.Failure) forecast {
	course := stage.Predict(p, policy.Target{}, f)
	return forecast{
		Code: f.Code, Status: f.Status, Message: f.Message, Rule: f.Rule, Reason: f.Reason, StatedMS: f.Wait.Milliseconds(),
		Steps: stepsOf(course), Stop: course.Stop, Failover: course.Failover, Hold: course.Hold,
	}
}
