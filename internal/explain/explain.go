// Package explain says how a live call would classify a saved or pasted response,
// and what would follow. The explain command and the console's Try it tab use it.
package explain

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/internal/provider"
	"github.com/llmretry/llmretry/internal/stage"
	"github.com/llmretry/llmretry/policy"
)

// Verdict is a response's classification, and the forecast for a call whose every
// attempt gets that response. A usable answer has at most a Status.
type Verdict struct {
	classify.Failure
	stage.Forecast
	// Caveats say what a live call would know that the text does not tell.
	Caveats []string
	// ByStatus lists the other codes that a text without a status could get. If
	// its wording decides nothing, the verdict has these and no Code.
	ByStatus []Alternative
}

// Alternative is the code that a text would get with any of these statuses.
type Alternative struct {
	Code     classify.Code `json:"code"`
	Statuses []int         `json:"statuses"`
}

// The caveats.
const (
	noHeaders  = "No headers were read, so a wait that they state is not known."
	fromALog   = "This was read as a line from a log, which may leave out parts of the body."
	noResponse = "This was read as a request that got no response. If a gateway sent these words, the code depends on its status."
	mayWaitOut = "If the provider has responded before and the connection fails at once, the call also waits for it to come back."
)

// commonStatuses are those with which providers send most errors.
var commonStatuses = []int{400, 401, 402, 403, 404, 429, 500, 502, 503, 504}

// Explainer judges responses under one configuration. Its verdicts and errors
// never contain a provider's key.
type Explainer struct {
	Policy    policy.Policy
	Providers *provider.Set
}

// Saved judges an HTTP response as curl -i saves it, or a line from a log that
// gives a status or a network error. It refuses any other text.
func (e Explainer) Saved(saved io.Reader) (Verdict, error) {
	resp, err := answer.ParseSaved(saved) //nolint:bodyclose // answer.Read closes it.
	if other, ok := errors.AsType[*answer.NoStatusLineError](err); ok {
		if verdict, ok := e.logLine(other.Text); ok {
			return verdict, nil
		}
	}
	return e.parsed(resp, err)
}

// Pasted judges what [Explainer.Saved] does, and also a bare body or message. The
// status is for a text that has no status line, and is 0 if it is not known.
func (e Explainer) Pasted(text string, status int) (Verdict, error) {
	resp, err := answer.ParseSaved(strings.NewReader(text)) //nolint:bodyclose // answer.Read closes it.
	other, ok := errors.AsType[*answer.NoStatusLineError](err)
	if !ok || other.Text == "" && status == 0 || strings.HasPrefix(strings.ToUpper(other.Text), "HTTP/") {
		return e.parsed(resp, err)
	}
	if status != 0 {
		return e.body(status, other.Text), nil
	}
	if verdict, ok := e.logLine(other.Text); ok {
		return verdict, nil
	}
	return e.withoutStatus(other.Text), nil
}

func (e Explainer) parsed(resp *http.Response, err error) (Verdict, error) {
	if err != nil {
		return Verdict{}, errors.New(e.Providers.Redact(err.Error())) // The error may quote the response.
	}
	return e.response(resp), nil
}

// logLine judges a text by the response or the network error that it reports, if any.
func (e Explainer) logLine(text string) (Verdict, bool) {
	logged, ok := loggedError(strings.TrimSpace(text))
	if !ok {
		return Verdict{}, false
	}
	if status, body := loggedResponse(logged); status != 0 {
		verdict := e.body(status, body)
		verdict.Caveats = append(verdict.Caveats, fromALog)
		return verdict, true
	}
	err := networkError(logged)
	if err == nil {
		return Verdict{}, false
	}
	failure := e.Providers.Classifier.Error(err)
	verdict := e.forecast(failure, false)
	verdict.Caveats = []string{noResponse}
	if failure.Code == classify.Transport && e.forecast(failure, true).Outage > 0 {
		verdict.Caveats = append(verdict.Caveats, mayWaitOut)
	}
	return verdict, true
}

// withoutStatus goes by the wording, and finds out what difference a status would make.
func (e Explainer) withoutStatus(text string) Verdict {
	switch success := e.body(http.StatusOK, text); {
	case success.Code == "":
		return Verdict{}
	case streamStart.MatchString(text), gjson.Get(text, "choices").IsArray(), gjson.Get(text, "output").IsArray():
		return success // These come only with a success status, even if they hold no answer.
	}
	var verdict Verdict
	if failure := e.Providers.Classifier.Response(classify.Response{Body: []byte(text)}); failure.Code != classify.Unknown {
		verdict = e.forecast(failure, answer.IsRefusal(failure))
		verdict.Caveats = []string{noHeaders}
	}
	for _, status := range commonStatuses {
		code := e.Providers.Classifier.Response(classify.Response{Status: status, Body: []byte(text)}).Code
		switch i := slices.IndexFunc(verdict.ByStatus, func(a Alternative) bool { return a.Code == code }); {
		case i >= 0:
			verdict.ByStatus[i].Statuses = append(verdict.ByStatus[i].Statuses, status)
		case code != verdict.Code:
			verdict.ByStatus = append(verdict.ByStatus, Alternative{code, []int{status}})
		}
	}
	return verdict
}

func (e Explainer) body(status int, body string) Verdict {
	verdict := e.response(&http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body))})
	if verdict.Code != "" {
		verdict.Caveats = []string{noHeaders}
	}
	return verdict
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
	return Verdict{Failure: *failure, Forecast: stage.Predict(e.Policy, policy.Target{}, failure, free)}
}
