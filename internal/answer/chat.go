package answer

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/llmretry/llmretry/classify"
)

// chatStream assembles chat completion chunks into a chat completion.
type chatStream struct {
	root    *node
	choices map[int64]*choice
	usage   endMarker
}

// endMarker tracks a field that some providers send only at the end of a stream, and others in every
// chunk.
type endMarker struct{ seen, atEnd bool }

// observe records a chunk. In a chunk that also adds to the answer, the field marks the end only if this
// is its first appearance.
func (m *endMarker) observe(present, answerGrew bool) {
	if present || answerGrew {
		m.atEnd = present && (!answerGrew || !m.seen)
	}
	m.seen = m.seen || present
}

func newChatStream() *chatStream {
	return &chatStream{root: &node{tree: &treeSize{}}, choices: map[int64]*choice{}}
}

func (s *chatStream) size() int {
	if s.root.tree.full() {
		return MaxSize + 1
	}
	return s.root.tree.bytes
}

func (s *chatStream) add(chunk gjson.Result) (delta Delta, last bool) {
	var hasUsage, grew bool
	for key, value := range chunk.ForEach {
		switch key.Str {
		case "obfuscation": // random padding that only streams have
		case "choices":
			delta, grew = s.addChoices(value)
		default:
			hasUsage = hasUsage || key.Str == "usage" && usageOf(value) != Usage{}
			s.root.field(key.Str).update(value, 0)
		}
	}
	// A running count comes with every choice, even an empty one, so only a count on its own ends it.
	s.usage.observe(hasUsage, grew || hasUsage && s.usage.seen && chunk.Get("choices.0").Exists())
	return delta, false
}

func (s *chatStream) addChoices(pieces gjson.Result) (delta Delta, grew bool) {
	list := s.root.field("choices")
	list.setKind(arrayNode)
	for _, piece := range pieces.ForEach {
		if !piece.IsObject() || s.root.tree.full() {
			continue
		}
		index := piece.Get("index").Int()
		if s.choices[index] == nil {
			s.choices[index] = newChoice(list.push(), index)
		}
		c := s.choices[index]
		before := c.pieces
		if added := c.add(piece); index == 0 {
			delta = Delta{delta.Text + added.Text, delta.Reasoning + added.Reasoning, delta.Refusal + added.Refusal}
		}
		grew = grew || c.pieces > before
	}
	return delta, grew
}

// end requires a sign that each choice is complete: a finish reason, the expiry time that ends audio, or
// usage followed by [DONE]. [DONE] alone is not enough, because gateways append it to broken streams.
func (s *chatStream) end(from *stream) (Answer, *classify.Failure) {
	finished, started := true, false
	for _, c := range s.choices {
		if c.str("finish_reason") == "" && (c.audioExpiry.atEnd || s.usage.atEnd && from.done) {
			c.field("finish_reason").overwrite(stringNode, s.impliedFinish(c, from.Request))
		}
		finished = finished && c.str("finish_reason") != ""
		started = started || c.pieces > 0
	}
	if !finished && (started || !from.done) {
		return Answer{}, unexpectedEOF()
	}
	body := s.body()
	if s.root.tree.full() {
		return Answer{}, tooLarge()
	}
	return from.accept(body)
}

// impliedFinish returns the finish reason that a complete stream omitted.
func (s *chatStream) impliedFinish(c *choice, request []byte) string {
	used := usageOf(gjson.ParseBytes(cmp.Or(s.root.fields["usage"], &node{}).appendTo(nil))).OutputTokens
	switch _, limit := TokenLimit(request); {
	case limit > 0 && used >= limit*len(s.choices):
		return "length"
	case c.message.fields["tool_calls"] != nil:
		return "tool_calls"
	default:
		return "stop"
	}
}

// body returns what has come so far, as an unstreamed answer.
func (s *chatStream) body() []byte {
	list := s.root.field("choices")
	list.items = list.items[:0]
	for _, index := range slices.Sorted(maps.Keys(s.choices)) {
		s.choices[index].complete()
		list.items = append(list.items, s.choices[index].node)
	}
	s.root.field("object").overwrite(stringNode, "chat.completion")
	s.hoistUsage()
	return reencode(s.root.appendTo(nil))
}

// hoistUsage copies the usage to the top level from where Groq and Moonshot put it in a stream.
func (s *chatStream) hoistUsage() {
	parents := []*node{s.root.fields["x_groq"]}
	if first := s.choices[0]; first != nil {
		parents = append(parents, first.node)
	}
	for _, parent := range parents {
		if parent != nil && !parent.fields["usage"].isEmpty() && s.root.fields["usage"].isEmpty() {
			*s.root.field("usage") = *parent.fields["usage"]
		}
	}
}
