package main

import (
	"sync"

	"github.com/llmretry/llmretry/activities"
)

// liveText has the reply that is being written in each chat. With several workers, it
// would be a shared store.
type liveText struct {
	mu     sync.Mutex
	byChat map[string]reply
}

// reply is the text so far of the answer to a message.
type reply struct {
	Message string `json:"message"`
	Text    string `json:"text"`
}

// add is the plugin's sink. The ID of a message is that of its Update.
func (l *liveText) add(token activities.Token) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byChat == nil {
		l.byChat = map[string]reply{}
	}
	text := l.byChat[token.WorkflowID].Text
	switch {
	case token.Void:
		l.byChat[token.WorkflowID] = reply{Message: token.UpdateID}
	case token.Text != "":
		l.byChat[token.WorkflowID] = reply{token.UpdateID, text[:min(token.Offset, len(text))] + token.Text}
	}
}

func (l *liveText) of(chat string) reply {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.byChat[chat]
}
