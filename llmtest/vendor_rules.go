package llmtest

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// chat is a request, as the rules read it.
type chat struct {
	messages []*message
	thinking bool
}

type message struct {
	gjson.Result
	role  string
	index int
	// merged is the index as Anthropic and Gemini count: without system messages,
	// and with a run of tool results as one.
	merged int
	calls  []gjson.Result
	// results are the tool messages straight after this one, and caller is their way back.
	results []*message
	caller  *message
	// turn runs from the user message before this one up to the next.
	turn *turn
}

type turn struct{ calledTool, over bool }

func parseChat(request []byte) chat {
	c := chat{thinking: thinking(request)}
	current, caller, merged := &turn{}, &message{}, -1
	for i, raw := range gjson.GetBytes(request, "messages").Array() {
		m := &message{Result: raw, role: raw.Get("role").Str, index: i, calls: raw.Get("tool_calls").Array()}
		if m.role == "user" {
			current.over, current = true, &turn{}
		}
		if m.role != "system" && m.role != "developer" && (m.role != "tool" || len(caller.results) == 0) {
			merged++
		}
		if m.role == "tool" {
			m.caller, caller.results = caller, append(caller.results, m)
		} else {
			caller = m
		}
		current.calledTool = current.calledTool || len(m.calls) > 0
		m.turn, m.merged = current, merged
		c.messages = append(c.messages, m)
	}
	return c
}

// thinking is on by default at the vendors that have this switch.
func thinking(request []byte) bool { return gjson.GetBytes(request, "thinking.type").Str != "disabled" }

// A rule finds the faults of one kind.
type rule func(chat) []fault

// fault is in a message, or in one of its tool calls.
type fault struct {
	message   *message
	call      gjson.Result
	callIndex int
	// subject is what else the error names, such as a field, and input is that field's value.
	subject string
	input   any
}

func messagesWhere(role string, bad func(*message) bool) rule {
	return func(c chat) (faults []fault) {
		for _, m := range c.messages {
			if m.role == role && bad(m) {
				faults = append(faults, fault{message: m})
			}
		}
		return faults
	}
}

func callsWhere(bad func(fault) bool) rule {
	return func(c chat) (faults []fault) {
		for _, m := range c.messages {
			for j, call := range m.calls {
				if f := (fault{message: m, call: call, callIndex: j}); bad(f) {
					faults = append(faults, f)
				}
			}
		}
		return faults
	}
}

// fieldsWhere looks at the fields of each message, and of each tool call under the owner "call".
func fieldsWhere(bad func(owner, name string, value gjson.Result) bool) rule {
	return func(c chat) (faults []fault) {
		visit := func(owner string, fields gjson.Result, f fault) {
			for name, value := range fields.ForEach {
				if bad(owner, name.Str, value) {
					f.subject, f.input = name.Str, value.Value()
					faults = append(faults, f)
				}
			}
		}
		for _, m := range c.messages {
			visit(m.role, m.Result, fault{message: m})
			for j, call := range m.calls {
				visit("call", call, fault{message: m, call: call, callIndex: j})
			}
		}
		return faults
	}
}

// schema has the fields that each role, or a "call", may have. One that is left out may have any.
type schema map[string][]string

func unknownField(known schema) rule {
	return fieldsWhere(func(owner, name string, _ gjson.Result) bool {
		return known[owner] != nil && name != "role" && !slices.Contains(known[owner], name)
	})
}

func nullField(names ...string) rule {
	return fieldsWhere(func(_, name string, value gjson.Result) bool {
		return value.Type == gjson.Null && slices.Contains(names, name)
	})
}

func callFieldUnlike(path, pattern string) rule {
	valid := regexp.MustCompile(pattern)
	return callsWhere(func(f fault) bool { return !valid.MatchString(f.call.Get(path).Str) })
}

func argumentsUnless(valid func(parsed gjson.Result) bool) rule {
	return callsWhere(func(f fault) bool {
		text := f.call.Get("function.arguments").Str
		return !gjson.Valid(text) || !valid(gjson.Parse(text))
	})
}

func whenThinking(r rule) rule {
	return func(c chat) []fault {
		if !c.thinking {
			return nil
		}
		return r(c)
	}
}

func empty(m *message) bool {
	content := m.Get("content")
	return content.String() == "" || content.IsArray() && len(content.Array()) == 0
}

// silent has neither content nor a call. An empty string counts as content.
func silent(m *message) bool {
	return m.Get("content").Type == gjson.Null && len(m.calls) == 0 && !m.Get("function_call").IsObject() && !m.Get("audio").IsObject()
}

