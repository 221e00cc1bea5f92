package config

import "go.yaml.in/yaml/v3"

// Fields are the fields of a JSON object.
type Fields map[string]any

// UnmarshalYAML reads what JSON lacks as text: a date, and a key that is a
// number, as those of logit_bias are.
func (f *Fields) UnmarshalYAML(node *yaml.Node) error {
	// The library refuses an alias that contains itself, which would recurse forever below.
	if err := node.Decode(new(any)); err != nil {
		return err
	}
	var nodes map[string]yaml.Node
	if err := node.Decode(&nodes); err != nil {
		return err
	}
	*f = Fields{}
	for name, child := range nodes {
		value, err := jsonValue(&child)
		if err != nil {
			return err
		}
		(*f)[name] = value
	}
	return nil
}

func jsonValue(node *yaml.Node) (value any, err error) {
	switch {
	case node.Kind == yaml.AliasNode:
		return jsonValue(node.Alias)
	case node.Kind == yaml.MappingNode:
		var fields Fields
		err = fields.UnmarshalYAML(node)
		return fields, err
	case node.Kind == yaml.SequenceNode:
		items := make([]any, len(node.Content))
		for i, item := range node.Content {
			if items[i], err = jsonValue(item); err != nil {
				return nil, err
			}
		}
		return items, nil
	case node.ShortTag() == "!!timestamp":
		return node.Value, nil
	}
	err = node.Decode(&value)
	return value, err
}
