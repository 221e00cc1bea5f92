package config

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// setPath sets a key under node, adding the sections that are missing.
func setPath(node *yaml.Node, path []string, value *yaml.Node) {
	if len(path) == 0 {
		setValue(node, value)
		return
	}
	if node.Kind == yaml.AliasNode { // merged, so that the anchor's other users keep their values
		node.Content = []*yaml.Node{{Kind: yaml.ScalarNode, Value: "<<"}, {Kind: yaml.AliasNode, Value: node.Value}}
	}
	if node.Kind != yaml.MappingNode {
		node.Kind, node.Tag, node.Style = yaml.MappingNode, "", 0
	}
	i := indexOf(node, path[0])
	if i < 0 {
		i = len(node.Content)
		node.Content = append(node.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: path[0]}, &yaml.Node{})
	}
	key, child := node.Content[i], node.Content[i+1]
	setPath(child, path[1:], value)

	// The encoder takes a line's comment from the key of a block, and from any other value.
	comment := cmp.Or(child.LineComment, key.LineComment)
	key.LineComment, child.LineComment = "", comment
	if isBlock(child) {
		key.LineComment, child.LineComment = comment, ""
	}
}

// setValue changes node in place, so that it keeps its comments, anchor and style.
func setValue(node, value *yaml.Node) {
	if sameValue(node, value) {
		return
	}
	if node.Kind != value.Kind || node.ShortTag() != value.ShortTag() {
		node.Kind, node.Tag, node.Content = value.Kind, value.Tag, nil
		node.Style = value.Style & yaml.FlowStyle
	}
	switch value.Kind {
	case yaml.MappingNode:
		var kept []*yaml.Node
		for pair := range slices.Chunk(node.Content, 2) {
			if indexOf(value, pair[0].Value) >= 0 {
				kept = append(kept, pair...)
			}
		}
		node.Content = kept
		for pair := range slices.Chunk(value.Content, 2) {
			setPath(node, []string{pair[0].Value}, pair[1])
		}
	case yaml.SequenceNode:
		setItems(node, value.Content)
	default:
		node.Value = value.Value
		if strings.Contains(value.Value, "\n") {
			node.Style = yaml.DoubleQuotedStyle // stays on one line
		}
	}
}

// setItems reuses for each item the old one most like it, whose comments then move with it.
func setItems(list *yaml.Node, items []*yaml.Node) {
	blockItems := len(list.Content) > 0 && isBlock(list.Content[0])
	unused := slices.Clone(list.Content)
	list.Content = make([]*yaml.Node, len(items))
	for _, alike := range []func(a, b *yaml.Node) bool{sameValue, shareAValue, sameKindAndWord} {
		for i, item := range items {
			if j := slices.IndexFunc(unused, func(old *yaml.Node) bool { return alike(old, item) }); j >= 0 && list.Content[i] == nil {
				list.Content[i] = unused[j]
				unused = slices.Delete(unused, j, j+1)
			}
		}
	}
	for i, item := range items {
		if list.Content[i] == nil && blockItems {
			list.Content[i] = &yaml.Node{Kind: yaml.MappingNode}
		}
		list.Content[i] = cmp.Or(list.Content[i], &yaml.Node{})
		setValue(list.Content[i], item)
	}
}

func sameValue(a, b *yaml.Node) bool {
	var x, y any
	return a.Decode(&x) == nil && b.Decode(&y) == nil && reflect.DeepEqual(x, y)
}

func shareAValue(a, b *yaml.Node) bool {
	for pair := range slices.Chunk(b.Content, 2) {
		if i := indexOf(a, pair[0].Value); i >= 0 && sameValue(a.Content[i+1], pair[1]) {
			return true
		}
	}
	return false
}

// sameKindAndWord is true of any two mappings, and of words that differ only in case.
func sameKindAndWord(a, b *yaml.Node) bool {
	return a.Kind == b.Kind && strings.EqualFold(a.Value, b.Value)
}

func indexOf(mapping *yaml.Node, key string) int {
	for i := 0; i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return i
		}
	}
	return -1
}

func isBlock(node *yaml.Node) bool { return len(node.Content) > 0 && node.Style&yaml.FlowStyle == 0 }
