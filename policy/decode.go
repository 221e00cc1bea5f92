package policy

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Patch returns p with the keys that a JSON object sets, validated. A list or an
// outage.timeout that is null means what nil means in a Policy. Faults come back as [FieldErrors].
func (p Policy) Patch(object []byte) (Policy, error) {
	var values map[string]any
	if err := json.Unmarshal(object, &values); err != nil {
		return p, fmt.Errorf("a policy must be a JSON object: %w", err)
	}
	var node yaml.Node
	if err := node.Encode(values); err != nil {
		return p, err
	}
	patched := p.Clone()
	err := patched.decode(&node, decoder{nullMeansNil: true})
	return patched, err
}

// UnmarshalYAML sets the keys that node has, leaves the others as they are,
// and validates the result. Faults come back as [FieldErrors].
func (p *Policy) UnmarshalYAML(node *yaml.Node) error { return p.decode(node, decoder{}) }

func (p *Policy) decode(node *yaml.Node, d decoder) error {
	mode := p.Retry.Mode
	d.given = map[string]bool{}
	d.section("", node, p.keys())

	p.Retry.Mode = Mode(normalize(string(p.Retry.Mode)))
	p.Retry.RetryAfter = RetryAfter(normalize(string(p.Retry.RetryAfter)))
	if p.Retry.Mode != mode && !d.given["retry.codes"] {
		p.Retry.Codes = p.Retry.Mode.defaultCodes()
	}
	d.reconcile("retry", &p.Retry.InitialDelay, &p.Retry.MaxDelay)
	d.reconcile("fallback", &p.Fallback.InitialDelay, &p.Fallback.MaxDelay)
	return append(d.faults, p.faults()...).orNil()
}

// keys maps each key of a section to the field that it sets, or to the keys of
// its subsection.
type keys map[string]any

func (p *Policy) keys() keys {
	r, f := &p.Retry, &p.Fallback
	return keys{
		"enabled": &p.Enabled,
		"retry": keys{
			"mode": &r.Mode, "codes": &r.Codes, "max_retries": &r.MaxRetries,
			"initial_delay": &r.InitialDelay, "max_delay": &r.MaxDelay,
			"multiplier": &r.Multiplier, "jitter": &r.Jitter,
			"retry_after": &r.RetryAfter, "max_retry_after": &r.MaxRetryAfter,
		},
		"fallback": keys{
			"enabled": &f.Enabled, "keywords": (*words)(&f.Keywords), "stock_keywords": (*words)(&f.StockKeywords),
			"case_sensitive": &f.CaseSensitive, "max_retries": &f.MaxRetries,
			"initial_delay": &f.InitialDelay, "max_delay": &f.MaxDelay, "jitter": &f.Jitter,
		},
		"failover": &p.Failover,
		"outage":   keys{"timeout": &p.Outage.Timeout},
		"hold":     keys{"codes": &p.Hold.Codes, "timeout": &p.Hold.Timeout},
		"output":   keys{"check": &p.Output.Check},
		"timeouts": keys{"request": &p.Timeouts.Request, "idle": &p.Timeouts.Idle, "call": &p.Timeouts.Call, "heartbeat": &p.Timeouts.Heartbeat},
	}
}

// decoder reads one key at a time, so that it can report every fault under
// the key's full name.
type decoder struct {
	// nullMeansNil is for JSON, where null is how a program spells an empty
	// list. In a file it is a key whose value has not been typed.
	nullMeansNil bool

	given  map[string]bool
	faults FieldErrors
}

func (d *decoder) section(path string, node *yaml.Node, known keys) {
	var values map[string]yaml.Node
	if err := node.Decode(&values); err != nil {
		if node.Kind != yaml.MappingNode {
			d.faults.add(path, "must be a section of keys")
		} else {
			d.faults.add(path, "has a key twice: %s", strings.TrimPrefix(err.Error(), "yaml: unmarshal errors:\n  "))
		}
		return
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		value, field := values[key], strings.TrimPrefix(path+"."+key, ".")
		switch into, ok := known[key]; {
		case !ok:
			d.faults.add(field, "unknown key; the keys here are %s", strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		case value.ShortTag() != "!!null":
			d.given[field] = true
			d.value(field, &value, into)
		case d.nullMeansNil:
			setNil(into)
		}
	}
}

func setNil(field any) {
	switch field := field.(type) {
	case *[]Target:
		*field = nil
	case *Codes:
		*field = nil
	case *words:
		*field = nil
	case **Duration:
		*field = nil
	}
}

func (d *decoder) value(field string, node *yaml.Node, into any) {
	switch into := into.(type) {
	case keys:
		d.section(field, node, into)
	case *[]Target:
		d.targets(field, node, into)
	case *int:
		// Decoding straight into an int would drop a fraction silently.
		var n float64
		if node.Decode(&n) != nil || n != math.Trunc(n) {
			d.faults.add(field, "must be a whole number%s", unquoted(node))
			return
		}
		*into = int(min(max(n, math.MinInt32), math.MaxInt32))
	default:
		if err := node.Decode(into); err != nil {
			d.faults.add(field, "%s", describe(err, node, into))
		}
	}
}

func (d *decoder) targets(field string, node *yaml.Node, into *[]Target) {
	var items []yaml.Node
	if node.Decode(&items) != nil {
		d.faults.add(field, "must be a list of {provider, model}")
		return
	}
	*into = make([]Target, len(items))
	for i := range items {
		t := &(*into)[i]
		d.section(fmt.Sprintf("%s[%d]", field, i), &items[i], keys{"provider": &t.Provider, "model": &t.Model})
	}
}

// reconcile moves a delay that was left out to fit the one that was given, so
// that nobody is blamed for a value they did not write.
func (d *decoder) reconcile(section string, initial, most *Duration) {
	switch {
	case *initial <= *most:
	case !d.given[section+".max_delay"]:
		*most = *initial
	case !d.given[section+".initial_delay"] && *most > 0:
		*initial = *most
	}
}

// describe replaces the YAML library's talk of Go types.
func describe(err error, node *yaml.Node, into any) string {
	if _, mismatch := errors.AsType[*yaml.TypeError](err); !mismatch {
		return err.Error()
	}
	switch into.(type) {
	case *bool:
		return "must be true or false" + unquoted(node)
	case *float64:
		return "must be a number" + unquoted(node)
	default:
		return "must be a single value"
	}
}

// unquoted names the fault of a value that would be right without its quotes.
func unquoted(node *yaml.Node) string {
	if bare := (yaml.Node{Kind: yaml.ScalarNode, Value: node.Value}); node.ShortTag() == "!!str" && node.Value != "" && bare.ShortTag() != "!!str" {
		return ", without quotes"
	}
	return ""
}

func normalize(word string) string { return strings.ToLower(strings.TrimSpace(word)) }
