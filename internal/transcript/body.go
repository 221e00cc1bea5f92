package transcript

import (
	"bytes"
	"io"
	"net"
	"slices"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// Split returns a transcript's first line, and the lines of its messages.
func Split(data []byte) (head, messages []byte) {
	head, messages, _ = bytes.Cut(data, []byte{'\n'})
	return head, messages
}

// MessagesIn returns as lines the messages of a request that has them in itself.
func MessagesIn(request []byte) (messages []byte) {
	if listed := gjson.GetBytes(request, "messages"); listed.IsArray() {
		for _, message := range listed.ForEach {
			messages = append(append(messages, message.Raw...), '\n')
		}
	}
	return messages
}

// Body is the request that a transcript spells. It shares the transcript's
// bytes, so a request in flight holds no second copy of its conversation.
type Body struct {
	// Head is the transcript's first line: the request, less any conversation's messages.
	Head []byte

	before, after []byte
	messages      net.Buffers
}

// NewBody returns a request with these messages in place of its own, if there are
// any. They are lines, and may come in pieces of which the last is not empty.
func NewBody(head []byte, messages ...[]byte) (Body, error) {
	last := len(messages) - 1
	if last < 0 || len(messages[last]) == 0 {
		return Body{}.WithHead(head)
	}
	return Body{messages: append(messages[:last:last], bytes.TrimSuffix(messages[last], []byte{'\n'}))}.WithHead(head)
}

// WithHead returns the body with another head, which must be one line if there
// are messages. It shares them with b.
func (b Body) WithHead(head []byte) (Body, error) {
	if len(b.messages) == 0 {
		return Body{Head: head, before: head}, nil
	}
	// JSON has no raw line end, so this one marks the place for the messages.
	marked, err := sjson.SetRawBytes(head, "messages", []byte("[\n]"))
	before, after := Split(marked)
	return Body{Head: head, before: before, messages: b.messages, after: after}, err
}

// Len returns the number of bytes that a [Body.Reader] yields.
func (b Body) Len() int {
	size := len(b.before) + len(b.after)
	for _, piece := range b.messages {
		size += len(piece)
	}
	return size
}

// Reader reads the body from its start.
func (b Body) Reader() io.Reader {
	if len(b.messages) == 0 {
		return bytes.NewReader(b.before) // net/http sends this type in one write with the headers
	}
	return io.MultiReader(bytes.NewReader(b.before), commas{new(slices.Clone(b.messages))}, bytes.NewReader(b.after))
}

// commas turns lines into the items of a list.
type commas struct{ lines io.Reader }

func (c commas) Read(p []byte) (int, error) {
	n, err := c.lines.Read(p)
	for line := range bytes.Lines(p[:n]) {
		if last := len(line) - 1; line[last] == '\n' {
			line[last] = ','
		}
	}
	return n, err
}
