package main

import (
	"github.com/llmretry/llmretry/activities"
	"github.com/llmretry/llmretry/cmd/llmretry/internal/screen"
)

// showToken is the [activities.Sink] that shows an answer while it streams.
func (p *progress) showToken(token activities.Token) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case token.Void:
		p.discardStreamed()
	case token.Done:
		p.answerOut.EndLine()
	default:
		if !p.streaming {
			p.out.EndLine()
		}
		p.streaming = true
		p.out.Text(screen.Dim, token.Reasoning)
		p.out.Text(screen.Yellow, token.Refusal)
		if token.Text != "" && p.streamed.Len() == 0 {
			p.out.EndLine()
		}
		p.answerOut.Text(screen.Plain, token.Text)
		p.streamed.WriteString(token.Text)
	}
}

// confirmStreamed reports whether text is what was streamed. It marks anything else
// as discarded, which happens when another worker made the last attempt.
func (p *progress) confirmStreamed(text string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if text != "" && text == p.streamed.String() {
		return true
	}
	p.discardStreamed()
	return false
}

func (p *progress) discardStreamed() {
	p.answerOut.EndLine()
	if p.streamed.Len() > 0 {
		p.answerOut.Linef(screen.Red, "[void: the answer above broke off, and is discarded]")
	}
	p.streamed.Reset()
	p.streaming = false
}
