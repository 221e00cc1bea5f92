package dialect

import (
	"cmp"
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

var (
	// The fields that every provider takes in a message, a tool call and its function.
	standardInMessage  = []string{"role", "content", "tool_calls", "function_call", "tool_call_id", "name"}
	standardInCall     = []string{"id", "type", "function", "custom"}
	standardInFunction = []string{"name", "arguments"}
	// answerOnly are the fields that describe an answer, and mean nothing in a request.
	answerOnly = []string{"annotations", "channel", "index", "padding", "refusal"}

	badInFunctionName = regexp.MustCompile(`[^\w-]`)
)

const (
	noAnswer        = "(no answer)"
	maxFunctionName = 64
	maxQuoted       = 2 << 10
)

// message is a message on its way to one target.
type message struct {
	object
	calls []*toolCall
	// number counts the transcript's messages from 0.
	number int
	// spoken is what an assistant said in a refusal or in audio.
	spoken string
}

type toolCall struct {
	object
	function object
	// givenID and givenName are those in the transcript, which the call's result has too.
	givenID, givenName string
	// badArguments are those that were replaced by an empty object.
	badArguments string
	answered     bool
}

func parseMessage(raw string, number int) *message {
	m := &message{object: parse(raw), number: number}
	m.spoken = cmp.Or(m.get("refusal").Str, m.get("audio").Get("transcript").Str)
	for _, call := range m.get("tool_calls").Array() {
		m.calls = append(m.calls, &toolCall{
			object: parse(call.Raw), function: parse(call.Get("function").Raw),
			givenID: call.Get("id").String(), givenName: call.Get("function.name").Str,
		})
	}
	return m
}

func (m *message) isAssistant() bool { return m.get("role").Str == "assistant" }

// removeExtras removes the fields outside the standard, at every level, that unwanted picks.
func (m *message) removeExtras(unwanted func(field) bool) {
	outside := func(standard []string) func(field) bool {
		return func(f field) bool { return !slices.Contains(standard, f.name) && unwanted(f) }
	}
	m.remove(outside(standardInMessage))
	for _, call := range m.calls {
		call.remove(outside(standardInCall))
		call.function.remove(outside(standardInFunction))
	}
}

// forAuthor keeps reasoning, signatures and whatever else the author may need back.
func (m *message) forAuthor() {
	m.removeExtras(func(f field) bool { return slices.Contains(answerOnly, f.name) || isEmpty(f.value) })
	if id := m.get("audio").Get("id"); id.Exists() {
		m.setRaw("audio", `{"id":`+id.Raw+`}`)
	}
	m.repair()
}

// forOthers keeps only what every provider accepts.
func (m *message) forOthers() {
	m.removeExtras(func(field) bool { return true })
	if text := textOf(m.get("content")); isBlank(text) {
		m.setRaw("content", "null") // Anthropic refuses blank text
	} else {
		m.setText("content", text)
	}
	m.usePortableNames()
	m.usePortableIDs()
	m.repair()
}

// repair mends what not even the author would take back.
func (m *message) repair() {
	m.remove(func(f field) bool { return f.name != "content" && isEmpty(f.value) })
	for i, call := range m.calls {
		if call.get("id").Str == "" {
			call.setText("id", portableID(m.number, i))
		}
		if call.function != nil {
			call.setText("type", "function")
			call.repairArguments()
		}
	}
	m.fillContent()
}

func (c *toolCall) repairArguments() {
	arguments := c.function.get("arguments").String()
	if !gjson.Valid(arguments) || !gjson.Parse(arguments).IsObject() {
		c.badArguments, arguments = strings.TrimSpace(arguments), "{}"
	}
	c.function.setText("arguments", arguments)
}

// fillContent gives some text to an assistant message that has nothing else.
func (m *message) fillContent() {
	hasMore := len(m.calls) > 0 || m.get("function_call").Exists() || m.get("audio").Exists()
	if content := m.get("content"); m.isAssistant() && !hasMore && (isEmpty(content) || !content.IsArray() && isBlank(content.String())) {
		m.setText("content", cmp.Or(m.spoken, noAnswer))
	}
}

func (m *message) usePortableIDs() {
	for i, call := range m.calls {
		call.setText("id", portableID(m.number, i))
	}
}

func (m *message) usePortableNames() {
	for _, call := range m.calls {
		if call.function != nil {
			call.function.setText("name", portableName(call.givenName))
		}
	}
}

// answer makes a tool's result agree with its call, as the view has that.
func (m *message) answer(call *toolCall) {
	call.answered = true
	if id := call.get("id").String(); id != call.givenID {
		m.setText("tool_call_id", id)
	}
	if name := call.function.get("name").Str; name != call.givenName && m.get("name").Exists() {
		m.setText("name", name)
	}
	if call.badArguments == "" {
		return
	}
	given := strings.ToValidUTF8(call.badArguments[:min(len(call.badArguments), maxQuoted)], "")
	if len(given) < len(call.badArguments) {
		given += "…"
	}
	note := "The call's arguments were not a JSON object, and are shown as {}. They were: " + given
	if content := m.get("content"); content.IsArray() && !isEmpty(content) {
		m.setRaw("content", strings.TrimSuffix(content.Raw, "]")+`,{"type":"text","text":`+quote(note)+`}]`)
	} else {
		m.setText("content", strings.TrimSpace(textOf(content)+"\n\n"+note))
	}
}

func (m *message) String() string {
	if len(m.calls) > 0 {
		calls := make([]string, len(m.calls))
		for i, call := range m.calls {
			if call.function != nil {
				call.setRaw("function", call.function.String())
			}
			calls[i] = call.String()
		}
		m.setRaw("tool_calls", "["+strings.Join(calls, ",")+"]")
	}
	return m.object.String()
}

// portableID is nine letters and digits, as Mistral requires and everyone else allows.
// It comes from the call's place, because some servers repeat their ids or give none.
func portableID(message, call int) string {
	sum := sha256.Sum256(fmt.Append(nil, message, call))
	return base32.StdEncoding.EncodeToString(sum[:])[:9]
}

// portableName differs only for a name that OpenAI and Mistral refuse, such as the
// "multi_tool_use.parallel" that some models make up.
func portableName(name string) string {
	name = badInFunctionName.ReplaceAllString(cmp.Or(name, "unnamed"), "_")
	return name[:min(len(name), maxFunctionName)]
}

// textOf leaves out the parts that are not text, such as Mistral's thinking.
func textOf(content gjson.Result) string {
	if !content.IsArray() {
		return content.String()
	}
	var text strings.Builder
	for _, part := range content.Array() {
		if kind := part.Get("type").Str; kind == "text" || kind == "refusal" {
			text.WriteString(part.Get(kind).Str)
		}
	}
	return text.String()
}

// isEmpty is false for an empty string: DeepSeek wants even empty reasoning back.
func isEmpty(value gjson.Result) bool {
	return value.Type == gjson.Null || value.Raw == "[]" || value.Raw == "{}"
}
