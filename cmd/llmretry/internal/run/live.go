package run

import (
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/llmretry/llmretry/activities"
	"github.com/llmretry/llmretry/cmd/llmretry/internal/progress"
	"github.com/llmretry/llmretry/cmd/llmretry/internal/screen"
)

// Live shows an answer while it streams.
type Live struct {
	// Text gets the answer. Notes gets the model's reasoning or refusal, and word of a void.
	Text, Notes *screen.Screen
	Reporter    *progress.Reporter

	mu    sync.Mutex
	shown strings.Builder
}

// Write is the [activities.Sink].
func (l *Live) Write(token activities.Token) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case token.Void:
		l.void()
		l.Reporter.Mute(false)
	case token.Done:
		l.Text.EndLine()
	default:
		l.Reporter.Mute(true)
		l.Notes.Text(screen.Dim, token.Reasoning)
		l.Notes.Text(screen.Yellow, token.Refusal)
		if token.Text != "" && l.shown.Len() == 0 {
			l.Notes.EndLine()
		}
		l.Text.Text(screen.Plain, token.Text)
		l.shown.WriteString(token.Text)
	}
}

// Showed reports whether text is what stands on the screen. If something else
// does, as when another worker made the last attempt, that is marked as void.
func (l *Live) Showed(text string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if text != "" && text == l.shown.String() {
		return true
	}
	l.void()
	return false
}

func (l *Live) void() {
	l.Text.EndLine()
	if l.shown.Len() > 0 {
		l.Text.Linef(screen.Red, "[void: the answer above broke off, and is discarded]")
	}
	l.shown.Reset()
}

// IsText reports whether the text is all of the answer. Embeddings, tool calls,
// refusals and further choices are only in its JSON.
func (r *Result) IsText() bool {
	response := gjson.ParseBytes(r.Raw)
	return r.Text() != "" && !response.Get("choices.1").Exists() &&
		!response.Get("choices.0.message.tool_calls.0").Exists() && !response.Get(`output.#(call_id)`).Exists()
}
