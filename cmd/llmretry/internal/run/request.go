package run

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/cmd/llmretry/internal/backend"
	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/internal/textfile"
	"github.com/llmretry/llmretry/starter"
	"github.com/llmretry/llmretry/workflows"
)

// maxFile leaves room for the indentation that is removed before a request is stored.
const maxFile = 2 * (starter.MaxRequestSize + 1)

var workflowOf = map[answer.API]string{
	answer.Chat:       workflows.ChatWorkflow,
	answer.Responses:  workflows.ResponsesWorkflow,
	answer.Embeddings: workflows.EmbeddingsWorkflow,
}

// Request is what to send, and to which API.
type Request struct {
	API  answer.API
	Body json.RawMessage
}

// ParseAPI reads an API's name. Empty leaves the choice to the request.
func ParseAPI(name string) (answer.API, error) {
	api := answer.API(strings.ToLower(name))
	if _, known := workflowOf[api]; !known && api != "" {
		return "", fmt.Errorf("--api must be chat, responses or embeddings, not %q", name)
	}
	return api, nil
}

// FromPrompt makes a request of one prompt, which "-" reads from standard input.
func FromPrompt(api answer.API, model, prompt string) (Request, error) {
	if prompt == "-" {
		text, err := read("-")
		if err != nil {
			return Request{}, err
		}
		prompt = string(text)
	}
	if strings.TrimSpace(prompt) == "" {
		return Request{}, errors.New("the prompt is empty")
	}
	fields := map[string]any{"model": model}
	if api = cmp.Or(api, answer.Chat); api == answer.Chat {
		fields["messages"] = []map[string]string{{"role": "user", "content": prompt}}
	} else {
		fields["input"] = prompt
	}
	body, err := json.Marshal(fields)
	return Request{API: api, Body: body}, err
}

// FromFile reads a request as the OpenAI API spells it. "-" is standard input.
func FromFile(api answer.API, path string) (Request, error) {
	body, err := read(path)
	if err != nil {
		return Request{}, err
	}
	if err = checkJSON(body); err == nil && api == "" {
		api, err = apiOf(gjson.ParseBytes(body))
	}
	if err != nil {
		return Request{}, fmt.Errorf("%s: %w", nameOf(path), err)
	}
	return Request{API: api, Body: body}, nil
}

// Streamed returns the request with streaming turned on or off.
func (r Request) Streamed(on bool) (_ Request, err error) {
	switch {
	case on && r.API == answer.Embeddings:
		err = errors.New("embeddings cannot be streamed")
	case on:
		r.Body, err = sjson.SetBytes(r.Body, "stream", true)
	default:
		// Providers refuse a stream's options without the stream.
		if r.Body, err = sjson.DeleteBytes(r.Body, "stream"); err == nil {
			r.Body, err = sjson.DeleteBytes(r.Body, "stream_options")
		}
	}
	return r, err
}

func read(path string) (text []byte, err error) {
	if path != "-" {
		text, err = textfile.Read(path, maxFile)
	} else if text, err = textfile.ReadAll(os.Stdin, maxFile); err != nil {
		err = fmt.Errorf("%s: %w", nameOf(path), err)
	}
	if errors.Is(err, textfile.ErrTooLarge) {
		return nil, backend.WithCode(classify.RequestTooLarge, err)
	}
	// JSON would turn each such byte into U+FFFD, and the model would answer that.
	if err == nil && !utf8.Valid(text) {
		return nil, fmt.Errorf("%s is not UTF-8 text; save it as UTF-8", nameOf(path))
	}
	return text, err
}

func nameOf(path string) string {
	if path == "-" {
		return "standard input"
	}
	return path
}

func checkJSON(text []byte) error {
	if len(bytes.TrimSpace(text)) == 0 {
		return errors.New("it is empty")
	}
	var raw json.RawMessage
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, &raw)); ok {
		before := text[:max(syntax.Offset-1, 0)]
		line := before[bytes.LastIndexByte(before, '\n')+1:]
		return fmt.Errorf("not valid JSON at line %d, column %d: %w", bytes.Count(before, []byte("\n"))+1, utf8.RuneCount(line)+1, syntax)
	}
	if raw[0] != '{' {
		return errors.New(`the request must be a JSON object, such as {"model": …, "messages": […]}`)
	}
	return nil
}

// apiOf tells a request's API by the fields that only one API has.
func apiOf(request gjson.Result) (answer.API, error) {
	has := func(fields ...string) bool {
		return slices.ContainsFunc(fields, func(field string) bool { return request.Get(field).Exists() })
	}
	switch {
	case has("messages"):
		return answer.Chat, nil
	case has("encoding_format", "dimensions", "input_type"):
		return answer.Embeddings, nil
	case has("instructions", "previous_response_id", "max_output_tokens", "input.0.role", "input.0.type", "prompt.id"),
		has("input") && has("tools", "reasoning", "text", "store", "stream", "temperature", "top_p"):
		return answer.Responses, nil
	case has("input") && (request.Get("input").IsArray() || strings.Contains(strings.ToLower(request.Get("model").Str), "embed")):
		return answer.Embeddings, nil
	case has("input"):
		return "", errors.New("it could be for either API: say --api responses or --api embeddings")
	default:
		return "", errors.New(`the request has neither "messages" nor "input"; to send it anyway, name its API with --api`)
	}
}
