package wire

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/sashabaranov/go-openai"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/llmretry/llmretry/internal/transcript"
)

// MaxModelName keeps a name that every record of the log repeats small.
const MaxModelName = 256

// Field is a top-level field to set in a request.
type Field struct {
	Name  string
	Value any
}

// Fields lists a map's fields in a fixed order.
func Fields(values map[string]any) (fields []Field) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		fields = append(fields, Field{name, values[name]})
	}
	return fields
}

// EncodeRequest returns a request as a transcript line, and its model. It checks
// only what llmretry relies on: the provider is the judge of the rest.
func EncodeRequest(request any, fields []Field) (body json.RawMessage, model string, err error) {
	if typed, ok := request.(openai.EmbeddingRequest); ok {
		// go-openai's client lifts these to the top level; its marshaller does not.
		fields = append(Fields(typed.ExtraBody), fields...)
		typed.ExtraBody = nil
		request = typed
	}
	if body, err = transcript.Line(request); err != nil {
		return nil, "", fmt.Errorf("the request is not valid JSON: %w", err)
	}
	if body[0] != '{' {
		return nil, "", errors.New("the request must be a JSON object, as the OpenAI API spells it")
	}
	for _, f := range fields {
		value, err := transcript.Line(f.Value)
		if err == nil {
			body, err = sjson.SetRawBytes(body, gjson.Escape(f.Name), value)
		}
		if err != nil {
			return nil, "", fmt.Errorf("the field %q cannot be set: %w", f.Name, err)
		}
	}
	if model = gjson.GetBytes(body, "model").String(); len(model) > MaxModelName {
		return nil, "", fmt.Errorf("the model's name is over %d bytes long", MaxModelName)
	}
	return body, model, nil
}
