package answer

import (
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/llmretry/llmretry/classify"
)

// responseStream assembles a stream of the Responses API, whose last event contains the whole answer.
type responseStream struct {
	// detach ends the stream as soon as it gives the ID of a background response. The caller can then store
	// the ID, and read the rest from a stream that can be reopened.
	detach bool
	final  string
	// items are the finished output items, for servers that leave them out of the last event.
	items                []string
	itemBytes, openBytes int
}

func (s *responseStream) add(event gjson.Result) (delta Delta, last bool) {
	switch kind := event.Get("type").Str; kind {
	case "response.completed", "response.incomplete", "response.done":
		s.final = event.Get("response").Raw
		return delta, true
	case "response.created":
		if response := event.Get("response"); s.detach && response.Get("background").Bool() && isUnfinished(response.Get("status").Str) {
			s.final = response.Raw
			return delta, true
		}
	case "response.output_item.done":
		if item := event.Get("item"); item.IsObject() {
			s.items = append(s.items, strings.Clone(compact(item)))                // or it would pin its whole event in memory
			s.itemBytes, s.openBytes = s.itemBytes+len(s.items[len(s.items)-1]), 0 // the item repeats its deltas
		}
	default:
		text := event.Get("delta").Str
		s.openBytes += len(text)
		switch kind {
		case "response.output_text.delta":
			delta.Text = text
		case "response.refusal.delta":
			delta.Refusal = text
		case "response.reasoning_text.delta", "response.reasoning_summary_text.delta", "response.reasoning.delta":
			delta.Reasoning = text
		}
	}
	return delta, false
}

func (s *responseStream) size() int { return s.itemBytes + s.openBytes }

func (s *responseStream) end(from *stream) (Answer, *classify.Failure) {
	if !strings.HasPrefix(s.final, "{") {
		return Answer{}, unexpectedEOF()
	}
	body := s.final
	if len(s.items) > 0 && !gjson.Get(body, "output.0").Exists() {
		body, _ = sjson.SetRaw(body, "output", "["+strings.Join(s.items, ",")+"]") // fails only for a bad path
	}
	return from.accept(reencode([]byte(body)))
}
