package answer

import (
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/llmretry/llmretry/classify"
)

// finishKind groups the reasons that providers give for the end of an answer.
type finishKind int

const (
	finishedNormally finishKind = iota
	hitTokenLimit
	hitContextWindow
	hitFilter
	wasCanceled
)

func kindOfFinish(reason string) finishKind {
	switch word, _, _ := strings.Cut(strings.ToLower(reason), ":"); word {
	case "length", "max_tokens", "max_output_tokens":
		return hitTokenLimit
	case "model_length", "model_context_window_exceeded":
		return hitContextWindow
	case "content_filter", "sensitive", "safety", "refusal", "prohibited_content", "blocklist", "spii", "recitation",
		"image_safety", "guardrail_intervened", "content_filtered":
		return hitFilter
	case "cancelled", "canceled":
		return wasCanceled
	}
	return finishedNormally
}

// completion records whether the model produced an answer, and why it stopped.
type completion struct {
	answered bool
	finish   string
}

func (c completion) usable() bool {
	kind := kindOfFinish(c.finish)
	return c.answered && kind != hitFilter && kind != wasCanceled
}

// failureOf returns nil for a usable completion. Text that a limit cut short is usable.
func (r *reader) failureOf(c completion) *classify.Failure {
	if c.usable() {
		return nil
	}
	switch reason := strings.ToLower(c.finish[:min(len(c.finish), 60)]); kindOfFinish(reason) {
	case hitTokenLimit:
		return &classify.Failure{Code: classify.OutputLimit,
			Message: "the token limit ended the answer before any text or tool call: " + r.limitAdvice(),
			Rule:    "output-limit", Reason: "The model used every token that it was allowed, probably on reasoning."}
	case hitContextWindow:
		return &classify.Failure{Code: classify.ContextWindowExceeded, Message: "no answer, with finish reason " + reason,
			Rule: "no-room-to-answer", Reason: "The prompt leaves no room for an answer."}
	case hitFilter:
		return &classify.Failure{Code: classify.ContentFilter, Message: "the answer was stopped with finish reason " + reason,
			Rule: "filtered-answer", Reason: "A content filter blocked the answer, or ended it part-way."}
	case wasCanceled:
		return &classify.Failure{Code: classify.Aborted, Message: "the response was canceled at the provider",
			Rule: "canceled-response", Reason: "Someone canceled the response before it was finished."}
	default:
		return emptyResponse("no text, tool call or refusal")
	}
}

func (r *reader) limitAdvice() string {
	if field, limit := TokenLimit(r.Request); limit > 0 {
		return fmt.Sprintf("raise %s, which is %d", field, limit)
	}
	if r.API == Responses {
		return "set a higher max_output_tokens"
	}
	return "set a higher max_completion_tokens, or max_tokens where the provider wants that"
}

// TokenLimit returns the request field that limits the answer's tokens, and its value. If there are
// several it returns the lowest, and if there is none it returns 0.
func TokenLimit(request []byte) (field string, limit int) {
	for key, value := range gjson.ParseBytes(request).ForEach {
		switch key.Str {
		case "max_tokens", "max_completion_tokens", "max_output_tokens":
			if n := int(value.Int()); n > 0 && (limit == 0 || n < limit) {
				field, limit = key.Str, n
			}
		}
	}
	return field, limit
}

// Truncated reports whether the answer that [Text] reads stops before its end.
func Truncated(body []byte) bool {
	reason := gjson.GetBytes(body, "choices.0.finish_reason")
	if !reason.Exists() {
		return gjson.GetBytes(body, "status").Str == "incomplete"
	}
	return kindOfFinish(reason.Str) != finishedNormally
}

// Text returns the text of a chat answer's first choice, or of a Responses answer.
func Text(body []byte) string {
	content := gjson.GetBytes(body, "choices.0.message.content")
	if content.Type == gjson.String {
		return content.Str
	}
	parts := content.Get(`#(type=="text")#.text`)
	if !content.Exists() {
		parts = gjson.GetBytes(body, `output.#(type=="message")#.content|@flatten|#(type=="output_text")#.text`)
	}
	var text strings.Builder
	for _, part := range parts.Array() {
		text.WriteString(part.Str)
	}
	return text.String()
}
