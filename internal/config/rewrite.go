package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/llmretry/llmretry/policy"
)

// rewrite returns text with the fewest keys set that make it say p. One key can
// move another, as a mode does its codes, so it reads the text again after each.
func (f File) rewrite(text []byte, p policy.Policy) ([]byte, error) {
	f = File{Policy: f.Policy} // the rest is not the file's, and may not be comparable
	if p.Outage.Timeout == nil && f.Policy.Outage.Timeout != nil {
		// In a file, null leaves a key as the program's own policy has it.
		return nil, policy.FieldErrors{{Field: "outage.timeout", Message: "cannot be automatic, since the worker's code sets it"}}
	}
	says, err := f.over(text)
	if err != nil {
		return nil, err
	}
	const maxEdits = 100 // several for each key of a policy
	for range maxEdits {
		path, value := firstDifference(nodeOf(says.Policy), nodeOf(p))
		if value == nil {
			return text, nil
		}
		edited, err := setKey(string(text), path, value)
		if text = []byte(edited); err == nil {
			says, err = f.reread(text, says)
		}
		if err != nil {
			return nil, fmt.Errorf("%w: cannot set %s: %w", ErrBroken, strings.Join(path, "."), err)
		}
	}
	return nil, fmt.Errorf("%w: its layout or its anchors undo the change", ErrBroken)
}

// reread parses edited text, which may differ from before only in its policy.
// That policy may be invalid until its last key is set.
func (f File) reread(text []byte, before File) (File, error) {
	after, err := f.over(text)
	if err != nil && !errors.As(err, new(policy.FieldErrors)) {
		return File{}, fmt.Errorf("the layout or the anchors around it would break: %w", err)
	}
	if before.Policy = after.Policy; !reflect.DeepEqual(before, after) {
		return File{}, errors.New("an anchor shares it with providers, pacing or rules")
	}
	return after, nil
}

// firstDifference compares two policies, and returns a nil value if they are equal.
func firstDifference(have, want *yaml.Node) (path []string, value *yaml.Node) {
	if want.Kind != yaml.MappingNode {
		if sameValue(have, want) {
			return nil, nil
		}
		return nil, want
	}
	for i := 0; i < len(want.Content); i += 2 {
		if path, value := firstDifference(have.Content[i+1], want.Content[i+1]); value != nil {
			return slices.Insert(path, 0, want.Content[i].Value), value
		}
	}
	return nil, nil
}

// unprintable is what JSON leaves as it is, and YAML reads only when escaped.
var unprintable = regexp.MustCompile(`[\x7f-\x9f\x{feff}\x{fffe}\x{ffff}]`)

// nodeOf returns p with every key, in the order of the documentation.
func nodeOf(p policy.Policy) *yaml.Node {
	encoded, _ := json.Marshal(p) // a policy that was read from YAML or validated marshals
	encoded = unprintable.ReplaceAllFunc(encoded, func(r []byte) []byte { return fmt.Appendf(nil, `\u%04x`, []rune(string(r))[0]) })
	var root yaml.Node
	_ = yaml.Unmarshal(encoded, &root) // JSON is YAML
	return root.Content[0]
}
