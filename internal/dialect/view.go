// Package dialect writes a chat transcript as one target accepts it.
//
// Providers refuse each other's reasoning, signatures and tool call ids, and some
// refuse parts of their own answers. So a transcript keeps what was said, and each
// request is a [View] of it. A view depends only on the messages and the [Recipient],
// and a message's form never depends on later ones, so prompt caches keep hitting.
package dialect

import (
	"bytes"
	"reflect"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/llmretry/llmretry/policy"
)

// Recipient is the target of a view, with all that decides what it is sent.
type Recipient struct {
	// Target gets the view, and Own is the target for which the caller wrote.
	Target, Own policy.Target
	Authors     Authors
	// Mends are applied in order, so a later one overrules an earlier one.
	Mends []Mend
}

// TakesAllAsWritten reports whether a view would change nothing, whatever the messages.
func (r Recipient) TakesAllAsWritten() bool {
	return r.Target == r.Own && len(r.Authors) == 0 && !slices.Contains(r.Mends, CallersToo)
}

// View is messages as one target gets them. It stores only the lines that it
// changes. The zero value is ready for [View.Update].
type View struct {
	to       Recipient
	messages []byte
	count    int
	lastRole string
	edits    []edit
	size     int
	// calls are the latest tool calls, which the next results answer.
	calls []*toolCall
}

// edit replaces the bytes from start to end.
type edit struct {
	start, end int
	text       []byte
}

// Update makes v the view of messages, which are lines of JSON. If they go on from
// those that it had, and the recipient is the same, it reads only the new ones.
func (v *View) Update(to Recipient, messages []byte) {
	if !bytes.HasPrefix(messages, v.messages) || !reflect.DeepEqual(to, v.to) {
		*v = View{to: to}
	}
	start := len(v.messages)
	for line := range bytes.Lines(messages[start:]) {
		written := string(bytes.TrimSuffix(line, []byte{'\n'}))
		role := gjson.Get(written, "role").Str
		if sent := v.bridge(role) + v.rewrite(written, role); sent != written {
			v.edits = append(v.edits, edit{start, start + len(written), []byte(sent)})
			v.size += len(sent)
		}
		start += len(line)
		v.count, v.lastRole = v.count+1, role
	}
	v.messages = messages
}

// Pieces returns the view's lines, in pieces that share the bytes of the messages.
func (v *View) Pieces() [][]byte {
	pieces, done := make([][]byte, 0, 2*len(v.edits)+1), 0
	for _, e := range v.edits {
		pieces, done = append(pieces, v.messages[done:e.start], e.text), e.end
	}
	return append(pieces, v.messages[done:])
}

// Size is about how many bytes the view holds beside the messages.
func (v *View) Size() int { return v.size + 64*len(v.edits) }

// bridge returns the line, if any, that must come before the next message.
func (v *View) bridge(role string) string {
	if v.lastRole == "tool" && role != "tool" && role != "assistant" && slices.Contains(v.to.Mends, ReplyToTool) && !v.to.TakesAllAsWritten() {
		return `{"role":"assistant","content":"` + noAnswer + `"}` + "\n"
	}
	return ""
}

// rewrite returns the next message as the target gets it.
func (v *View) rewrite(written, role string) string {
	atHome := v.to.Target == v.to.Own
	if role != "assistant" && role != "tool" && atHome {
		return written
	}
	m := parseMessage(written, v.count)
	if m.object == nil {
		return written // the provider will say what is wrong with it
	}
	before, mends := m.String(), v.to.Mends
	author := v.to.Authors.Of(v.count)
	byCaller := author == policy.Target{} || role != "assistant"
	switch {
	case byCaller && atHome && (role != "assistant" || !slices.Contains(mends, CallersToo)):
		mends = nil
	case role != "assistant":
	case author == v.to.Target || byCaller && atHome:
		m.forAuthor()
	default:
		m.forOthers()
	}
	for _, mend := range mends {
		mend.apply(m)
	}
	v.matchCalls(m)
	if after := m.String(); after != before {
		return after
	}
	return written
}

// matchCalls pairs results with calls in order, since their ids may all be the same.
func (v *View) matchCalls(m *message) {
	if len(m.calls) > 0 {
		v.calls = m.calls
	}
	if m.get("role").Str != "tool" {
		return
	}
	id := m.get("tool_call_id").String()
	if i := slices.IndexFunc(v.calls, func(c *toolCall) bool { return c.givenID == id && !c.answered }); i >= 0 {
		m.answer(v.calls[i])
	}
}
