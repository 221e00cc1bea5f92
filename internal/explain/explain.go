// Package explain says how a live call would classify a saved or pasted response,
// and what would follow. The explain command and the console's Try it tab use it.
package explain

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/internal/provider"
	"github.com/llmretry/llmretry/internal/stage"
	"github.com/llmretry/llmretry/policy"
)

// Verdict is a response's classification, and the forecast for a call whose every
// attempt gets that response. A usable answer has only a Status.
type Verdict struct {
	classify.Failure
	stage.Forecast
}

// Explainer judges responses under one configuration. Its verdicts and errors
// never contain a provider's key.
type Explainer struct {
	Policy    policy.Policy
	Providers *provider.Set
}

// Saved judges an HTTP response as curl -i saves it.
func (e Explainer) Saved(saved io.Reader) (Verdict, error) {
	resp, err := answer.ParseSaved(saved) //nolint:bodyclose // answer.Read closes it.
	if err != nil {
		return Verdict{}, errors.New(e.Providers.Redact(err.Error())) // The error may quote the response.
	}
	return e.response(resp), nil
}

// Pasted judges a saved response, a bare body or a line from a log. The status
// is for a text that has no status line, and is 0 if it is not known.
func (e Explainer) Pasted(text string, status int) (Verdict, error) {
	text = strings.TrimLeft(text, "\ufeff \t\r\n")
	switch {
	case strings.HasPrefix(strings.ToUpper(text), "HTTP/"):
		return e.Saved(strings.NewReader(text))
	case status != 0:
		return e.body(status, text), nil
	case json.Valid([]byte(text)):
		if e.body(http.StatusOK, text).Code == "" {
			return Verdict{}, nil
		}
	default:
		if failure := e.Providers.Classifier.Error(errors.New(text)); failure.Code != classify.Unknown {
			return e.forecast(failure, false), nil
		}
	}
	// The text is neither an answer nor a network error, so it is read as a provider's message.
	failure := e.Providers.Classifier.Response(classify.Response{Body: []byte(text)})
	return e.forecast(failure, answer.IsRefusal(failure)), nil
}

func (e Explainer) body(status int, body string) Verdict {
	return e.response(&http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body))})
}

func (e Explainer) response(resp *http.Response) Verdict {
	if got, failure := answer.Read(resp, answer.Options{Classifier: e.Providers.Classifier}); failure != nil {
		return e.forecast(failure, got.Free)
	}
	return Verdict{Failure: classify.Failure{Status: resp.StatusCode}}
}

// forecast redacts first because a live call does, before keywords search the message.
func (e Explainer) forecast(failure *classify.Failure, free bool) Verdict {
	failure = e.Providers.RedactFailure(failure)
	return Verdict{*failure, stage.Predict(e.Policy, policy.Target{}, failure, free)}
}
