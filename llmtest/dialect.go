package llmtest

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"

	"github.com/tidwall/gjson"
)

// dialect is the shape of a vendor's chat answers. The zero one has only the standard fields.
type dialect struct {
	// id is a pattern for tool call ids: see scramble. In it, {name} is the
	// function, and {n} counts the conversation's calls.
	id string
	// extra is in every whole message. textless, if set, replaces the empty content beside tool calls.
	extra, textless object
	// reasoning names the field that has it.
	reasoning string
	// opening, withReasoning and closing are in a stream's first, reasoning and last deltas.
	opening, withReasoning, closing object
	// streamFinish ends a stream even if it called a tool.
	streamFinish string
	// indexes puts an index on the calls of a whole message; signs puts a thought signature on the first call.
	indexes, signs                  bool
	splitsArguments, streamsNoIndex bool
}

const (
	thought = "Let me think."
	// signaturePrefix lets any Gemini provider know a signature without keeping state. It is valid base64.
	signaturePrefix = "Ellmtest"
)

func (d dialect) message(r Request, s Step) object {
	content, calls := object{"content": s.Text}, d.toolCalls(r, s)
	if s.Text == "" && len(calls) > 0 && d.textless != nil {
		content = d.textless
	}
	message := with(with(d.extra, content), object{"role": "assistant"})
	if d.reasoning != "" && thinking(r.Body) {
		message[d.reasoning] = thought
	}
	for i, call := range calls {
		if d.indexes {
			call["index"] = i
		}
	}
	if len(calls) > 0 {
		message["tool_calls"] = calls
	}
	return message
}

// deltas are a stream's, but for the closing one.
func (d dialect) deltas(r Request, s Step) []object {
	deltas := []object{with(d.opening, object{"role": "assistant"})}
	calls := d.toolCalls(r, s)
	if d.reasoning != "" && thinking(r.Body) {
		for word := range strings.SplitAfterSeq(thought, " ") {
			deltas = append(deltas, with(d.withReasoning, object{d.reasoning: word}))
		}
	}
	if s.Text == "" && len(calls) > 0 && d.textless != nil {
		delete(deltas[0], "content")
		maps.Copy(deltas[0], d.textless)
	} else {
		for word := range strings.SplitAfterSeq(s.Text, " ") {
			deltas = append(deltas, object{"content": word})
		}
	}
	for i, call := range calls {
		if !d.streamsNoIndex {
			call["index"] = i
		}
		deltas = append(deltas, object{"tool_calls": []object{call}})
		if d.splitsArguments {
			call["function"] = object{"name": s.ToolCalls[i].Name, "arguments": ""}
			for piece := range strings.SplitAfterSeq(s.ToolCalls[i].Arguments, ":") {
				deltas = append(deltas, object{"tool_calls": []object{{"index": i, "function": object{"arguments": piece}}}})
			}
		}
	}
	return deltas
}

func (d dialect) toolCalls(r Request, s Step) []object {
	calls := make([]object, len(s.ToolCalls))
	for i, call := range s.ToolCalls {
		calls[i] = object{"id": d.callID(r, i, call.Name), "type": "function", "function": object{"name": call.Name, "arguments": call.Arguments}}
		if d.signs && i == 0 {
			calls[i]["extra_content"] = object{"google": object{"thought_signature": signaturePrefix + scramble(strings.Repeat("*", 64))}}
		}
	}
	return calls
}

func (d dialect) callID(r Request, i int, name string) string {
	if d.id == "" {
		return fmt.Sprintf("call_%d_%d", r.Number, i+1)
	}
	earlier := len(gjson.GetBytes(r.Body, "messages.#.tool_calls|@flatten|#.id").Array())
	return strings.NewReplacer("{name}", name, "{n}", fmt.Sprint(earlier+i)).Replace(scramble(d.id))
}

// scramble puts a digit for #, a hex digit for % and a letter or digit for *.
// They are random so that two providers in one conversation do not repeat an id.
func scramble(pattern string) string {
	const alphabet = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	sizes := map[rune]int{'#': 10, '%': 16, '*': len(alphabet)}
	return strings.Map(func(c rune) rune {
		if size, ok := sizes[c]; ok {
			return rune(alphabet[rand.IntN(size)])
		}
		return c
	}, pattern)
}

// with returns a copy of base that has fields too.
func with(base, fields object) object {
	merged := object{}
	maps.Copy(merged, base)
	maps.Copy(merged, fields)
	return merged
}
