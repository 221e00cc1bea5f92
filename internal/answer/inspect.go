package answer

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/llmretry/llmretry/classify"
)

// inspect checks that a valid body holds an answer of the API's kind, and reads its usage.
func (r *reader) inspect(body []byte) (Answer, *classify.Failure) {
	root := gjson.ParseBytes(body)
	var f topFields
	f.read(root)

	var c completion
	switch {
	case r.allows(Chat) && f.choices.Exists():
		c = bestChoice(f.choices)
	case r.allows(Responses) && (f.output.IsArray() || f.object == "response" || isUnfinished(f.status)):
		c = responseCompletion(root, f)
		// Some gateways never update the status of an ordinary, whole answer.
		if isUnfinished(f.status) && (!c.answered || r.inBackground(root)) {
			return pending(root)
		}
	case r.allows(Embeddings) && f.data.IsArray():
		c.answered = allEmbedded(f.data)
	case r.API == "" && isForeign(root):
		c.addForeign(root)
	default:
		return Answer{}, r.strange(body, f)
	}
	return Answer{Body: body, Usage: usageOf(f.usage), Ended: hasEnded(f.status)}, r.failureOf(c)
}

func (r *reader) allows(api API) bool { return r.API == "" || r.API == api }

// strange classifies JSON that has no answer's shape and declares no error.
func (r *reader) strange(body []byte, f topFields) *classify.Failure {
	if f.object == "" {
		if failure := r.failureIn(body); failure.Code != classify.Unknown {
			return failure
		}
	}
	return empty("the body holds no answer")
}

// topFields are a body's fields of interest, found in one pass because any of them may be huge.
type topFields struct {
	choices, output, data, usage gjson.Result
	object, status               string
}

func (f *topFields) read(root gjson.Result) {
	root.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "choices":
			f.choices = value
		case "output":
			f.output = value
		case "data":
			f.data = value
		case "usage", "usageMetadata":
			f.usage = value
		case "object":
			f.object = value.Str
		case "status":
			f.status = value.Str
		}
		return true
	})
}

func usageOf(usage gjson.Result) Usage {
	var u Usage
	usage.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "prompt_tokens", "input_tokens", "promptTokenCount":
			u.InputTokens = cmp.Or(int(value.Int()), u.InputTokens)
		case "completion_tokens", "output_tokens", "candidatesTokenCount":
			u.OutputTokens = cmp.Or(int(value.Int()), u.OutputTokens)
		case "total_tokens", "totalTokenCount":
			u.TotalTokens = int(value.Int())
		}
		return true
	})
	u.TotalTokens = cmp.Or(u.TotalTokens, u.InputTokens+u.OutputTokens)
	return u
}

// bestChoice returns the first usable choice, or else the first that says why it ended.
func bestChoice(choices gjson.Result) (best completion) {
	for _, choice := range choices.ForEach {
		c := completion{messageAnswers(choice.Get("message")) || filled(choice.Get("text")), choice.Get("finish_reason").Str}
		if c.usable() {
			return c
		}
		if best.finish == "" {
			best = c
		}
	}
	return best
}

func messageAnswers(message gjson.Result) (answers bool) {
	message.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "content":
			answers = contentAnswers(value)
		case "tool_calls", "function_call", "refusal", "audio", "images", "image", "video", "videos":
			answers = filled(value)
		}
		return !answers
	})
	return answers
}

// contentAnswers reads a string or a list of parts.
func contentAnswers(content gjson.Result) (answers bool) {
	if !content.IsArray() {
		return filled(content)
	}
	content.ForEach(func(_, part gjson.Result) bool {
		answers = partAnswers(part)
		return !answers
	})
	return answers
}

// partAnswers reads any API's content part or output item. Reasoning is no answer; a kind that is
// not known here is one.
func partAnswers(part gjson.Result) bool {
	switch part.Get("type").Str {
	case "reasoning", "thinking", "redacted_thinking":
		return false
	}
	text := part.Get("text")
	return filled(part) && !part.Get("thought").Bool() && (!text.Exists() || filled(text))
}

func responseCompletion(root gjson.Result, f topFields) completion {
	c := completion{finish: cmp.Or(root.Get("incomplete_details.reason").Str, f.status)}
	c.answered = slices.ContainsFunc(f.output.Array(), func(item gjson.Result) bool {
		switch item.Get("type").Str {
		case "message":
			return contentAnswers(item.Get("content"))
		case "web_search_call", "file_search_call", "code_interpreter_call", "mcp_call", "mcp_list_tools":
			return kindOfFinish(c.finish) == finishedNormally // otherwise they were only steps towards an answer
		}
		return partAnswers(item)
	}) || filled(root.Get("output_text"))
	return c
}

// allEmbedded reports whether there are items and each has its vector.
func allEmbedded(data gjson.Result) (all bool) {
	data.ForEach(func(_, item gjson.Result) bool {
		all = filled(item.Get("embedding"))
		return all
	})
	return all
}

// filled reports whether a value in compact JSON holds anything.
func filled(value gjson.Result) bool {
	return strings.TrimSpace(value.Str) != "" || value.Type == gjson.JSON && len(value.Raw) > len("[]")
}
