package provider

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/internal/config"
	"github.com/llmretry/llmretry/internal/transcript"
)

// reservedFields are the conversation, and the form of answer that the caller expects.
var reservedFields = []string{"messages", "input", "stream"}

// rewriter makes a request into what one provider takes. Its zero value changes nothing.
type rewriter struct {
	rename map[string]string
	drop   []string
	set    []field
	custom func(api string, request json.RawMessage) (json.RawMessage, error)
}

// field is a top-level field of a request. Its key and its value are JSON.
type field struct{ name, key, value string }

func newField(name, value string) field {
	key, _ := json.Marshal(name) // a string always marshals
	return field{name, string(key), value}
}

func newRewriter(p config.Provider) (rewriter, error) {
	renamed, set := slices.Sorted(maps.Keys(p.Rename)), slices.Sorted(maps.Keys(p.Set))
	if err := cmp.Or(
		checkNames("rename", renamed), checkNames("rename", slices.Sorted(maps.Values(p.Rename))),
		checkNames("drop", p.Drop), checkNames("set", set),
	); err != nil {
		return rewriter{}, err
	}
	for _, from := range renamed {
		// The result of a chain would depend on an order, which a map does not have.
		if to := p.Rename[from]; p.Rename[to] != "" {
			return rewriter{}, fmt.Errorf("rename has %q both as an old name and as a new one", to)
		}
	}
	r := rewriter{rename: maps.Clone(p.Rename), drop: slices.Clone(p.Drop), custom: p.Rewrite}
	for _, name := range set {
		value, err := transcript.Line(p.Set[name])
		if err != nil {
			return rewriter{}, fmt.Errorf("set cannot write %q as JSON: %w", name, err)
		}
		r.set = append(r.set, newField(name, string(value)))
	}
	return r, nil
}

func checkNames(key string, names []string) error {
	for _, name := range names {
		switch {
		case name == "":
			return fmt.Errorf("%s has an empty field name", key)
		case slices.Contains(reservedFields, name):
			return fmt.Errorf("%s cannot name %q, which only the call decides", key, name)
		}
	}
	return nil
}

func (r rewriter) isEmpty() bool { return len(r.rename)+len(r.drop)+len(r.set) == 0 && r.custom == nil }

// body returns the request to send. Only a custom function costs a copy of the messages.
func (r rewriter) body(api answer.API, body transcript.Body) (_ transcript.Body, err error) {
	if head, changed := r.fields(api, body.Head); changed {
		if body, err = body.WithHead(head); err != nil {
			return transcript.Body{}, err
		}
	}
	if r.custom == nil {
		return body, nil
	}
	whole := make([]byte, body.Len())
	if _, err = io.ReadFull(body.Reader(), whole); err == nil {
		whole, err = r.custom(string(cmp.Or(api, answer.Chat)), whole)
	}
	if err != nil {
		return transcript.Body{}, err
	}
	if whole = bytes.TrimSpace(whole); !json.Valid(whole) || whole[0] != '{' {
		return transcript.Body{}, errors.New("its Rewrite function did not return a JSON object")
	}
	return transcript.Body{}.WithHead(whole)
}

// fields applies rename, drop and set. Other fields keep their order and their bytes.
func (r rewriter) fields(api answer.API, request []byte) (_ []byte, changed bool) {
	if api == answer.Embeddings {
		r.set = nil
	}
	if len(r.rename)+len(r.drop)+len(r.set) == 0 {
		return request, false
	}
	object := gjson.ParseBytes(request)
	if !object.IsObject() {
		return request, false
	}
	var given []field
	for key, value := range object.ForEach {
		given = append(given, field{key.Str, key.Raw, value.Raw})
	}
	var kept []field
	for _, f := range given {
		if to, ok := r.rename[f.name]; ok {
			if hasField(given, to) || hasField(kept, to) {
				continue
			}
			f = newField(to, f.value)
		}
		if !slices.Contains(r.drop, f.name) && !hasField(r.set, f.name) {
			kept = append(kept, f)
		}
	}
	if kept = append(kept, r.set...); slices.Equal(kept, given) {
		return request, false
	}
	return objectOf(kept, len(request)), true
}

func hasField(fields []field, name string) bool {
	return slices.ContainsFunc(fields, func(f field) bool { return f.name == name })
}

func objectOf(fields []field, sizeHint int) []byte {
	object := append(make([]byte, 0, sizeHint), '{')
	for i, f := range fields {
		if i > 0 {
			object = append(object, ',')
		}
		object = append(append(append(object, f.key...), ':'), f.value...)
	}
	return append(object, '}')
}
