package workflows

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/sashabaranov/go-openai"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/internal/output"
	"github.com/llmretry/llmretry/policy"
)

// Result is the answer to a call. A workflow may return it: its JSON has the
// response once, as the provider sent it.
type Result[T any] struct {
	// Response is Raw in go-openai's type, which has no place for vendors' fields.
	Response T               `json:"-"`
	Raw      json.RawMessage `json:"response"`
	// Truncated is true if the answer stops before its end, because it reached the
	// token limit or the end of the context window.
	Truncated bool `json:"truncated,omitempty"`
	// Target is who answered.
	Target policy.Target `json:"target"`
	// Attempts is the call's log; the last one succeeded. A log of more than 200
	// keeps its first 50 and its last 150.
	Attempts []policy.Attempt `json:"attempts"`
}

// The result of each API.
type (
	// ChatResult is the result of [Chat].
	ChatResult = Result[openai.ChatCompletionResponse]
	// ResponsesResult is the result of [Responses].
	ResponsesResult = Result[openai.CreateResponseResponse]
	// EmbeddingsResult is the result of [Embeddings].
	EmbeddingsResult = Result[openai.EmbeddingResponse]
)

// Text returns the text of a chat's first choice, or of a Responses answer.
func (r *Result[T]) Text() string { return answer.Text(r.Raw) }

// JSON returns the text without any code fence around it, for a request that asked for JSON.
func (r *Result[T]) JSON() json.RawMessage { return output.JSON(r.Raw) }

// UnmarshalJSON fills in Response too, as far as Raw fits it.
func (r *Result[T]) UnmarshalJSON(data []byte) error {
	type fields Result[T]
	if err := json.Unmarshal(data, (*fields)(r)); err != nil {
		return err
	}
	_ = decodeResponse(r.Raw, &r.Response) // an error here would lose Raw as well
	return nil
}

// reply is a call's answer, before it has a type.
type reply struct {
	body      json.RawMessage
	truncated bool
	call      *call
	// beforeShrinking has the attempts of a conversation's calls that overflowed, even beside an error.
	beforeShrinking []policy.Attempt
}

func undecoded[T any](got reply) *Result[T] {
	return &Result[T]{Raw: got.body, Truncated: got.truncated, Target: got.call.progress.Target, Attempts: got.call.log}
}

// decoded returns the result even beside a decoding error, since it is paid for.
func decoded[T any](got reply, err error) (*Result[T], error) {
	if err != nil {
		return nil, err
	}
	result := undecoded[T](got)
	return result, withoutDeadlockDetection(got.call.callersCtx, func() error { return decodeResponse(result.Raw, &result.Response) })
}

// returned is [decoded] for what a wrapped activity returned.
func returned[Out any](got reply, err error) (*Result[Out], error) {
	if err != nil {
		return nil, err
	}
	result := undecoded[Out](got)
	if err := withoutDeadlockDetection(got.call.callersCtx, func() error { return json.Unmarshal(result.Raw, &result.Response) }); err != nil {
		return result, fmt.Errorf("the result of %s is in Raw, but does not fit %T: %w", got.call.activity, result.Response, err)
	}
	return result, nil
}

// decodeResponse adapts an answer to go-openai's types where providers differ from them.
func decodeResponse(raw []byte, into any) error {
	switch into := into.(type) {
	case *openai.ChatCompletionResponse:
		raw = quoteArguments(raw)
	case *openai.EmbeddingResponse:
		if gjson.GetBytes(raw, "data.0.embedding").Type == gjson.String {
			var packed openai.EmbeddingResponseBase64
			err := decodeResponse(raw, &packed)
			if err == nil {
				*into, err = packed.ToEmbeddingResponse()
			}
			return err
		}
	}
	err := json.Unmarshal(raw, into)
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if err == nil || ok && !isPartOfAnswer(mismatch.Field) {
		return nil // an odd timestamp or id leaves the rest decoded
	}
	return fmt.Errorf("the answer is in Raw, but does not fit %T: %w", into, err)
}

func isPartOfAnswer(field string) bool {
	return field == "" || field == "output" || strings.HasPrefix(field, "choices.message") || strings.HasPrefix(field, "data.embedding")
}

// quoteArguments turns tool calls' arguments that came as objects into strings.
func quoteArguments(raw []byte) []byte {
	if !bytes.Contains(raw, []byte(`"arguments"`)) {
		return raw // which spares a long text two more scans
	}
	for i, choice := range gjson.GetBytes(raw, "choices").Array() {
		for j, call := range choice.Get("message.tool_calls").Array() {
			if arguments := call.Get("function.arguments"); arguments.Type == gjson.JSON {
				// The path was just read, so it is valid.
				raw, _ = sjson.SetBytes(raw, fmt.Sprintf("choices.%d.message.tool_calls.%d.function.arguments", i, j), arguments.Raw)
			}
		}
	}
	return raw
}
