package llmtest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
)

// Vendor makes strict providers, which refuse the chat transcripts that the real
// one refuses, and answer in its shape. Its methods panic if it is not one of [Vendors].
type Vendor string

// The vendors, each at its OpenAI-compatible endpoint.
const (
	OpenAI    Vendor = "openai"
	Azure     Vendor = "azure"
	Anthropic Vendor = "anthropic"
	Gemini    Vendor = "gemini"
	Groq      Vendor = "groq"
	Cerebras  Vendor = "cerebras"
	DeepSeek  Vendor = "deepseek"
	Mistral   Vendor = "mistral"
	Kimi      Vendor = "kimi"
	Ollama    Vendor = "ollama"
	LlamaCpp  Vendor = "llamacpp"
)

// Vendors returns them all, in order of name.
func Vendors() []Vendor { return slices.Sorted(maps.Keys(profiles)) }

// NewProvider is a strict [NewProvider]. A refused request uses up no step.
func (v Vendor) NewProvider(steps ...Step) *Provider { return start(v.profile(), inOrder(steps), true) }

// NewProviderFunc is a strict [NewProviderFunc]. A refused request does not reach script.
func (v Vendor) NewProviderFunc(script func(Request) Step) *Provider {
	return start(v.profile(), asking(script), false)
}

// Refusal returns v's error for the body of a chat request, and whether there is one.
func (v Vendor) Refusal(request json.RawMessage) (Step, bool) { return v.profile().refusal(request) }

func (v Vendor) profile() profile {
	p, ok := profiles[v]
	if !ok {
		panic(fmt.Sprintf("llmtest: vendor %q is not one of %v", v, Vendors()))
	}
	return p
}

// profile is how a vendor behaves. The zero one accepts anything.
type profile struct {
	dialect dialect
	// checks are in order: the first to find a fault gives the error.
	checks []check
}

type check struct {
	rule  rule
	reply reply
}

// reply words an error. Most name only the first fault, by [fault.fill].
type reply func([]fault) Step

func (p profile) refusal(request []byte) (Step, bool) {
	if len(p.checks) == 0 {
		return Step{}, false
	}
	parsed := parseChat(request)
	for _, check := range p.checks {
		if faults := check.rule(parsed); len(faults) > 0 {
			return check.reply(faults), true
		}
	}
	return Step{}, false
}

func badRequest(body object) Step { return Step{Status: http.StatusBadRequest, Body: marshal(body)} }

const invalidRequest = "invalid_request_error"

func openAIError(code any, param, message string) reply {
	return func(f []fault) Step {
		return badRequest(object{"error": object{"message": f[0].fill(message), "type": invalidRequest, "param": f[0].fill(param), "code": code}})
	}
}

// envelope is for the vendors whose errors differ only in the message.
func envelope(status int, fields object) func(message string) reply {
	return func(message string) reply {
		return func(f []fault) Step {
			return Step{Status: status, Body: marshal(object{"error": with(fields, object{"message": f[0].fill(message)})})}
		}
	}
}

var (
	briefError    = envelope(400, object{"type": invalidRequest})
	codedError    = envelope(400, object{"type": invalidRequest, "param": nil, "code": invalidRequest})
	ollamaError   = envelope(400, object{"type": invalidRequest, "param": nil, "code": nil})
	llamaCppError = envelope(400, object{"type": invalidRequest, "code": 400})
	llamaCppCrash = envelope(500, object{"type": "server_error", "code": 500})
)

func groqError(reason string) reply {
	return briefError("'messages.{i}' : for 'role:{role}' the following must be satisfied[(" + reason + ")]")
}

// geminiError comes in an array, even if the request was not streamed.
func geminiError(message string) reply {
	return func(f []fault) Step {
		step := envelope(400, object{"code": 400, "status": "INVALID_ARGUMENT"})(message)(f)
		step.Body = "[" + step.Body + "]"
		return step
	}
}

// cerebrasError has a line for each fault.
func cerebrasError(line string) reply {
	return func(faults []fault) Step {
		var lines []string
		for _, f := range faults {
			lines = append(lines, f.fill(line))
		}
		return badRequest(object{"message": strings.Join(lines, "\n"), "type": invalidRequest, "param": "validation_error", "code": "wrong_api_format"})
	}
}

func mistralError(kind, code, message string) reply {
	return func(f []fault) Step {
		return badRequest(object{"object": "error", "message": f[0].fill(message), "type": kind, "param": nil, "code": code})
	}
}

// mistralExtraInputs is Pydantic's list of faults, where a string is usual.
func mistralExtraInputs(faults []fault) Step {
	var detail []object
	for _, f := range faults {
		loc := []any{"body", "messages", f.message.index, f.message.role}
		if f.call.Exists() {
			loc = append(loc, "tool_calls", f.callIndex)
		}
		detail = append(detail, object{"type": "extra_forbidden", "loc": append(loc, f.subject), "msg": "Extra inputs are not permitted", "input": f.input})
	}
	body := object{"object": "error", "message": object{"detail": detail}, "type": invalidRequest, "param": nil, "code": nil}
	return Step{Status: http.StatusUnprocessableEntity, Body: marshal(body)}
}

// fill puts f into a vendor's wording.
func (f fault) fill(wording string) string {
	m, block, within := f.message, f.callIndex, ""
	if !empty(m) {
		block++
	}
	if f.call.Exists() {
		within = fmt.Sprintf("tool_calls.%d.", f.callIndex)
	}
	id := cmp.Or(f.call.Get("id").Str, m.Get("tool_call_id").Str)
	return strings.NewReplacer(
		"{i}", fmt.Sprint(m.index), "{j}", fmt.Sprint(f.callIndex), "{role}", m.role,
		"{merged}", fmt.Sprint(m.merged), "{position}", fmt.Sprint(m.merged+1), "{block}", fmt.Sprint(block),
		"{id}", id, "{length}", fmt.Sprint(len(id)), "{name}", f.call.Get("function.name").Str,
		"{subject}", f.subject, "{field}", within+f.subject,
	).Replace(wording)
}
