package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/sashabaranov/go-openai"
	"github.com/tidwall/gjson"

	"github.com/llmretry/llmretry/llmtest"
)

// checkingProvider answers each turn of a conversation with a tool call that reads a page.
// It rejects a request whose transcript is wrong in any byte, which fails the agent loop.
type checkingProvider struct {
	*llmtest.Provider
	turns, pageBytes int
	// beforeReply, if set, is called with the turn, counting from 1. It may block to delay the
	// reply.
	beforeReply func(turn int, r llmtest.Request)

	checked     atomic.Int64
	transcripts sync.Map
}

func newCheckingProvider(turns, pageBytes int, beforeReply func(turn int, r llmtest.Request)) *checkingProvider {
	p := &checkingProvider{turns: turns, pageBytes: pageBytes, beforeReply: beforeReply}
	p.Provider = llmtest.NewProviderFunc(p.reply)
	return p
}

func (p *checkingProvider) reply(r llmtest.Request) llmtest.Step {
	name := gjson.GetBytes(r.Body, "messages.0.content").Str
	known, _ := p.transcripts.LoadOrStore(name, &checkedTranscript{pageBytes: p.pageBytes})
	turn, err := known.(*checkedTranscript).extend(r.Body)
	if err != nil {
		return llmtest.Fail(http.StatusBadRequest, fmt.Sprintf("wrong transcript at turn %d: %v", turn, err))
	}
	p.checked.Add(1)
	if p.beforeReply != nil {
		p.beforeReply(turn, r)
	}
	if turn == p.turns {
		p.transcripts.Delete(name)
		return llmtest.Answer("done")
	}
	return llmtest.CallTool(toolName, page{turn, p.pageBytes}.arguments())
}

func (p page) arguments() string { return fmt.Sprintf(`{"Number":%d,"Bytes":%d}`, p.Number, p.Bytes) }

// checkedTranscript is a conversation's last request, cut after its last message.
type checkedTranscript struct {
	mu            sync.Mutex
	pageBytes     int
	turn          int
	before, after []byte
}

// extend accepts the previous request again, or that request with the next turn's two
// messages. It parses only the new messages, and compares the rest as bytes.
func (t *checkedTranscript) extend(body []byte) (turn int, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.turn == 0 {
		messages := gjson.GetBytes(body, "messages")
		if len(messages.Array()) != 1 {
			return 1, errors.New("it does not start with the question alone")
		}
		end := messages.Index + len(messages.Raw) - 1
		t.turn, t.before, t.after = 1, body[:end], body[end:]
		return t.turn, nil
	}
	added, sameStart := bytes.CutPrefix(body, t.before)
	added, sameEnd := bytes.CutSuffix(added, t.after)
	if !sameStart || !sameEnd {
		return t.turn, errors.New("its earlier messages have changed")
	}
	if len(added) == 0 {
		return t.turn, nil
	}
	if err := checkTurn(added[1:], page{t.turn, t.pageBytes}); err != nil {
		return t.turn, err
	}
	t.turn, t.before = t.turn+1, body[:len(body)-len(t.after)]
	return t.turn, nil
}

func checkTurn(added []byte, want page) error {
	var messages []openai.ChatCompletionMessage
	if err := json.Unmarshal(fmt.Appendf(nil, "[%s]", added), &messages); err != nil {
		return err
	}
	if len(messages) != 2 || len(messages[0].ToolCalls) != 1 {
		return errors.New("it does not add a tool call and its result")
	}
	call, result := messages[0].ToolCalls[0], messages[1]
	if call.Function.Arguments != want.arguments() || result.ToolCallID != call.ID || result.Content != want.text() {
		return errors.New("it adds another call, or another result")
	}
	return nil
}
