package workflows

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/sashabaranov/go-openai"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/internal/output"
	"github.com/llmretry/llmretry/internal/transcript"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

// Conversation is a chat request that grows. Each message is stored in history
// when it is new, and not again with every reply, so history grows with the
// text rather than with its square. It may be up to 32 MiB long.
//
// A workflow may have several. Each belongs to the run that made it; see
// [Conversation.Carry] for continue-as-new.
type Conversation struct {
	run     *run
	name    string
	options options
	model   string
	route   route

	head json.RawMessage
	log  transcript.Log
	// count is the number of messages in the log.
	count int
	// sent is how much of the log no activity's input needs to carry.
	sent int
	// copy is set if the transcript is, or was, fetched from an earlier run.
	copy *transcriptCopy
	// running is set during [Conversation.Run], and added has the messages of that run.
	running bool
	added   []json.RawMessage
	// runs has that run and those that wait, in the order in which they were called.
	runs []*agent
	// movedToChild is the workflow in which an agent went on with the conversation.
	movedToChild string
}

// NewConversation starts a conversation from a request, which supplies the
// model, the tools, the other settings and the first messages, if any.
func NewConversation[R ChatRequest](ctx workflow.Context, request R, opts ...Option) (*Conversation, error) {
	return newConversation(ctx, request, newOptions(opts))
}

func newConversation(ctx workflow.Context, request any, o options) (*Conversation, error) {
	c, err := emptyConversation(ctx, o)
	if err != nil {
		return nil, err
	}
	if err := withoutDeadlockDetection(ctx, func() error { return c.begin(request) }); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Conversation) begin(request any) error {
	if c.options.wrappedModel != "" {
		return errModelInOptions()
	}
	body, _, err := wire.EncodeRequest(request, c.options.fields)
	if err != nil {
		return invalid("%v", err)
	}
	listed := gjson.GetBytes(body, "messages")
	if !listed.IsArray() && listed.Type != gjson.Null {
		return invalid("the request's messages must be a list")
	}
	head, err := sjson.SetRawBytes(body, "messages", []byte("[]"))
	if err != nil {
		return invalid("the request is not valid JSON: %v", err)
	}
	if head, err = declare(head, c.options.tools); err != nil {
		return err
	}
	lines := []json.RawMessage{head}
	for _, message := range listed.Array() {
		lines = append(lines, json.RawMessage(message.Raw))
	}
	return c.reset(lines)
}

func emptyConversation(ctx workflow.Context, o options) (*Conversation, error) {
	r, err := runOf(ctx)
	if err != nil {
		return nil, err
	}
	c := &Conversation{run: r, name: fmt.Sprintf("conversation-%d", len(r.conversations)), options: o}
	r.conversations = append(r.conversations, c)
	return c, nil
}

// reset starts a new log, which leaves the snapshots of the old one intact.
func (c *Conversation) reset(lines []json.RawMessage) error {
	var log transcript.Log
	if err := appendLines(&log, lines...); err != nil {
		return err
	}
	c.log, c.count = log, len(lines)-1
	c.head, c.model = slices.Clone(lines[0]), gjson.GetBytes(lines[0], "model").String()
	return nil
}

// add appends messages that author wrote. The zero target is the caller.
func (c *Conversation) add(author policy.Target, messages ...json.RawMessage) error {
	if err := appendLines(&c.log, messages...); err != nil {
		return err
	}
	if c.running {
		c.added = append(c.added, messages...)
	}
	for _, message := range messages {
		c.route.Authors = c.route.Authors.With(c.count, message, author)
		c.count++
	}
	return nil
}

// Append adds messages to the end, all or none.
func (c *Conversation) Append(messages ...openai.ChatCompletionMessage) error {
	return appendTo(c, messages)
}

// AppendJSON is [Conversation.Append] for messages as the API spells them.
func (c *Conversation) AppendJSON(messages ...json.RawMessage) error { return appendTo(c, messages) }

func appendTo[M any](c *Conversation, messages []M) error {
	lines, err := encodeMessages(messages)
	if err != nil {
		return err
	}
	if c.copying() {
		c.copy.from.Appended = append(c.copy.from.Appended, lines...)
		return nil
	}
	if err := c.awaitCopy(nil); err != nil {
		return err
	}
	return c.add(policy.Target{}, lines...)
}

