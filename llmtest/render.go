package llmtest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
)

type object = map[string]any

func marshal(value object) string {
	text, _ := json.Marshal(value) // Strings and numbers always marshal.
	return string(text)
}

// render returns the response in the pieces that it is written in.
func (s Step) render(r Request, d dialect) (status int, contentType string, pieces []string) {
	const plain, stream = "application/json", "text/event-stream"
	status = cmp.Or(s.Status, http.StatusOK)
	if s.Body != "" || status != http.StatusOK {
		return status, plain, []string{s.Body}
	}
	path, query, _ := strings.Cut(r.URI, "?")
	streamed := gjson.GetBytes(r.Body, "stream").Bool() || strings.Contains(query, "stream=true")
	var events []object
	switch {
	case strings.HasSuffix(path, "/embeddings"):
		return status, plain, []string{marshal(embeddings(r))}
	case strings.Contains(path, "/responses") && !streamed:
		return status, plain, []string{marshal(s.response(r))}
	case !streamed:
		return status, plain, []string{marshal(s.completion(r, d))}
	case strings.Contains(path, "/responses"):
		events = s.responseEvents(r)
	default:
		events = s.completionChunks(r, d)
	}
	for _, event := range events {
		pieces = append(pieces, "data: "+marshal(event)+"\n\n")
	}
	pieces[len(pieces)-1] += "data: [DONE]\n\n"
	return status, stream, pieces
}

func (s Step) completion(r Request, d dialect) object {
	return s.chatEnvelope(r, "chat.completion", object{"message": d.message(r, s)}, true)
}

func (s Step) completionChunks(r Request, d dialect) []object {
	var chunks []object
	add := func(delta object, last bool) {
		chunks = append(chunks, s.chatEnvelope(r, "chat.completion.chunk", object{"delta": delta}, last))
	}
	for _, delta := range d.deltas(r, s) {
		add(delta, false)
	}
	s.FinishReason = cmp.Or(s.FinishReason, d.streamFinish)
	add(with(d.closing, nil), true)
	return chunks
}

func (s Step) chatEnvelope(r Request, kind string, choice object, last bool) object {
	choice["index"] = 0
	envelope := object{"id": fmt.Sprint("chatcmpl-", r.Number), "object": kind, "model": modelOf(r), "choices": []object{choice}}
	if last {
		envelope["usage"] = s.usage(r, "prompt_tokens", "completion_tokens")
		if choice["finish_reason"] = cmp.Or(s.FinishReason, "stop"); len(s.ToolCalls) > 0 {
			choice["finish_reason"] = cmp.Or(s.FinishReason, "tool_calls")
		}
	}
	return envelope
}

func (s Step) response(r Request) object {
	return object{
		"id": fmt.Sprint("resp_", r.Number), "object": "response", "model": modelOf(r), "status": "completed",
		"output": []object{{"type": "message", "role": "assistant", "content": []object{{"type": "output_text", "text": s.Text}}}},
		"usage":  s.usage(r, "input_tokens", "output_tokens"),
	}
}

func (s Step) responseEvents(r Request) []object {
	events := []object{{"type": "response.created", "response": object{"status": "in_progress"}}}
	for word := range strings.SplitAfterSeq(s.Text, " ") {
		events = append(events, object{"type": "response.output_text.delta", "delta": word})
	}
	return append(events, object{"type": "response.completed", "response": s.response(r)})
}

// embeddings gives each input a vector that starts with its length.
func embeddings(r Request) object {
	var data []object
	for i, input := range gjson.GetBytes(r.Body, "input").Array() {
		data = append(data, object{"object": "embedding", "index": i, "embedding": []int{len(input.String()), 1}})
	}
	return object{"object": "list", "model": modelOf(r), "data": data, "usage": Step{}.usage(r, "prompt_tokens", "completion_tokens")}
}

// usage counts a token for every four bytes.
func (s Step) usage(r Request, inputKey, outputKey string) object {
	input, output := len(r.Body)/4, (len(s.Text)+3)/4
	return object{inputKey: input, outputKey: output, "total_tokens": input + output}
}

func modelOf(r Request) string { return gjson.GetBytes(r.Body, "model").Str }
