// Package explain says what a live call would make of a saved HTTP response.
package explain

import (
	"io"
	"os"
	"time"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/internal/provider"
	"github.com/llmretry/llmretry/internal/stage"
	"github.com/llmretry/llmretry/policy"
)

// Verdict is what is made of one file. docs/cli.md describes its JSON.
type Verdict struct {
	File string `json:"file"`
	// Code is nil for a usable answer, and for a file that has an Error.
	Code     *classify.Code `json:"code"`
	Retry    bool           `json:"retry"`
	WaitMS   *int64         `json:"wait_ms"`
	Fallback bool           `json:"fallback"`
	Reason   string         `json:"reason"`

	Status   int                  `json:"status,omitempty"`
	Message  string               `json:"message,omitempty"`
	Rule     string               `json:"rule,omitempty"`
	Keyword  string               `json:"keyword,omitempty"`
	Schedule []stage.PlannedRetry `json:"schedule,omitempty"`
	// Stop is why nothing follows the schedule.
	Stop policy.Stop `json:"stop,omitempty"`
	// Failover and Hold are what follows the stop.
	Failover []policy.Target `json:"failover,omitempty"`
	Hold     policy.Duration `json:"hold,omitempty"`
	// Error is why the file is not a response.
	Error string `json:"error,omitempty"`
}

// Explainer judges responses under one configuration.
type Explainer struct {
	Policy    policy.Policy
	Providers *provider.Set
}

// File judges the response in a file, or on standard input if path is "-".
func (e Explainer) File(path string) Verdict {
	verdict, err := e.open(path)
	if err != nil {
		verdict.Error = e.Providers.Redact(err.Error()) // it may quote the file
		verdict.Reason = verdict.Error
	}
	verdict.File = path
	return verdict
}

func (e Explainer) open(path string) (Verdict, error) {
	if path == "-" {
		return e.read(os.Stdin)
	}
	file, err := os.Open(path)
	if err != nil {
		return Verdict{}, err
	}
	defer file.Close()
	return e.read(file)
}

func (e Explainer) read(saved io.Reader) (Verdict, error) {
	resp, err := answer.ParseSaved(saved)
	if err != nil {
		return Verdict{}, err
	}
	_, failure := answer.Read(resp, answer.Options{Classifier: e.Providers.Classifier})
	if failure == nil {
		return Verdict{Status: resp.StatusCode, Reason: "The response is a whole, usable answer."}, nil
	}
	// As in a live call, keywords search the message only once keys are out of it.
	return e.judge(e.Providers.RedactFailure(failure)), nil
}

func (e Explainer) judge(f *classify.Failure) Verdict {
	course := stage.Predict(e.Policy, policy.Target{}, f)
	v := Verdict{
		Code: &f.Code, Retry: course.Retried, Reason: f.Reason,
		Status: f.Status, Message: f.Message, Rule: f.Rule, Keyword: course.Keyword,
		Schedule: course.Retries, Stop: course.Stop, Failover: course.Failover, Hold: course.Hold,
	}
	v.Fallback = v.Keyword != ""
	if f.Wait > 0 {
		v.WaitMS = new((f.Wait + time.Millisecond - 1).Milliseconds())
	}
	return v
}