func encodeMessages[M any](messages []M) ([]json.RawMessage, error) {
	lines := make([]json.RawMessage, len(messages))
	for i, message := range messages {
		line, err := transcript.Line(message)
		if err == nil && line[0] != '{' {
			err = errors.New("it is not an object")
		}
		if err == nil && gjson.GetBytes(line, "role").Str == openai.ChatMessageRoleTool && !gjson.GetBytes(line, "content").Exists() {
			line, err = sjson.SetBytes(line, "content", "") // go-openai omits it, and providers require it
		}
		if err != nil {
			return nil, invalid("message %d is not a valid message: %v", i+1, err)
		}
		lines[i] = line
	}
	return lines, nil
}

// Messages returns a copy of the messages so far.
func (c *Conversation) Messages() []json.RawMessage {
	_ = c.awaitCopy(nil) // after a failure there are none
	messages := c.lines()
	for i, message := range messages {
		messages[i] = slices.Clone(message)
	}
	return messages
}

// lines returns the messages without copying them.
func (c *Conversation) lines() []json.RawMessage {
	lines := transcript.Lines(c.log.Snapshot().Data)
	return lines[min(1, len(lines)):]
}

// Replace edits or trims the past, by putting messages in place of all that the
// conversation has. It adds nothing to history: replay makes the same edit.
func (c *Conversation) Replace(messages []json.RawMessage) error {
	if err := c.awaitCopy(nil); err != nil {
		return err
	}
	lines, err := encodeMessages(messages)
	earlier := c.lines()
	if err == nil {
		err = c.reset(append([]json.RawMessage{c.head}, lines...))
	}
	if err == nil {
		c.sent, c.route.Authors = len(c.log.Snapshot().Data), c.route.Authors.After(earlier, lines)
	}
	return err
}

// Reply asks for the next message, through every stage, and appends it as the
// provider wrote it. Its reasoning and signatures go back only to that target.
//
// After failover, later replies start on the target that answered, and after five
// minutes one request asks whether the first is back. If an operator resumes a
// held reply on another target, later replies go there for good.
func (c *Conversation) Reply(ctx workflow.Context) (*ChatResult, error) {
	return decoded[openai.ChatCompletionResponse](c.reply(ctx))
}

func (c *Conversation) reply(ctx workflow.Context) (reply, error) {
	if err := c.awaitCopy(ctx); err != nil {
		return reply{}, err
	}
	for overflowed := []policy.Attempt(nil); ; {
		request := c.log.Snapshot()
		spec := callSpec{
			options: c.options, api: answer.Chat, model: c.model, route: &c.route,
			request: request, conversation: c.name, newBytes: len(request.Data) - c.sent,
			asksForJSON: output.AsksForJSON(answer.Chat, c.head), asksForMedia: asksForMedia(c.head),
		}
		c.sent = len(request.Data)
		got, err := makeCall(ctx, spec)
		if got.beforeShrinking = overflowed; err == nil {
			return got, c.accept(ctx, got)
		}
		overflow, ours := AsError(err)
		if c.options.shrink == nil || !ours || overflow.Code != classify.ContextWindowExceeded {
			return got, err
		}
		if err := c.shrink(ctx, err); err != nil {
			return got, err
		}
		overflowed = append(overflowed, overflow.Attempts...)
	}
}

// spareRepeating keeps a long turn out of the next activity's input, since history has it already as
// an answer and tools' results.
func (c *Conversation) spareRepeating() {
	if size := len(c.log.Snapshot().Data); size-c.sent > maxRepeated && c.options.taskQueue == "" {
		c.sent = size
	}
}

func (c *Conversation) accept(ctx workflow.Context, got reply) error {
	c.route.follow(ctx, got.call)
	lines, err := encodeMessages([]json.RawMessage{messageOf(got.body)})
	if err != nil {
		return err
	}
	return c.add(got.call.progress.Target, lines...)
}

// messageOf returns the message of an answer's first choice.
func messageOf(body json.RawMessage) json.RawMessage {
	message := gjson.GetBytes(body, "choices.0.message")
	if !message.IsObject() {
		return json.RawMessage(`{"role":"assistant","content":""}`)
	}
	raw := message.Raw
	if calls := message.Get("tool_calls"); calls.Exists() && len(calls.Array()) == 0 {
		raw, _ = sjson.Delete(raw, "tool_calls") // some servers send an empty list, and others refuse one
	}
	if message.Get("role").Str != openai.ChatMessageRoleAssistant {
		raw, _ = sjson.Set(raw, "role", openai.ChatMessageRoleAssistant)
	}
	return json.RawMessage(raw)
}
