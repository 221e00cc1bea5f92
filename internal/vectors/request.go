package vectors

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"
)

// These figures decide a workflow's commands, so a change to any needs a version.
const (
	// worstDimensions is the longest vector of the usual models.
	worstDimensions = 4096
	// A float takes about usualText bytes as text, and worstText if it is written as a float64.
	usualText, worstText = 13, 22
	itemOverhead         = 64
	// partSize lets Temporal buffer a few parts within its 4 MiB transaction.
	partSize = 1 << 20
)

// Request is an embeddings request, as far as splitting it goes.
type Request struct {
	// Inputs is how many vectors it asks for.
	Inputs int
	// Dimensions is the length of each, or 0 while that is unknown.
	Dimensions int
	// Base64 is true if it asks for that encoding.
	Base64 bool

	root   gjson.Result
	inputs []gjson.Result
}

// Parse reads a request in compact JSON.
func Parse(body []byte) *Request {
	root := gjson.ParseBytes(body)
	r := &Request{
		root: root, Inputs: 1, Base64: root.Get("encoding_format").Str == "base64",
		Dimensions: cmp.Or(int(min(max(root.Get("dimensions").Int(), 0), 1<<20)), dimensionsOf(root.Get("model").Str)),
	}
	// A list of numbers is the token ids of one input.
	if input := root.Get("input"); input.IsArray() && input.Get("0").Type != gjson.Number {
		r.inputs = input.Array()
		r.Inputs = len(r.inputs)
	}
	return r
}

func dimensionsOf(model string) int {
	switch model[strings.LastIndexByte(model, '/')+1:] {
	case "text-embedding-3-small", "text-embedding-ada-002":
		return 1536
	case "text-embedding-3-large", "gemini-embedding-001":
		return 3072
	default:
		return 0
	}
}

// MayExceed reports whether the request has several inputs, and its answer may be over limit bytes.
func (r *Request) MayExceed(limit int) bool {
	return r.Inputs > 1 && r.answerSize(worstText, worstDimensions) > limit
}

// AnswerSize is about how large the answer is in the encoding that the request asks for.
// It takes unknown vectors to have the given length.
func (r *Request) AnswerSize(dimensions int) int { return r.answerSize(usualText, dimensions) }

func (r *Request) answerSize(perFloat, dimensions int) int {
	if dimensions = cmp.Or(r.Dimensions, dimensions); r.Base64 {
		return r.Inputs * packedSize(dimensions)
	}
	return r.Inputs * (dimensions*perFloat + itemOverhead)
}

// PackedSize is about how large the packed answer for n inputs is, or at worst while their length is unknown.
func (r *Request) PackedSize(n int) int { return n * packedSize(cmp.Or(r.Dimensions, worstDimensions)) }

func packedSize(dimensions int) int { return dimensions*16/3 + itemOverhead }

// PartEnd returns where the part that starts at an input ends.
func (r *Request) PartEnd(start int) int {
	return min(start+max(1, partSize/r.PackedSize(1)), r.Inputs)
}

// Part returns the request for the inputs from start up to end.
func (r *Request) Part(start, end int) json.RawMessage {
	return appendObject(nil, r.root, func(out []byte, key, value gjson.Result) []byte {
		if key.Str != "input" {
			return appendMember(out, key, value)
		}
		out = append(out, `"input":[`...)
		for _, input := range r.inputs[start:end] {
			out = append(append(out, input.Raw...), ',')
		}
		return closeWith(out, ']')
	})
}
