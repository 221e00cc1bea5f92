package answer

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/llmretry/llmretry/classify"
)

// The native formats of Anthropic, Gemini and Ollama come only from saved responses and from
// users' own clients, so they are classified but their streams are not assembled.

func isNative(root gjson.Result) bool { return nativeAPI(root) != "" }

// nativeAPI names the vendor's own API that a body or an event is from, if any.
func nativeAPI(root gjson.Result) string {
	if root.IsArray() { // Gemini's stream, when not sent as events
		root = root.Get("0")
	}
	switch kind := root.Get("type").Str; {
	case kind == "message" || kind == "message_start" || kind == "content_block_start" || kind == "content_block_delta":
		return "Anthropic's Messages API"
	case root.Get("candidates").Exists() || root.Get("promptFeedback").Exists():
		return "Gemini's own API"
	case root.Get("done").IsBool():
		return "Ollama's own API"
	default:
		return ""
	}
}

// otherAPI returns a failure if a body or an event is from another API than the one that
// was called. Asking again would only pay for the same.
func (r *reader) otherAPI(root gjson.Result) *classify.Failure {
	looksLike := nativeAPI(root)
	switch {
	case root.Get("choices.0").Exists():
		looksLike = "the chat completions API"
	case root.Get("object").Str == "response" || strings.HasPrefix(root.Get("type").Str, "response."):
		looksLike = "the Responses API"
	case root.Get("data.0.embedding").Exists():
		looksLike = "the embeddings API"
	}
	if looksLike == "" || r.API == "" {
		return nil
	}
	return &classify.Failure{
		Code:    classify.InvalidRequest,
		Message: fmt.Sprintf("the answer to this %s call looks like one from %s: check the provider's base_url, or call that API from a wrapped activity", r.API, looksLike),
		Rule:    "other-api", Reason: "The provider speaks another API than the call does.",
	}
}

// addNative reads a whole body or one event.
func (c *completion) addNative(root gjson.Result) {
	for _, body := range root.Array() {
		c.answered = c.answered || messageHasAnswer(body.Get("message")) || body.Get("content_block.name").Exists()
		for _, path := range []string{"content", "delta.text", "candidates.0.content.parts", "response"} {
			c.answered = c.answered || contentHasAnswer(body.Get(path))
		}
		for _, path := range []string{"stop_reason", "delta.stop_reason", "candidates.0.finishReason", "done_reason"} {
			c.finish = cmp.Or(body.Get(path).Str, c.finish)
		}
		if body.Get("promptFeedback.blockReason").Exists() {
			c.finish = "safety"
		}
	}
}

// nativeStream tracks whether a stream has an answer, and keeps only its last event as the body.
type nativeStream struct {
	completion
	last   string
	events int
	usage  Usage
}

func (s *nativeStream) add(event gjson.Result) (Delta, bool) {
	s.addNative(event)
	s.last = event.Raw
	s.events++
	for _, path := range []string{"message.usage", "usage", "usageMetadata"} {
		sofar := usageOf(event.Get(path)) // each count is the total so far
		s.usage.InputTokens, s.usage.OutputTokens = max(s.usage.InputTokens, sofar.InputTokens), max(s.usage.OutputTokens, sofar.OutputTokens)
		s.usage.CachedTokens, s.usage.ReasoningTokens = max(s.usage.CachedTokens, sofar.CachedTokens), max(s.usage.ReasoningTokens, sofar.ReasoningTokens)
		s.usage.TotalTokens = max(s.usage.TotalTokens, sofar.TotalTokens, s.usage.InputTokens+s.usage.OutputTokens)
	}
	return Delta{}, event.Get("type").Str == "message_stop"
}

func (s *nativeStream) size() int { return s.events }

func (s *nativeStream) end(from *stream) (Answer, *classify.Failure) {
	if s.finish == "" {
		return Answer{}, unexpectedEOF()
	}
	return Answer{Body: reencode([]byte(s.last)), Usage: s.usage}, from.failureOf(s.completion)
}
