package answer

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/llmretry/llmretry/classify"
)

// inspect checks that valid JSON contains an answer for the expected API, and reads its usage.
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
		// Some gateways leave the status unfinished on a complete answer.
		if isUnfinished(f.status) && (!c.answered || r.inBackground(root)) {
			return pending(root)
		}
	case r.allows(Embeddings) && f.data.IsArray():
		c.answered = allEmbedded(f.data)
	case r.API == "" && isNative(root):
		c.addNative(root)
	default:
		return Answer{}, cmp.Or(r.otherAPI(root), r.unexpectedJSON(body, f))
	}
	return Answer{Body: body, Usage: usageOf(f.usage), Ended: hasEnded(f.status)}, r.failureOf(c)
}

func (r *reader) allows(api API) bool { return r.API == "" || r.API == api }

// unexpectedJSON classifies JSON that is not shaped like an answer and declares no error.
func (r *reader) unexpectedJSON(body []byte, f topFields) *classify.Failure {
	if f.object == "" {
		if failure := r.asFailure(body); failure.Code != classify.Unknown {
			return failure
		}
	}
	return emptyResponse("the body contains no answer")
}

// topFields are the top-level fields that inspect needs. They are found in one pass, because any may be
// huge.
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
		case "prompt_tokens_details", "input_tokens_details":
			u.CachedTokens = cmp.Or(int(value.Get("cached_tokens").Int()), u.CachedTokens)
		case "prompt_cache_hit_tokens", "cache_read_input_tokens", "cachedContentTokenCount", "cached_tokens":
			u.CachedTokens = cmp.Or(int(value.Int()), u.CachedTokens)
		case "completion_tokens_details", "output_tokens_details":
			u.ReasoningTokens = cmp.Or(int(value.Get("reasoning_tokens").Int()), u.ReasoningTokens)
		case "reasoning_tokens", "thoughtsTokenCount":
			u.ReasoningTokens = cmp.Or(int(value.Int()), u.ReasoningTokens)
		}
		return true
	})
	u.TotalTokens = cmp.Or(u.TotalTokens, u.InputTokens+u.OutputTokens)
	return u
}

// bestChoice returns the first usable choice, or else the first that says why it ended.
func bestChoice(choices gjson.Result) (best completion) {
	for _, choice := range choices.ForEach {
		c := completion{messageHasAnswer(choice.Get("message")) || nonEmpty(choice.Get("text")), choice.Get("finish_reason").Str}
		if c.usable() {
			return c
		}
		if best.finish == "" {
			best = c
		}
	}
	return best
}

func messageHasAnswer(message gjson.Result) (found bool) {
	message.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "content":
			found = contentHasAnswer(value)
		case "tool_calls", "function_call", "refusal", "audio", "images", "image", "video", "videos":
			found = nonEmpty(value)
		}
		return !found
	})
	return found
}

// contentHasAnswer reads a string or a list of parts.
func contentHasAnswer(content gjson.Result) (found bool) {
	if !content.IsArray() {
		return nonEmpty(content)
	}
	content.ForEach(func(_, part gjson.Result) bool {
		found = partHasAnswer(part)
		return !found
	})
	return found
}

// partHasAnswer reads a content part or output item of any API. Reasoning does not count as an answer, but
// an unknown type does.
func partHasAnswer(part gjson.Result) bool {
	switch part.Get("type").Str {
	case "reasoning", "thinking", "redacted_thinking":
		return false
	}
	text := part.Get("text")
	return nonEmpty(part) && !part.Get("thought").Bool() && (!text.Exists() || nonEmpty(text))
}

func responseCompletion(root gjson.Result, f topFields) completion {
	c := completion{finish: cmp.Or(root.Get("incomplete_details.reason").Str, f.status)}
	c.answered = slices.ContainsFunc(f.output.Array(), func(item gjson.Result) bool {
		switch item.Get("type").Str {
		case "message":
			return contentHasAnswer(item.Get("content"))
		case "web_search_call", "file_search_call", "code_interpreter_call", "mcp_call", "mcp_list_tools":
			return kindOfFinish(c.finish) == finishedNormally // otherwise they were only steps towards an answer
		}
		return partHasAnswer(item)
	}) || nonEmpty(root.Get("output_text"))
	return c
}

// allEmbedded reports whether there are items and each has its vector.
func allEmbedded(data gjson.Result) (all bool) {
	data.ForEach(func(_, item gjson.Result) bool {
		all = nonEmpty(item.Get("embedding"))
		return all
	})
	return all
}

// nonEmpty reports whether a value in compact JSON is a non-blank string, or an array or object with
// members.
func nonEmpty(value gjson.Result) bool {
	return strings.TrimSpace(value.Str) != "" || value.Type == gjson.JSON && len(value.Raw) > len("[]")
}
