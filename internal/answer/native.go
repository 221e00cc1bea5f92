package answer

import (
	"cmp"

	"github.com/tidwall/gjson"

	"github.com/llmretry/llmretry/classify"
)

// The native formats of Anthropic, Gemini and Ollama appear only in saved responses, so they are
// classified but their streams are not assembled.

func isNative(root gjson.Result) bool {
	if root.IsArray() { // Gemini's stream, when not sent as events
		root = root.Get("0")
	}
	kind := root.Get("type").Str
	return kind == "message" || kind == "message_start" || kind == "content_block_start" || kind == "content_block_delta" ||
		root.Get("candidates").Exists() || root.Get("promptFeedback").Exists() || root.Get("done").IsBool()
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
}

func (s *nativeStream) add(event gjson.Result) (Delta, bool) {
	s.addNative(event)
	s.last = event.Raw
	s.events++
	return Delta{}, event.Get("type").Str == "message_stop"
}

func (s *nativeStream) size() int { return s.events }

func (s *nativeStream) end(from *stream) (Answer, *classify.Failure) {
	if s.finish == "" {
		return Answer{}, unexpectedEOF()
	}
	return Answer{Body: reencode([]byte(s.last))}, from.failureOf(s.completion)
}
