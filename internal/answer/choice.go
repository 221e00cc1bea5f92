package answer

import (
	"bytes"
	"cmp"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// choice is one of a completion's choices.
type choice struct {
	*node
	message *node
	// calls finds the tool call that a delta continues, by "id" and by "index".
	calls map[string]*node
	// pieces counts the fields of deltas that added to the message.
	pieces      int
	audioExpiry endMarker
	// repeatsNames is set once the provider has named a function again in the middle of its arguments.
	repeatsNames bool
}

func newChoice(n *node, index int64) *choice {
	n.field("index").write(literalNode, strconv.FormatInt(index, 10))
	c := &choice{node: n, message: n.field("message"), calls: map[string]*node{}}
	c.message.field("role").write(stringNode, "assistant")
	c.message.field("content")
	return c
}

func (c *choice) add(piece gjson.Result) (delta Delta) {
	piece.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "index":
		case "delta":
			delta = c.addDelta(value)
		case "message": // from a server that cannot stream; next to a delta it only repeats the text so far
			if c.pieces == 0 && !piece.Get("delta").IsObject() {
				delta = c.addDelta(value)
			}
		case "logprobs":
			c.addLogprobs(value)
		case "text", "token_ids":
			c.field(key.Str).extend(key.Str, value, 0)
		default:
			c.field(key.Str).update(value, 0)
		}
		return true
	})
	return delta
}

func (c *choice) addLogprobs(value gjson.Result) {
	logprobs := c.field("logprobs")
	if value.IsObject() {
		value.ForEach(func(key, list gjson.Result) bool {
			logprobs.field(key.Str).extend("", list, 0)
			return true
		})
	}
}

func (c *choice) addDelta(piece gjson.Result) (delta Delta) {
	if !piece.IsObject() {
		return delta
	}
	before, expires := c.pieces, false
	for key, value := range piece.ForEach {
		if key.Str == "content" {
			value = asText(value)
		}
		if addsToMessage(key.Str, value) {
			c.pieces++
		}
		switch key.Str {
		case "tool_calls":
			c.addToolCalls(value)
			continue
		case "content":
			delta.Text += value.Str
			if value.IsArray() {
				delta.Text += value.Get(`#(type=="text").text`).Str
				delta.Reasoning += value.Get(`#(type=="thinking").thinking.0.text`).Str
			}
		case "refusal":
			delta.Refusal += value.Str
		case "reasoning", "reasoning_content": // some send both, with the same text
			delta.Reasoning = cmp.Or(delta.Reasoning, value.Str)
		case "audio":
			expires = value.Get("expires_at").Int() > 0
		}
		c.message.field(key.Str).extend(key.Str, value, 0)
	}
	c.audioExpiry.observe(expires, c.pieces > before)
	return delta
}

func addsToMessage(key string, value gjson.Result) bool {
	if key == "audio" {
		return value.Get("data").Str != "" || value.Get("transcript").Str != ""
	}
	return key != "role" && (value.Str != "" || nonEmpty(value))
}

// asText quotes a token that the server sent as a JSON number or boolean, as Workers AI does with digits.
// Otherwise it would replace the text so far.
func asText(token gjson.Result) gjson.Result {
	if token.Type == gjson.Number || token.IsBool() {
		return gjson.Parse(`"` + token.Raw + `"`)
	}
	return token
}

func (c *choice) addToolCalls(pieces gjson.Result) {
	if pieces.IsObject() {
		c.addToolCall(pieces)
		return
	}
	for _, piece := range pieces.ForEach {
		if piece.IsObject() && !c.tree.full() {
			c.addToolCall(piece)
		}
	}
}

func (c *choice) addToolCall(piece gjson.Result) {
	id, index := "id "+piece.Get("id").Str, "index "
	if given := piece.Get("index"); given.Type != gjson.Null {
		index += strconv.FormatInt(given.Int(), 10)
	}
	call := c.calls[index]
	if index == "index " {
		call = cmp.Or(c.calls[id], c.calls["last"])
	} else if known := c.calls[id+index]; known != nil {
		call = known
	}
	if call == nil || c.startsAnother(call, piece) {
		call = c.message.field("tool_calls").push()
		call.setKind(objectNode)
	}
	if c.calls[index], c.calls["last"] = call, call; id != "id " && call.fields["id"].isEmpty() {
		c.calls[id], c.calls[id+index] = call, call
	}
	piece.ForEach(func(key, value gjson.Result) bool {
		if key.Str != "index" && (key.Str != "id" || call.fields["id"].isEmpty()) {
			call.field(key.Str).extend(key.Str, value, 0)
		}
		return true
	})
}

// startsAnother reports whether piece starts a new tool call, for providers that omit the index or give
// every call the same one. Only a piece that names a function can start a call.
func (c *choice) startsAnother(call *node, piece gjson.Result) bool {
	function, name := call.fields["function"], piece.Get("function.name").Str
	if name == "" || function == nil || function.str("name") == "" {
		return false
	}
	if id := piece.Get("id").Str; id != "" && call.str("id") != "" && id != call.str("id") {
		return true
	}
	renamed := name != function.str("name")
	if c.repeatsNames {
		return renamed
	}
	reopened := strings.HasPrefix(piece.Get("function.arguments").Str, "{")
	another := (renamed || reopened) && isWholeObject(function.fields["arguments"])
	c.repeatsNames = !another && !function.fields["arguments"].isEmpty()
	return another
}

func isWholeObject(arguments *node) bool {
	if arguments == nil || !bytes.HasSuffix(arguments.text, []byte("}")) {
		return false
	}
	return json.Valid([]byte(gjson.ParseBytes(arguments.appendTo(nil)).Str))
}

// complete fills in what an unstreamed message always has.
func (c *choice) complete() {
	calls := c.message.fields["tool_calls"]
	if content := c.message.field("content"); content.isEmpty() && (calls != nil || !c.message.fields["refusal"].isEmpty() || !c.message.fields["audio"].isEmpty()) {
		content.setKind(nullNode)
	}
	if calls == nil {
		return
	}
	for _, call := range calls.items {
		if function := call.fields["function"]; !function.isEmpty() && function.kind == objectNode {
			if kind := call.field("type"); kind.isEmpty() {
				kind.write(stringNode, "function")
			}
			if arguments := function.field("arguments"); arguments.kind == nullNode {
				arguments.setKind(stringNode)
			}
		}
	}
}
