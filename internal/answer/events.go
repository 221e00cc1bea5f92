package answer

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"slices"
)

// maxEvent bounds one event. The last event of a Responses stream contains the whole answer, maybe
// indented.
const maxEvent = MaxSize + 8<<20

var errEventTooLarge = errors.New("event too large")

// event is one server-sent event. Its data is valid only until the next event is read.
type event struct {
	name  string
	data  []byte
	valid bool // data is a JSON object
}

// eventReader splits a stream into events. It also accepts events without a blank line between them, and
// lines of bare JSON or text, which is how some servers report an error in mid-stream.
type eventReader struct {
	body       *bufio.Reader
	bytesRead  int
	line, data []byte
	name       string
}

func isEventField(name string) bool {
	return name == "data" || name == "event" || name == "id" || name == "retry" || name == ""
}

// isPartialFraming reports whether text is the start of a field name or of [DONE], left by a cut stream.
func isPartialFraming(text []byte) bool {
	return slices.ContainsFunc([]string{"data", "event", "[DONE]"}, func(word string) bool {
		return len(text) <= len(word) && string(text) == word[:len(text)]
	})
}

// next reads one line. It returns the event that the line completes, or else an event without data. With
// io.EOF it returns any unfinished event.
func (r *eventReader) next() (event, error) {
	line, err := r.readLine()
	if err != nil && !errors.Is(err, io.EOF) {
		return event{}, err
	}
	field, value, found := bytes.Cut(line, []byte(":"))
	switch {
	case len(line) == 0:
		return r.flush(), err
	case string(field) == "event":
		r.name = string(bytes.TrimSpace(value))
	case string(field) == "error" && found: // as llama.cpp sends it
		r.name = "error"
		fallthrough
	case string(field) == "data":
		return r.addData(bytes.TrimSpace(value), err)
	case !isEventField(string(field)):
		return r.addData(line, err)
	}
	if err != nil {
		return r.flush(), err
	}
	return event{}, nil
}

func (r *eventReader) addData(data []byte, err error) (event, error) {
	if len(r.data) == 0 {
		if whole := isObject(data); whole || string(data) == "[DONE]" {
			return r.emit(data, whole), err
		}
	}
	if r.data = append(append(r.data, data...), '\n'); len(r.data) > maxEvent {
		return event{data: r.data}, errEventTooLarge
	}
	if err != nil {
		return r.flush(), err
	}
	return event{}, nil
}

func (r *eventReader) flush() event {
	data := bytes.TrimSpace(r.data)
	return r.emit(data, isObject(data))
}

func (r *eventReader) emit(data []byte, valid bool) event {
	e := event{name: r.name, data: data, valid: valid}
	r.name, r.data = "", r.data[:0]
	return e
}

func isObject(data []byte) bool { return len(data) > 0 && data[0] == '{' && json.Valid(data) }

func (r *eventReader) readLine() ([]byte, error) {
	r.line = r.line[:0]
	for len(r.line) <= maxEvent {
		part, err := r.body.ReadSlice('\n')
		r.bytesRead += len(part)
		r.line = append(r.line, part...)
		if !errors.Is(err, bufio.ErrBufferFull) {
			return bytes.TrimSpace(r.line), err
		}
	}
	return nil, errEventTooLarge
}
