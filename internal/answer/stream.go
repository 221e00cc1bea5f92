package answer

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/llmretry/llmretry/classify"
)

const (
	// maxIdle is how many bytes may pass without the answer growing. A line counts for at most
	// maxIdleLine, since a Responses stream repeats its answer in several events.
	maxIdle, maxIdleLine = 14 << 20, 1 << 20
	// maxStream allows for framing a hundred times the size of the longest text that models write.
	maxStream = 224 << 20
)

// assembler builds one API's answer from its events.
type assembler interface {
	// add takes an event, and reports whether it was the last.
	add(event gjson.Result) (delta Delta, last bool)
	// size grows with the answer, and stays at or below the size of its body.
	size() int
	end(s *stream) (Answer, *classify.Failure)
}

// stream is the state of one streamed answer.
type stream struct {
	*reader
	answer assembler // nil until an event shows the API
	done   bool      // the provider has marked the end
	// firstNotice is the first message that may be only a gateway's status update, such as a position in its
	// queue. It becomes the failure if no answer follows.
	firstNotice *classify.Failure
}

func (r *reader) readStream(body *bufio.Reader) (Answer, *classify.Failure) {
	// With this content type, the classifier treats an unexplained error as a server failure.
	if r.head.Header = r.head.Header.Clone(); r.head.Header == nil {
		r.head.Header = http.Header{}
	}
	r.head.Header.Set("Content-Type", "text/event-stream")

	s := &stream{reader: r}
	defer func() { r.began = s.answer != nil }()
	if failure := s.consume(&eventReader{body: body}); failure != nil {
		if chat, ok := s.answer.(*chatStream); ok && failure.Code == classify.ContentFilter {
			return Answer{Body: chat.body()}, failure
		}
		return Answer{}, failure
	}
	if s.answer == nil {
		return Answer{}, cmp.Or(s.firstNotice, emptyResponse("the stream ended without an answer"))
	}
	answer, failure := s.answer.end(s)
	if failure != nil && failure.Code == classify.EmptyResponse {
		return Answer{}, cmp.Or(s.firstNotice, failure)
	}
	return answer, failure
}

func (s *stream) consume(events *eventReader) *classify.Failure {
	for size, idle := 0, 0; !s.done; {
		before := events.bytesRead
		e, err := events.next()
		switch {
		case errors.Is(err, errEventTooLarge):
			return s.oversized(events)
		case err != nil && !errors.Is(err, io.EOF):
			return s.Classifier.Error(err)
		}
		if failure := s.handle(e); failure != nil {
			return failure
		}
		idle += min(events.bytesRead-before, maxIdleLine)
		if s.answer != nil && s.answer.size() != size {
			size, idle = s.answer.size(), 0
		}
		switch {
		case size > MaxSize, events.bytesRead > maxStream:
			return tooLarge()
		case err != nil:
			return nil
		case !s.done && idle > maxIdle:
			return noProgress()
		}
	}
	return nil
}

// oversized classifies an event that is too large. A huge error may be transient, but a huge answer is
// final.
func (s *stream) oversized(events *eventReader) *classify.Failure {
	start := events.data
	if len(start) == 0 {
		start = bytes.TrimPrefix(events.line, []byte("data:"))
	}
	start = bytes.TrimSpace(start)
	if isErrorEvent(events.name) || !bytes.HasPrefix(start, []byte("{")) {
		return s.asFailure(start)
	}
	if failure := s.declaredError(start); failure != nil {
		return failure
	}
	return tooLarge()
}

func (s *stream) handle(e event) *classify.Failure {
	switch {
	case len(e.data) == 0, isKeepAlive(e.name):
		return nil
	case string(e.data) == "[DONE]":
		s.done = true
		return nil
	case isErrorEvent(e.name):
		return s.asFailure(e.data)
	case e.valid:
		return s.handleObject(e)
	case isKeepAlive(string(e.data)), e.data[0] == ':', isPartialFraming(e.data): // relays wrap comments as data
		return nil
	case e.data[0] == '{':
		return s.brokenJSON(e.data)
	}
	return s.handleNotice(e)
}

// handleNotice handles a message that is not marked as an error. Between the answer's own events it counts
// as one, because a gateway may then end the broken answer as if it were complete.
func (s *stream) handleNotice(e event) *classify.Failure {
	if s.answer != nil && (e.name == "" || e.name == "message") {
		return s.asFailure(e.data)
	}
	if s.firstNotice == nil {
		s.firstNotice = s.asFailure(e.data)
	}
	return nil
}

func (s *stream) handleObject(e event) *classify.Failure {
	if failure := s.declaredError(e.data); failure != nil {
		return failure
	}
	object := gjson.ParseBytes(e.data)
	kind := object.Get("type").Str
	if isKeepAlive(kind) || len(e.data) == len("{}") {
		return nil
	}
	if s.OnProgress != nil {
		s.OnProgress()
	}
	if s.answer == nil {
		s.answer = s.assemblerFor(object, kind)
	}
	if kind == "" && isBareMessage(object) {
		return s.handleNotice(e)
	}
	if s.answer == nil {
		s.firstNotice = cmp.Or(s.firstNotice, s.otherAPI(object))
		return nil // a gateway's preamble
	}
	var delta Delta
	if delta, s.done = s.answer.add(object); delta != (Delta{}) && s.OnDelta != nil {
		s.OnDelta(delta)
	}
	return nil
}

// isBareMessage reports whether an object has a message or detail field and is not a chat chunk.
func isBareMessage(object gjson.Result) (found bool) {
	object.ForEach(func(key, value gjson.Result) bool {
		isChunk := key.Str == "choices"
		found = !isChunk && (found || key.Str == "detail" && value.Type != gjson.Null || key.Str == "message" && value.Str != "")
		return !isChunk
	})
	return found
}

func (s *stream) assemblerFor(event gjson.Result, kind string) assembler {
	switch {
	case s.allows(Responses) && strings.HasPrefix(kind, "response."):
		return &responseStream{detach: InBackground(s.Request)}
	case s.allows(Chat) && event.Get("choices").Exists():
		return newChatStream()
	case s.API == "" && isNative(event):
		return &nativeStream{}
	}
	return nil
}

func isErrorEvent(name string) bool {
	name = strings.ToLower(name)
	return strings.HasSuffix(name, "error") || strings.HasSuffix(name, "exception") || name == "failed"
}

func isKeepAlive(name string) bool {
	switch name {
	case "ping", "keepalive", "keep-alive", "keep_alive", "heartbeat", "null":
		return true
	}
	return false
}
