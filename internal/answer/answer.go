// Package answer reads a provider's HTTP response into a complete answer or a classified failure. Live
// calls and saved responses use the same code.
package answer

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/policy"
)

// MaxSize is the largest [Answer.Body]. Whether Temporal can store that much depends on its client.
const MaxSize = 32 << 20

// maxText is how much is read of a body that cannot be an answer.
const maxText = 64 << 10

// API names the kind of call. With the zero value, it is detected from the content.
type API string

// The kinds of call.
const (
	Chat       API = "chat"
	Responses  API = "responses"
	Embeddings API = "embeddings"
)

// Options say how to read a response. The zero value works.
type Options struct {
	API        API
	Classifier *classify.Classifier
	// Request is the request that was sent, if it is known. Its messages may be left out.
	Request []byte
	// OnDelta receives the text of a stream's first choice as it arrives.
	OnDelta func(Delta)
	// OnProgress is called for each event of a stream, but not for keep-alives.
	OnProgress func()
}

// Delta is a piece of a streamed answer.
type Delta struct{ Text, Reasoning, Refusal string }

// Answer is what the provider sent. With a failure, it is the part that arrived, which may be nothing.
type Answer struct {
	// Body is the provider's JSON as encoding/json re-emits it: compact, HTML-escaped and valid UTF-8.
	// For a stream, it is what the same call would have returned without streaming.
	Body      json.RawMessage
	RequestID string
	Usage     Usage

	// PendingID is set instead of Body while the provider is still working on a response. It is the ID to
	// poll.
	PendingID string
	// Ended is true for a response whose status will not change again.
	Ended bool
	// Free is true for throttling or a server's error that came before the model wrote anything.
	Free bool
}

// Usage counts the tokens of one request.
type Usage = policy.Usage

// Read consumes and closes the response's body. It bounds the bytes that it reads; to bound the time
// spent waiting for them, cancel the request.
func Read(resp *http.Response, opts Options) (Answer, *classify.Failure) {
	if resp.StatusCode/100 != 2 {
		failure := opts.Classifier.Response(*classify.ReadResponse(resp))
		return Answer{Free: IsRefusal(failure)}, failure
	}
	closeBody := sync.OnceFunc(func() { _ = resp.Body.Close() })
	defer closeBody()

	r := &reader{Options: opts, head: classify.Response{Status: resp.StatusCode, Header: resp.Header}}
	answer, failure := r.read(resp, closeBody)
	if failure != nil {
		answer.Free = IsRefusal(failure) && !r.began && !answer.Ended
		failure.Status = resp.StatusCode
		failure.RequestID = cmp.Or(failure.RequestID, r.head.RequestID())
	}
	answer.RequestID = r.head.RequestID()
	return answer, failure
}

// reader reads the body of one 2xx response.
type reader struct {
	Options
	head classify.Response // without a body
	// began is set once the body has shown the start of an answer.
	began bool
}

// IsRefusal reports whether a failure is of a kind that comes instead of any work.
func IsRefusal(f *classify.Failure) bool {
	return f.Code == classify.RateLimit || f.Code == classify.Server && f.Rule != garbled
}

func (r *reader) read(resp *http.Response, closeBody func()) (Answer, *classify.Failure) {
	body := bufio.NewReader(resp.Body)
	first, failure := r.skipPadding(body)
	switch {
	case failure != nil:
		return Answer{}, failure
	case first == '{' || first == '[':
		return r.readDocument(body, resp.ContentLength)
	case first != '<' && r.isEventStream(body):
		answer, failure := r.readStream(body)
		if failure == nil && answer.PendingID == "" {
			drain(body, closeBody)
		}
		return answer, failure
	}
	return Answer{}, r.readText(body)
}

// readText classifies a body that is neither JSON nor a stream, and so cannot be an answer.
func (r *reader) readText(body io.Reader) *classify.Failure {
	text, err := io.ReadAll(io.LimitReader(body, maxText))
	switch text = bytes.TrimSpace(text); {
	case err != nil:
		return r.Classifier.Error(err)
	case string(text) == "null", string(text) == `""`:
		return emptyResponse("the body contains no answer")
	case isPartialFraming(text):
		return unexpectedEOF()
	}
	return r.asFailure(text)
}

