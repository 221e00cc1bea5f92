package answer

import (
	"encoding/base64"

	"github.com/tidwall/gjson"
)

// maxMergeDepth bounds the work on a chunk; deeper values are kept whole.
const maxMergeDepth = 6

// update merges a value that replaces the previous one, such as usage. The latest wins, member by member.
func (n *node) update(value gjson.Result, depth int) {
	if !value.IsObject() || depth > maxMergeDepth {
		n.set(value)
		return
	}
	n.setKind(objectNode)
	value.ForEach(func(key, member gjson.Result) bool {
		n.field(key.Str).update(member, depth+1)
		return true
	})
}

// extend merges a value that continues the previous one, by appending to strings and lists.
func (n *node) extend(key string, value gjson.Result, depth int) {
	switch {
	case value.Type == gjson.String:
		n.extendString(key, value, depth)
	case value.Type != gjson.JSON || depth > maxMergeDepth:
		n.set(value)
	case value.IsArray():
		n.extendList(key, value, depth)
	default:
		n.setKind(objectNode)
		value.ForEach(func(key, member gjson.Result) bool {
			n.field(key.Str).extend(key.Str, member, depth+1)
			return true
		})
	}
}

func (n *node) extendString(key string, value gjson.Result, depth int) {
	piece := unquoted(value)
	switch key {
	case "role", "id", "type", "format", "channel", "thought_signature":
		n.set(value) // these name something, and are repeated rather than continued
	case "content", "reasoning", "reasoning_content", "reasoning_text", "refusal", "arguments", "input", "text", "thinking", "summary", "transcript":
		if n.kind != arrayNode {
			n.write(stringNode, piece)
		} else if piece != "" { // Mistral follows a list of thinking parts with plain text
			n.addPart(textPart(piece), depth)
		}
	case "data":
		n.extendBase64(piece)
	default:
		if string(n.text) != piece || n.kind == nullNode { // a vendor's field may be repeated or continued
			n.write(stringNode, piece)
		}
	}
}

// extendBase64 joins pieces of audio that were each encoded, and so padded, separately.
func (n *node) extendBase64(piece string) {
	if tail := len(n.text) - 4; tail >= 0 && n.text[tail+3] == '=' {
		left, errLeft := base64.StdEncoding.DecodeString(string(n.text[tail:]))
		right, errRight := base64.StdEncoding.DecodeString(gjson.Parse(`"` + piece + `"`).Str)
		if errLeft == nil && errRight == nil {
			n.text, piece = n.text[:tail], base64.StdEncoding.EncodeToString(append(left, right...))
			n.tree.bytes -= 4
		}
	}
	n.write(stringNode, piece)
}

func (n *node) extendList(key string, list gjson.Result, depth int) {
	if key != "content" && key != "thinking" && key != "reasoning_details" && key != "thinking_blocks" {
		n.appendItems(list)
		return
	}
	if n.kind == stringNode && len(n.text) > 0 && list.Get("0").Exists() {
		n.addPart(textPart(string(n.text)), depth)
	}
	list.ForEach(func(_, part gjson.Result) bool {
		n.addPart(part, depth)
		return true
	})
}

// appendItems stores items that will not change, such as logprobs, as text in a single node.
func (n *node) appendItems(list gjson.Result) {
	n.setKind(arrayNode)
	items := compact(list)
	items = items[1 : len(items)-1]
	switch last := len(n.items) - 1; {
	case items == "":
	case last >= 0 && n.items[last].kind == literalNode:
		n.items[last].write(literalNode, ","+items)
	default:
		n.push().write(literalNode, items)
	}
}

// addPart extends the list's last part if the new one continues it, or else appends the new one.
func (n *node) addPart(part gjson.Result, depth int) {
	kind := part.Get("type").Str
	if kind != "text" && kind != "thinking" && kind != "reasoning.text" && kind != "reasoning.summary" {
		n.push().set(part)
		return
	}
	if last := len(n.items) - 1; last >= 0 && n.items[last].continuedBy(part, kind) {
		n.items[last].extend("", part, depth+1)
		return
	}
	n.push().extend("", part, depth+1)
}

func (n *node) continuedBy(part gjson.Result, kind string) bool {
	index := n.fields["index"]
	return n.str("type") == kind && n.fields["signature"].isEmpty() && // a signature ends its part
		(index == nil || string(index.text) == part.Get("index").Raw)
}

func textPart(escaped string) gjson.Result {
	return gjson.Parse(`{"type":"text","text":"` + escaped + `"}`)
}
