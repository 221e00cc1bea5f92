package workflows

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/sashabaranov/go-openai"
	"github.com/tidwall/gjson"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/internal/wire"
)

// attachmentsFrom starts the message that has a turn's pictures. Most providers take them only from the user.
const attachmentsFrom = "The attachments of tool call "

// replacedByte is how encoding/json writes a byte that is not UTF-8. It writes a real U+FFFD unescaped.
var replacedByte = regexp.MustCompile(`(^|[^\\])(\\\\)*\\ufffd`)

// toolResult is what the model is told of a tool call.
type toolResult struct {
	text string
	// attachments are content parts that are not text.
	attachments []json.RawMessage
}

func toolError(format string, args ...any) toolResult {
	return toolResult{text: "Error: " + strings.ToValidUTF8(wire.Clip(fmt.Sprintf(format, args...), 4<<10), "[not UTF-8]")}
}

func toolFailed(name string, err error) toolResult {
	return toolError("%s failed: %s", name, rootMessage(err))
}

func resultOfActivity(ctx workflow.Context, result workflow.Future) toolResult {
	var value json.RawMessage
	if result.Get(ctx, &value) == nil {
		return resultOfJSON(value)
	}
	var binary []byte
	if result.Get(ctx, &binary) == nil {
		return resultOfBytes(binary)
	}
	return toolError("the tool ran, but its result is neither JSON nor bytes.")
}

func resultOfValue(value any) toolResult {
	if binary, isBinary := value.([]byte); isBinary {
		return resultOfBytes(binary)
	}
	encoded, err := json.Marshal(value)
	if err != nil {
		return toolError("the tool ran, but its result cannot be written as JSON: %v", err)
	}
	return resultOfJSON(encoded)
}

func (r toolResult) size() int {
	size := len(r.text)
	for _, attachment := range r.attachments {
		size += len(attachment)
	}
	return size
}

// resultOfJSON takes a string as it is, a list of content parts as such, and any other value as JSON.
func resultOfJSON(value json.RawMessage) (result toolResult) {
	parsed := gjson.ParseBytes(value)
	if result = resultOfParts(parsed); result.attachments == nil {
		result.text = cmp.Or(string(value), "null")
	}
	if parsed.Type == gjson.String {
		_ = json.Unmarshal(value, &result.text) // the converter has found it valid
	}
	if !utf8.Valid(value) || strings.Contains(parsed.Raw, `\ufffd`) && replacedByte.Match(value) {
		result.text += "\n\n(The result has bytes that are not UTF-8. Each is shown as U+FFFD.)"
	}
	return result
}

// resultOfParts has no attachments unless list is content parts of which some are not text.
func resultOfParts(list gjson.Result) (result toolResult) {
	if !list.IsArray() {
		return toolResult{}
	}
	var texts []string
	for _, part := range list.ForEach {
		switch kind := part.Get("type").Str; {
		case kind == "text":
			texts = append(texts, part.Get("text").Str)
		case (kind == "image_url" || kind == "input_audio" || kind == "file") && part.Get(kind).IsObject():
			result.attachments = append(result.attachments, json.RawMessage(part.Raw))
		default:
			return toolResult{}
		}
	}
	result.text = strings.Join(append(texts, "The attachments are in the next message."), "\n")
	return result
}

func resultOfBytes(binary []byte) toolResult {
	if utf8.Valid(binary) {
		return toolResult{text: string(binary)}
	}
	switch kind := http.DetectContentType(binary); kind {
	case "image/png", "image/jpeg", "image/gif", "image/webp":
		url := "data:" + kind + ";base64," + base64.StdEncoding.EncodeToString(binary)
		return resultOfValue([]openai.ChatMessagePart{{Type: openai.ChatMessagePartTypeImageURL, ImageURL: &openai.ChatMessageImageURL{URL: url}}})
	default:
		return toolError("the tool ran, but its result is %d bytes that are neither UTF-8 text nor a picture.", len(binary))
	}
}

// messagesOf returns a message for each call, and then one with any attachments.
func messagesOf(calls []gjson.Result, results []toolResult) (messages []any) {
	type message[Content any] struct {
		Role    string  `json:"role"`
		CallID  *string `json:"tool_call_id,omitempty"`
		Content Content `json:"content"`
	}
	var parts []any
	for i, result := range results {
		messages = append(messages, message[string]{openai.ChatMessageRoleTool, new(calls[i].Get("id").String()), result.text})
		if len(result.attachments) > 0 {
			label := fmt.Sprintf("%s%d, to %s:", attachmentsFrom, i+1, calls[i].Get("function.name").Str)
			parts = append(parts, openai.ChatMessagePart{Type: openai.ChatMessagePartTypeText, Text: label})
		}
		for _, attachment := range result.attachments {
			parts = append(parts, attachment)
		}
	}
	if parts != nil {
		messages = append(messages, message[[]any]{Role: openai.ChatMessageRoleUser, Content: parts})
	}
	return messages
}

func hasAttachments(message json.RawMessage) bool {
	return strings.HasPrefix(gjson.GetBytes(message, "content.0.text").Str, attachmentsFrom)
}
