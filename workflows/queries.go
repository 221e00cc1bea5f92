package workflows

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/llmretry/llmretry/internal/transcript"
	"github.com/llmretry/llmretry/internal/wire"
)

func (r *run) page(request wire.PageRequest) ([]byte, error) {
	if c, ok := r.open[request.Call]; ok {
		return c.request.Page(request.Offset), nil
	}
	if carried, ok := r.carried[request.Name]; ok {
		return carried.Page(request.Offset), nil
	}
	return nil, errors.New("this run has no such open call or carried conversation")
}

// maxListed is about as many calls as fit one payload.
const maxListed = 2500

// progress gives whole logs while they fit one payload, and then last attempts.
func (r *run) progress() ([]wire.Progress, error) {
	room := 1000
	calls := []wire.Progress{}
	for _, c := range r.openCalls()[:min(len(r.open), maxListed)] {
		progress := c.progress
		if l := c.joined; l != nil && l.limit != nil {
			progress.Target, progress.Hold = l.limit.Target, l.limit
		}
		if room -= len(c.log); room >= 0 {
			progress.Attempts = c.log
		}
		calls = append(calls, progress)
	}
	return calls, nil
}

func (r *run) messages(request wire.MessagesRequest) (wire.MessagesPage, error) {
	if request.Conversation < 0 || request.Conversation >= len(r.conversations) {
		return wire.MessagesPage{}, fmt.Errorf("this run has %d conversations", len(r.conversations))
	}
	c := r.conversations[request.Conversation]
	if c.copying() {
		return wire.MessagesPage{}, errors.New(wire.StillCopying)
	}
	if c.movedToChild != "" {
		return wire.MessagesPage{ContinuedIn: c.movedToChild}, nil
	}
	all := c.lines()
	rest := all[min(max(request.From, 0), len(all)):]
	page, size := wire.MessagesPage{Messages: []json.RawMessage{}, Total: len(all)}, 0
	if len(rest) > 0 && len(rest[0]) > transcript.PageSize {
		page.Part, page.Size = transcript.Snapshot{Data: rest[0]}.Page(request.Offset), len(rest[0])
		return page, nil
	}
	for _, message := range rest {
		if size += len(message); size > transcript.PageSize {
			break
		}
		page.Messages = append(page.Messages, message)
	}
	return page, nil
}
