package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/llmretry/llmretry/policy"
)

// setting is one key of a policy, by its path from the top of the file.
type setting struct {
	path  []string
	value *yaml.Node
}

// rewrite returns text with the fewest keys set that make it say p. One key can
// move another, as a mode does its codes, so it reads the text again after each.
func (f File) rewrite(text []byte, p policy.Policy) ([]byte, error) {
	f = File{Policy: f.Policy} // the rest is not the file's, and may not be comparable
	original, err := f.over(text)
	if err != nil {
		return nil, err
	}
	says, wanted := original, settingsOf(p)
	for range 2 * len(wanted) {
		next, found := firstDifference(settingsOf(says.Policy), wanted)
		if !found {
			original.Policy = says.Policy
			if err != nil || !reflect.DeepEqual(says, original) {
				break
			}
			return text, nil
		}
		if text, err = splice(text, next); err != nil {
			break
		}
		// It may be invalid until the last key is set, but it must stay readable.
		if says, err = f.over(text); err != nil && !errors.As(err, new(policy.FieldErrors)) {
			break
		}
	}
	return nil, fmt.Errorf("%w: its layout or its anchors do not allow this change without changing something else", ErrBroken)
}

func firstDifference(have, want []setting) (setting, bool) {
	for i := range want {
		if !sameMeaning(have[i].value, want[i].value) {
			return want[i], true
		}
	}
	return setting{}, false
}

func sameMeaning(a, b *yaml.Node) bool {
	var x, y any
	return a.Decode(&x) == nil && b.Decode(&y) == nil && reflect.DeepEqual(x, y)
}

// settingsOf lists every key of p, in the order of the documentation.
func settingsOf(p policy.Policy) []setting {
	encoded, _ := json.Marshal(p) // a policy that was read from YAML or validated marshals
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber()
	return leaves(nil, nodeOf(decoder))
}

func leaves(path []string, node *yaml.Node) (settings []setting) {
	if node.Kind != yaml.MappingNode {
		return []setting{{path, node}}
	}
	for pair := range slices.Chunk(node.Content, 2) {
		settings = append(settings, leaves(append(slices.Clip(path), pair[0].Value), pair[1])...)
	}
	return settings
}

// nodeOf reads the next JSON value as YAML, keeping the order of its keys.
func nodeOf(decoder *json.Decoder) *yaml.Node {
	token, _ := decoder.Token()
	switch token {
	case json.Delim('{'), json.Delim('['):
		node := &yaml.Node{Kind: yaml.MappingNode, Style: yaml.FlowStyle}
		if token == json.Delim('[') {
			node.Kind = yaml.SequenceNode
		}
		for decoder.More() {
			node.Content = append(node.Content, nodeOf(decoder))
		}
		_, _ = decoder.Token() // the closing bracket
		return node
	}
	if text, ok := token.(string); ok {
		return stringNode(text)
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(token)}
}

func stringNode(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
}
