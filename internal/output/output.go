// Package output checks the answers to requests that ask for JSON, and writes the
// request that asks again. It is pure.
package output

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/llmretry/llmretry/internal/answer"
)

var fenced = regexp.MustCompile("(?s)^```[a-zA-Z0-9]*\\s*(.*?)\\s*```$")

// format returns the part of a request that says what form its answer must have.
func format(api answer.API, request []byte) gjson.Result {
	if api == answer.Responses {
		return gjson.GetBytes(request, "text.format")
	}
	return gjson.GetBytes(request, "response_format")
}

// AsksForJSON reports whether a chat or Responses request does.
func AsksForJSON(api answer.API, request []byte) bool {
	if api != answer.Chat && api != answer.Responses {
		return false
	}
	kind := format(api, request).Get("type").Str
	return kind == "json_object" || kind == "json_schema"
}

// JSON returns an answer's text without any code fence around it.
func JSON(body []byte) json.RawMessage {
	text := strings.TrimSpace(answer.Text(body))
	if inside := fenced.FindStringSubmatch(text); inside != nil {
		text = inside[1]
	}
	return json.RawMessage(text)
}

// IsJudged is false for an answer that calls a tool or refuses.
func IsJudged(body []byte) bool {
	for _, found := range gjson.GetManyBytes(body, "choices.0.message.tool_calls.0", "choices.0.message.function_call.name", "output.#(call_id)") {
		if found.Exists() {
			return false
		}
	}
	return Refusal(body) == ""
}

// Refusal returns what the model said instead of answering, if anything.
func Refusal(body []byte) string {
	return gjson.GetBytes(body, "choices.0.message.refusal").Str +
		gjson.GetBytes(body, `output.#(type=="message").content.#(type=="refusal").refusal`).Str
}

// Fault says what is wrong with the answer to a request that asks for JSON, or returns "".
func Fault(api answer.API, request, body []byte) string {
	if !IsJudged(body) {
		return ""
	}
	var value any
	if err := json.Unmarshal(JSON(body), &value); err != nil && answer.Truncated(body) {
		return "the token limit cut it before the end of its JSON"
	} else if err != nil {
		return "it is not valid JSON: " + err.Error()
	}
	asked := format(api, request)
	schema := asked.Get("json_schema.schema")
	if !schema.Exists() {
		schema = asked.Get("schema")
	}
	if err := validate(schema, value); err != nil {
		return "it breaks the schema: " + err.Error()
	}
	return ""
}

// Rejected is an answer's text and its fault.
type Rejected struct {
	Text  string `json:"text"`
	Fault string `json:"fault"`
}

// Messages returns the lines that follow a chat's own when it is asked again.
func (r Rejected) Messages() (lines [2][]byte) {
	type message struct {
		Role    string `json:"role"`
		Content string `json:"content"`
	}
	complaint := fmt.Sprintf("That answer cannot be used: %s. Answer again, with only the corrected JSON.", r.Fault)
	for i, m := range []message{{"assistant", r.Text}, {"user", complaint}} {
		lines[i], _ = json.Marshal(m) // strings always marshal
	}
	return lines
}

// AddToInput returns a Responses request with those messages at the end of its input.
func (r Rejected) AddToInput(request []byte) ([]byte, error) {
	var items []string
	if input := gjson.GetBytes(request, "input"); input.Type == gjson.String {
		items = append(items, `{"role":"user","content":`+input.Raw+`}`)
	} else {
		for _, item := range input.Array() {
			items = append(items, item.Raw)
		}
	}
	for _, message := range r.Messages() {
		items = append(items, string(message))
	}
	return sjson.SetRawBytes(request, "input", []byte("["+strings.Join(items, ",")+"]"))
}
