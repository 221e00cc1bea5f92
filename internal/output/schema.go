package output

import (
	"encoding/json"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/tidwall/gjson"
)

// Schema is that of a Go type.
type Schema struct {
	JSON     json.RawMessage
	resolved *jsonschema.Resolved
}

// SchemaOf infers the schema of a struct, or of a map with string keys.
func SchemaOf[T any]() (Schema, error) {
	inferred, err := jsonschema.For[T](nil)
	if err != nil {
		return Schema{}, err
	}
	if inferred.Type != "object" {
		return Schema{}, fmt.Errorf("%T is not a struct, and a model's JSON must be an object", *new(T))
	}
	var s Schema
	if s.resolved, err = inferred.Resolve(nil); err == nil {
		s.JSON, err = json.Marshal(inferred)
	}
	return s, err
}

// Decode checks text against the schema, and unmarshals it.
func Decode[T any](s Schema, text json.RawMessage) (value T, err error) {
	var loose any
	if err = json.Unmarshal(text, &loose); err == nil {
		err = s.resolved.Validate(loose)
	}
	if err == nil {
		err = json.Unmarshal(text, &value)
	}
	return value, err
}

// validate returns nil if the schema is one that cannot be checked here: that is no fault of
// the answer's. With no loader, a reference to another document is such a one, and is never fetched.
func validate(raw gjson.Result, value any) error {
	var schema jsonschema.Schema
	if !raw.IsObject() || json.Unmarshal([]byte(raw.Raw), &schema) != nil {
		return nil //nolint:nilerr // as said above
	}
	// The decoder takes keywords in any case, so what counts is the schema as it has read it.
	asRead, err := json.Marshal(&schema)
	if read := gjson.ParseBytes(asRead); err != nil || mayLoop(read) || wouldMisjudge(read) {
		return nil //nolint:nilerr // as said above
	}
	if !strings.Contains(schema.Schema, "draft-07") {
		schema.Schema = "" // the validator refuses every value under a draft that it does not know
	}
	resolved, err := schema.Resolve(nil)
	if err != nil {
		return nil //nolint:nilerr // as said above
	}
	return resolved.Validate(value)
}

// wouldMisjudge is true for a schema under which the validator refuses valid answers: one in
// OpenAPI's or Gemini's dialect, or with a multipleOf that floating point cannot divide by.
func wouldMisjudge(root gjson.Result) bool {
	has := func(keyword string, test func(gjson.Result) bool) bool {
		return slices.ContainsFunc(root.Get("@dig:"+keyword).Array(), test)
	}
	return has("nullable", func(v gjson.Result) bool { return v.Type == gjson.True }) ||
		has("type", func(v gjson.Result) bool { return v.Str != strings.ToLower(v.Str) }) ||
		has("multipleOf", func(v gjson.Result) bool { return v.Num != math.Trunc(v.Num) })
}

// mayLoop is true if a schema's references can go round without reading any of the value. The
// validator would follow them until the stack overflowed, which ends the whole process.
func mayLoop(root gjson.Result) bool {
	if strings.Contains(root.Raw, `"$dynamicRef"`) || strings.Contains(root.Raw, `"$id"`) && strings.Contains(root.Raw, `"$ref"`) {
		return true // these change what a reference means
	}
	finished := map[string]bool{}
	var loops func(ref string, path []string) bool
	loops = func(ref string, path []string) bool {
		if slices.Contains(path, ref) || ref != "#" && !strings.HasPrefix(ref, "#/") {
			return true
		}
		if finished[ref] {
			return false
		}
		finished[ref] = true
		return slices.ContainsFunc(inPlaceRefs(pointedAt(root, ref)), func(next string) bool { return loops(next, append(path, ref)) })
	}
	return slices.ContainsFunc(root.Get(`@dig:$ref`).Array(), func(ref gjson.Result) bool { return ref.Type == gjson.String && loops(ref.Str, nil) })
}

// inPlaceRefs lists the references that apply to the same value as schema does.
func inPlaceRefs(schema gjson.Result) (refs []string) {
	for keyword, value := range schema.ForEach {
		switch keyword.Str {
		case "$ref":
			refs = append(refs, value.Str)
		case "not", "if", "then", "else":
			refs = append(refs, inPlaceRefs(value)...)
		case "allOf", "anyOf", "oneOf", "dependentSchemas", "dependencies":
			for _, member := range value.ForEach {
				refs = append(refs, inPlaceRefs(member)...)
			}
		}
	}
	return refs
}

// pointedAt follows a JSON pointer in a URL's fragment.
func pointedAt(root gjson.Result, ref string) gjson.Result {
	pointer, _ := url.PathUnescape(ref) // the validator refuses a bad one
	for _, name := range strings.Split(pointer, "/")[1:] {
		root = root.Get(gjson.Escape(strings.NewReplacer("~1", "/", "~0", "~").Replace(name)))
	}
	return root
}