func hasID(id string) func(gjson.Result) bool {
	return func(call gjson.Result) bool { return call.Get("id").Str == id }
}

func answers(id string) func(*message) bool {
	return func(result *message) bool { return result.Get("tool_call_id").Str == id }
}

// signature is a fault's thought signature, and whether Gemini checks it.
func (f fault) signature() (text string, checked bool) {
	return f.call.Get("extra_content.google.thought_signature").Str, f.callIndex == 0 && !f.message.turn.over
}

var (
	nullContent    = messagesWhere("assistant", silent)
	emptyContent   = messagesWhere("assistant", func(m *message) bool { return empty(m) && len(m.calls) == 0 })
	absentContent  = messagesWhere("assistant", func(m *message) bool { return !m.Get("content").Exists() && !m.Get("tool_calls").Exists() })
	emptyToolCalls = messagesWhere("assistant", func(m *message) bool { return m.Get("tool_calls").IsArray() && len(m.calls) == 0 })

	missingType     = callsWhere(func(f fault) bool { return !f.call.Get("type").Exists() })
	objectArguments = callsWhere(func(f fault) bool { return f.call.Get("function.arguments").IsObject() })
	brokenArguments = argumentsUnless(func(gjson.Result) bool { return true })
	notAnObject     = argumentsUnless(gjson.Result.IsObject)
	notAGoMap       = argumentsUnless(func(v gjson.Result) bool { return v.IsObject() || v.Type == gjson.Null })

	repeatedIDInMessage = callsWhere(func(f fault) bool {
		return slices.ContainsFunc(f.message.calls[:f.callIndex], hasID(f.call.Get("id").Str))
	})
	resultWithoutCalls = messagesWhere("tool", func(m *message) bool { return len(m.caller.calls) == 0 })
	resultWithoutID    = messagesWhere("tool", answers(""))
	unmatchedResult    = messagesWhere("tool", func(m *message) bool {
		return !slices.ContainsFunc(m.caller.calls, hasID(m.Get("tool_call_id").Str))
	})
	miscountedResults = messagesWhere("assistant", func(m *message) bool { return len(m.calls) != len(m.results) })

	turnWithoutReasoning = whenThinking(messagesWhere("assistant", func(m *message) bool {
		return m.turn.calledTool && m.Get("reasoning_content").Type != gjson.String
	}))
	callWithoutReasoning = whenThinking(messagesWhere("assistant", func(m *message) bool {
		return len(m.calls) > 0 && m.Get("reasoning_content").Str == ""
	}))
	missingSignature = callsWhere(func(f fault) bool {
		text, checked := f.signature()
		return checked && text == ""
	})
	foreignSignature = callsWhere(func(f fault) bool {
		text, checked := f.signature()
		return checked && !strings.HasPrefix(text, signaturePrefix) &&
			text != "skip_thought_signature_validator" && text != "context_engineering_is_the_way_to_go"
	})
)

func repeatedID(c chat) []fault {
	uses := map[string]int{}
	return callsWhere(func(f fault) bool {
		id := f.call.Get("id").Str
		uses[id]++
		return uses[id] > 1
	})(c)
}

// repeatedResult has the index of the earlier result as its subject.
func repeatedResult(c chat) []fault {
	for _, m := range c.messages {
		for n, result := range m.results {
			if first := slices.IndexFunc(m.results[:n], answers(result.Get("tool_call_id").Str)); first >= 0 {
				return []fault{{message: result, subject: strconv.Itoa(m.results[first].index)}}
			}
		}
	}
	return nil
}

// unansweredCalls has their ids as its subject.
func unansweredCalls(c chat) []fault {
	for _, m := range c.messages {
		var ids []string
		for _, call := range m.calls {
			if id := call.Get("id").Str; !slices.ContainsFunc(m.results, answers(id)) {
				ids = append(ids, id)
			}
		}
		if ids != nil {
			return []fault{{message: m, subject: strings.Join(ids, ", ")}}
		}
	}
	return nil
}

// promptAfterResult is a message that comes between a tool result and the model's reply.
func promptAfterResult(c chat) []fault {
	for i, m := range c.messages {
		if i > 0 && c.messages[i-1].role == "tool" && m.role != "tool" && m.role != "assistant" {
			return []fault{{message: m}}
		}
	}
	return nil
}

func finalAssistant(c chat) []fault {
	return messagesWhere("assistant", func(m *message) bool { return m.index == len(c.messages)-1 && !m.Get("prefix").Bool() })(c)
}

func exceptFinal(r rule) rule {
	return func(c chat) []fault {
		return slices.DeleteFunc(r(c), func(f fault) bool { return f.message.index == len(c.messages)-1 })
	}
}
