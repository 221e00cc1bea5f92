// Package config reads a worker's config file, and keeps it current.
package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/policy"
)

// MaxSize is the largest config file.
const MaxSize = 256 << 10

// File is what a config file says, or what a program says in its place.
type File struct {
	Policy    policy.Policy
	Providers []Provider
	Pacing    Pacing
	Rules     []classify.Rule

	// folder is where the relative paths of an overlaid text start.
	folder string
}

// document is the file's top level.
type document struct {
	// The policy reads its own keys; they are listed to be known.
	Enabled, Retry, Fallback, Failover, Outage, Hold, Timeouts, Output yaml.Node

	Providers map[string]Provider
	Pacing    struct {
		Enabled *bool
		Limits  []Limit
	}
	Rules []classify.Rule
}

// IsWorkerKey reports whether a top-level key is the worker's own, and no part of the policy.
func IsWorkerKey(key string) bool { return key == "providers" || key == "pacing" || key == "rules" }

// over returns f with what text sets. Providers, limits and rules are added
// after those that f has.
func (f File) over(text []byte) (File, error) {
	var root yaml.Node
	if err := yaml.Unmarshal(text, &root); err != nil {
		return File{}, explain(err)
	}
	if len(root.Content) == 0 || root.Content[0].ShortTag() == "!!null" {
		return f, nil
	}
	top := root.Content[0]
	if top.Kind != yaml.MappingNode {
		return File{}, errors.New(`it must be YAML keys, such as "retry:", with a space after each colon`)
	}
	var doc document
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	if err := decoder.Decode(&doc); err != nil {
		return File{}, explain(err)
	}
	var extra map[string]yaml.Node
	if err := decoder.Decode(&extra); len(extra) > 0 || err != nil && !errors.Is(err, io.EOF) {
		return File{}, errors.New(`it has a second YAML document, after "---"`)
	}

	f.Policy, f.Providers = f.Policy.Clone(), slices.Clone(f.Providers)
	f.Rules = slices.Concat(f.Rules, doc.Rules)
	f.Pacing.Limits = slices.Concat(f.Pacing.Limits, doc.Pacing.Limits)
	if doc.Pacing.Enabled != nil {
		f.Pacing.Disabled = !*doc.Pacing.Enabled
	}
	policyKeys := yaml.Node{Kind: yaml.MappingNode}
	for pair := range slices.Chunk(top.Content, 2) {
		if pair[0].Value == "providers" {
			f.addProviders(pair[1], doc.Providers)
		}
		if !IsWorkerKey(pair[0].Value) {
			policyKeys.Content = append(policyKeys.Content, pair...)
		}
	}
	err := f.Policy.UnmarshalYAML(&policyKeys)
	return f, err
}

var (
	unknownField = regexp.MustCompile(`field (.+) not found in type .*`)
	// The library's message quotes the value, which may be a key.
	wrongKind = regexp.MustCompile(`cannot unmarshal .* into (\S+).*`)
)

// pasteErrors are what pasting leaves in a file, and YAML's own errors do not name.
var pasteErrors = []struct {
	pattern *regexp.Regexp
	hint    string
}{
	{regexp.MustCompile(`(?m)^ *\t`), "is indented with tabs, and YAML needs spaces"},
	{regexp.MustCompile(`(?m)^[\w :-]*[\x{a0}\x{3000}]`), "has a no-break or wide space, and YAML needs a plain one"},
	{regexp.MustCompile("(?m)^```"), "is a Markdown fence, which is no part of the YAML"},
}

// withHint adds the likely cause to the error of a file that has one of the pasteErrors.
func withHint(err error, text []byte) error {
	for _, known := range pasteErrors {
		if at := known.pattern.FindIndex(text); at != nil {
			return fmt.Errorf("%w (line %d %s)", err, bytes.Count(text[:at[0]], []byte("\n"))+1, known.hint)
		}
	}
	return err
}

// explain rewords the YAML library's errors, which speak of Go types.
func explain(err error) error {
	mismatch, ok := errors.AsType[*yaml.TypeError](err)
	if !ok {
		return err
	}
	faults := make([]string, len(mismatch.Errors))
	for i, fault := range mismatch.Errors {
		fault = unknownField.ReplaceAllString(fault, `unknown key "$1"`)
		fault = strings.Replace(fault, `"api_key"`, `"api_key"; keep the key in an environment variable, and name that in api_key_env`, 1)
		faults[i] = wrongKind.ReplaceAllStringFunc(fault, func(match string) string {
			return "expected " + kindOf(wrongKind.FindStringSubmatch(match)[1])
		})
	}
	return errors.New(strings.Join(faults, "; "))
}

func kindOf(goType string) string {
	switch {
	case goType == "int":
		return "a whole number"
	case goType == "bool":
		return "true or false"
	case goType == "string" || goType == "classify.Code":
		return "a single value"
	case strings.HasPrefix(goType, "[]"):
		return "a list"
	default:
		return "a section of keys"
	}
}
