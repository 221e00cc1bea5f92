package answer

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"

	"github.com/llmretry/llmretry/classify"
)

// maxDocument bounds a body that is mostly indentation.
const maxDocument = 2 * MaxSize

// maxPrealloc is as far as a Content-Length is believed.
const maxPrealloc = 4 << 20

// readDocument reads a body that starts like JSON.
func (r *reader) readDocument(body io.Reader, sizeHint int64) (Answer, *classify.Failure) {
	raw, whole, err := readWithinLimit(body, sizeHint)
	if err == nil && whole {
		return r.acceptDocument(raw)
	}
	if failure := r.declaredError(raw); failure != nil {
		return Answer{}, failure
	}
	if err != nil {
		return Answer{}, r.Classifier.Error(err)
	}
	return Answer{}, tooLarge()
}

// readWithinLimit stops early, with whole false, once the body would exceed MaxSize even without
// whitespace.
func readWithinLimit(body io.Reader, sizeHint int64) (raw []byte, whole bool, err error) {
	buf := bytes.NewBuffer(make([]byte, 0, min(max(sizeHint, 0), maxPrealloc)+bytes.MinRead))
	for room := MaxSize; room >= 0 && buf.Len() <= maxDocument; {
		start := buf.Len()
		n, err := io.CopyN(buf, body, int64(max(room, 64<<10))+1)
		if errors.Is(err, io.EOF) {
			return buf.Bytes(), true, nil
		}
		if err != nil {
			return buf.Bytes(), false, err
		}
		room -= int(n) - countBlanks(buf.Bytes()[start:])
	}
	return buf.Bytes(), false, nil
}

func countBlanks(text []byte) (n int) {
	for _, blank := range []string{" ", "\n", "\t", "\r"} {
		n += bytes.Count(text, []byte(blank))
	}
	return n
}

func (r *reader) acceptDocument(raw []byte) (Answer, *classify.Failure) {
	// Some gateways append [DONE] even to an answer that is not streamed.
	if body := reencode(bytes.TrimSuffix(bytes.TrimSpace(raw), []byte("data: [DONE]"))); body != nil {
		return r.accept(body)
	}
	if line, _, _ := bytes.Cut(raw, []byte("\n")); json.Valid(line) { // a stream of JSON lines
		return r.readStream(bufio.NewReader(bytes.NewReader(raw)))
	}
	return Answer{}, r.brokenJSON(raw)
}

// brokenJSON classifies text that starts like JSON but is not.
func (r *reader) brokenJSON(raw []byte) *classify.Failure {
	if failure := r.declaredError(raw); failure != nil {
		return failure
	}
	err := json.NewDecoder(bytes.NewReader(raw)).Decode(new(json.RawMessage))
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return unexpectedEOF()
	}
	return invalidJSON()
}
