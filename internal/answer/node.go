package answer

import (
	"bytes"
	"strings"

	"github.com/tidwall/gjson"
)

// node is a JSON value under construction. It keeps keys in order of arrival and values as raw text, which
// preserves big integers and escapes that are split between two chunks.
type node struct {
	kind   nodeKind
	text   []byte // a literal's JSON, or the raw text between the quotes of a string
	keys   []string
	fields map[string]*node
	items  []*node
	tree   *treeSize
}

// treeSize measures a whole tree. bytes is a lower bound on the length of its JSON.
type treeSize struct{ bytes, nodes int }

// maxNodes bounds a tree's memory, since a node takes hundreds of bytes however
// short its JSON is. It allows for thousands of tool calls.
const maxNodes = 50_000

func (t *treeSize) full() bool { return t.nodes > maxNodes }

type nodeKind int

const (
	nullNode nodeKind = iota
	literalNode
	stringNode
	objectNode
	arrayNode
)

// setKind sets the node's kind, and empties the node if that is a change.
func (n *node) setKind(kind nodeKind) {
	if n.kind != kind {
		n.tree.bytes -= len(n.text)
		*n = node{kind: kind, tree: n.tree}
	}
}

// field returns an object's member, adding it as null if it is new.
func (n *node) field(name string) *node {
	if child := n.fields[name]; child != nil {
		return child
	}
	n.setKind(objectNode)
	if n.fields == nil {
		n.fields = map[string]*node{}
	}
	name = strings.Clone(name) // or it would pin its whole event in memory
	child := n.newChild(len(name) + len(`"":`))
	if !n.tree.full() {
		n.keys, n.fields[name] = append(n.keys, name), child
	}
	return child
}

// push adds a null to an array and returns it.
func (n *node) push() *node {
	n.setKind(arrayNode)
	item := n.newChild(len(","))
	if !n.tree.full() {
		n.items = append(n.items, item)
	}
	return item
}

// newChild counts a new node. If the tree is full, the node is dropped and the stream fails after this
// event.
func (n *node) newChild(bytes int) *node {
	n.tree.bytes += bytes
	n.tree.nodes++
	return &node{tree: n.tree}
}

// str returns a string member without unescaping it, or "".
func (n *node) str(name string) string {
	if child := n.fields[name]; child != nil && child.kind == stringNode {
		return string(child.text)
	}
	return ""
}

func (n *node) isEmpty() bool { return n == nil || len(n.text)+len(n.keys)+len(n.items) == 0 }

func (n *node) write(kind nodeKind, text string) {
	n.setKind(kind)
	n.text = append(n.text, text...)
	n.tree.bytes += len(text)
}

func (n *node) overwrite(kind nodeKind, text string) {
	n.tree.bytes -= len(n.text)
	n.text = n.text[:0]
	n.write(kind, text)
}

// set replaces the node's value, unless the new one is a placeholder such as null, "" or 0.
func (n *node) set(value gjson.Result) {
	switch {
	case value.Type == gjson.Null:
	case n.kind != nullNode && (value.Raw == `""` || value.Raw == "0" || value.Raw == "[]" || value.Raw == "{}"):
	case value.Type == gjson.String:
		n.overwrite(stringNode, unquoted(value))
	default:
		n.overwrite(literalNode, compact(value))
	}
}

func compact(value gjson.Result) string {
	if value.Type != gjson.JSON {
		return value.Raw
	}
	return value.Get("@ugly").Raw
}

func unquoted(value gjson.Result) string { return value.Raw[1 : len(value.Raw)-1] }

func (n *node) appendTo(out []byte) []byte {
	switch n.kind {
	case literalNode:
		return append(out, n.text...)
	case stringNode:
		return append(append(append(out, '"'), n.text...), '"')
	case objectNode:
		out = append(out, '{')
		for _, key := range n.keys {
			out = append(n.fields[key].appendTo(append(gjson.AppendJSONString(out, key), ':')), ',')
		}
		return append(bytes.TrimSuffix(out, []byte(",")), '}')
	case arrayNode:
		out = append(out, '[')
		for _, item := range n.items {
			out = append(item.appendTo(out), ',')
		}
		return append(bytes.TrimSuffix(out, []byte(",")), ']')
	default:
		return append(out, "null"...)
	}
}
