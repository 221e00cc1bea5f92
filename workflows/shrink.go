package workflows

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/sashabaranov/go-openai"
	"github.com/tidwall/gjson"
	"go.temporal.io/sdk/workflow"
)

// Shrinker returns messages to use in place of ones that overflowed the context
// window. It is workflow code, and may itself call [Chat] for a summary. If it
// returns nothing smaller, the reply fails with the overflow.
type Shrinker func(ctx workflow.Context, messages []json.RawMessage) ([]json.RawMessage, error)

// chatWithShrinking makes one call as a conversation that nobody else sees.
func chatWithShrinking(ctx workflow.Context, request any, o options) (reply, error) {
	r, err := runOf(ctx)
	if err != nil {
		return reply{}, err
	}
	c := &Conversation{run: r, name: fmt.Sprintf("chat-%d", r.lastCall+1), options: o}
	defer r.host.Cache.Remove(r.cacheKey(c.name))
	if err := withoutDeadlockDetection(ctx, func() error { return c.begin(request) }); err != nil {
		return reply{}, err
	}
	return c.reply(ctx)
}

func (c *Conversation) shrink(ctx workflow.Context, overflow error) error {
	before := c.Messages()
	count, size := len(before), totalSize(before)
	after, err := c.options.shrink(ctx, before)
	switch {
	case err != nil:
		return err
	case len(after) == 0 || totalSize(after) >= size:
		return overflow
	}
	// Another coroutine may have appended while the hook waited.
	now := c.lines()
	return withoutDeadlockDetection(ctx, func() error { return c.Replace(slices.Concat(after, now[min(count, len(now)):])) })
}

func totalSize(messages []json.RawMessage) (size int) {
	for _, message := range messages {
		size += len(message)
	}
	return size
}

// DropOldest is a [Shrinker] that drops the oldest turns until about half of
// the text is left. A tool call and its results stay or go together. It keeps
// system and developer messages, the user's latest message and the last turn.
func DropOldest(_ workflow.Context, messages []json.RawMessage) ([]json.RawMessage, error) {
	roles := make([]string, len(messages))
	lastUser, lastTurn := -1, 0
	for i, message := range messages {
		roles[i] = gjson.GetBytes(message, "role").Str
		if roles[i] == openai.ChatMessageRoleUser && hasAttachments(message) {
			roles[i] = openai.ChatMessageRoleTool
		}
		if roles[i] == openai.ChatMessageRoleUser {
			lastUser = i
		}
		if !isResult(roles[i]) {
			lastTurn = i
		}
	}

	var kept []json.RawMessage
	excess := totalSize(messages) / 2
	for i, role := range roles {
		// Many chat templates insist that the user speaks first.
		canStart := role == openai.ChatMessageRoleUser || i > lastUser && !isResult(role)
		switch {
		case role == openai.ChatMessageRoleSystem || role == openai.ChatMessageRoleDeveloper:
			kept = append(kept, messages[i])
		case i == lastTurn || excess <= 0 && canStart:
			return append(kept, messages[i:]...), nil
		case i == lastUser:
			kept = append(kept, messages[i])
		default:
			excess -= len(messages[i])
		}
	}
	return kept, nil
}

func isResult(role string) bool {
	return role == openai.ChatMessageRoleTool || role == openai.ChatMessageRoleFunction
}