// skipPadding skips the whitespace that providers send to keep a slow call alive, and peeks at the next
// byte.
func (r *reader) skipPadding(body *bufio.Reader) (byte, *classify.Failure) {
	for range maxIdle {
		c, _, err := body.ReadRune()
		switch {
		case errors.Is(err, io.EOF):
			return 0, emptyResponse("the body is blank")
		case err != nil:
			return 0, r.Classifier.Error(err)
		case c > ' ' && c != '\ufeff':
			_ = body.UnreadRune() // cannot fail straight after ReadRune
			next, _ := body.Peek(1)
			return next[0], nil
		}
	}
	return 0, noProgress()
}

// isEventStream checks the body as well as the header, because gateways mislabel streams.
func (r *reader) isEventStream(body *bufio.Reader) bool {
	if strings.HasPrefix(r.head.Header.Get("Content-Type"), "text/event-stream") {
		return true
	}
	start, _ := body.Peek(len("event:"))
	name, _, found := bytes.Cut(start, []byte(":"))
	return found && isEventField(string(name))
}

// drain reads a finished stream to its end, so that its connection can be reused.
func drain(body io.Reader, closeBody func()) {
	giveUp := time.AfterFunc(50*time.Millisecond, closeBody)
	defer giveUp.Stop()
	_, _ = io.CopyN(io.Discard, body, maxText)
}

// reencode puts JSON into the form of [Answer.Body]. It returns nil for anything but valid JSON.
func reencode(raw []byte) []byte {
	body, err := json.Marshal(json.RawMessage(raw)) // validates, compacts and escapes in one pass
	switch {
	case err != nil:
		return nil
	case !utf8.Valid(body):
		return bytes.ToValidUTF8(body, []byte("\ufffd"))
	}
	return body
}

// accept turns the result of reencode into an answer or a failure.
func (r *reader) accept(body []byte) (Answer, *classify.Failure) {
	if body == nil {
		return Answer{}, invalidJSON()
	}
	if failure := r.declaredError(body); failure != nil {
		r.began = r.began || Text(body) != ""
		return Answer{Ended: hasEnded(gjson.GetBytes(body, "status").Str)}, failure
	}
	if len(body) > MaxSize {
		return Answer{}, tooLarge()
	}
	return r.inspect(body)
}

// declaredError classifies the error that body declares, or returns nil if there is none.
func (r *reader) declaredError(body []byte) *classify.Failure {
	resp := r.head
	resp.Body = body
	return r.Classifier.Response(resp)
}

// asFailure classifies a body that is known not to be an answer.
func (r *reader) asFailure(body []byte) *classify.Failure {
	resp := r.head
	resp.Body = body
	return r.Classifier.Error(&resp)
}

// The messages of the transient failures contain stock keywords, so that the fallback stage matches them.

func emptyResponse(detail string) *classify.Failure {
	return &classify.Failure{Code: classify.EmptyResponse, Message: "empty response: " + detail,
		Rule: "empty-answer", Reason: "The provider reported success but gave no answer."}
}

func unexpectedEOF() *classify.Failure {
	return &classify.Failure{Code: classify.Transport, Message: "unexpected EOF: the connection ended before the answer did",
		Rule: "cut-short", Reason: "The answer stops before its end."}
}

const garbled = "garbled"

func invalidJSON() *classify.Failure {
	return &classify.Failure{Code: classify.Server, Message: "server error: the answer is not valid JSON",
		Rule: garbled, Reason: "The provider sent something that cannot be read."}
}

func noProgress() *classify.Failure {
	return &classify.Failure{Code: classify.Timeout, Message: "timed out: the response continues without adding to the answer",
		Rule: "endless", Reason: "The provider sends only keep-alives."}
}

func tooLarge() *classify.Failure {
	return &classify.Failure{Code: classify.RequestTooLarge, Final: true,
		Message: fmt.Sprintf("the answer is over the limit of %d MiB; ask for less at a time", MaxSize>>20),
		Rule:    "answer-too-large", Reason: "The answer cannot be stored, and asking again would only pay for it twice."}
}
