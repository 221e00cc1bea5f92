package llmtest_test

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/llmretry/llmretry/llmtest"
)

const (
	vendorUser      = `{"role":"user","content":"Hi"}`
	vendorID        = "abcdefgh1"
	vendorSignature = `,"extra_content":{"google":{"thought_signature":"%s"}}`
)

// vendorChat has thinking off, so that a case shows one fault.
func vendorChat(messages ...string) string {
	return `{"model":"m","thinking":{"type":"disabled"},"messages":[` + vendorUser + "," + strings.Join(messages, ",") + `]}`
}

func vendorThinking(request string) string { return strings.Replace(request, "disabled", "enabled", 1) }

func vendorCall(id, name, arguments, more string) string {
	return fmt.Sprintf(`{"id":%q,"type":"function","function":{"name":%q,"arguments":%q}%s}`, id, name, arguments, more)
}

func vendorCalling(more string, calls ...string) string {
	return `{"role":"assistant","tool_calls":[` + strings.Join(calls, ",") + `]` + more + `}`
}

func vendorResult(id string) string {
	return fmt.Sprintf(`{"role":"tool","tool_call_id":%q,"content":"ok"}`, id)
}

func vendorPost(t *testing.T, p *llmtest.Provider, request string) (int, string) {
	t.Helper()
	response, err := http.Post(p.URL+"/chat/completions", "application/json", strings.NewReader(request))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, string(body)
}

func TestVendorsRefuse(t *testing.T) {
	const done = `{"role":"assistant","content":"Done"}`
	call, result := vendorCall(vendorID, "f", "{}", ""), vendorResult(vendorID)
	calling := vendorCalling("", call)
	past := func(messages ...string) string { return vendorChat(append(messages, done, vendorUser)...) }
	round := func(id, name, arguments, more string) string {
		return past(vendorCalling("", vendorCall(id, name, arguments, more)), vendorResult(id))
	}
	saying := func(fields string) string { return vendorChat(`{"role":"assistant"`+fields+`}`, vendorUser) }
	signed := func(signature string) string {
		first := vendorCall("abcdefgh0", "f", "{}", fmt.Sprintf(vendorSignature, signature))
		return vendorChat(vendorCalling("", first, call), vendorResult("abcdefgh0"), result)
	}
	const pairing = "anthropic azure deepseek gemini kimi mistral openai"
	for name, c := range map[string]struct{ request, refusers string }{
		"sound":                 {past(calling, result), ""},
		"not chat":              {`{"input":"Hi"}`, ""},
		"answer-only field":     {saying(`,"content":"x","refusal":null`), "cerebras groq mistral"},
		"reasoning":             {saying(`,"content":"x","reasoning":"x"`), "mistral"},
		"null function_call":    {saying(`,"content":"x","function_call":null`), "cerebras gemini groq mistral"},
		"null tool_calls":       {saying(`,"content":"x","tool_calls":null`), "groq"},
		"empty tool_calls":      {saying(`,"content":"x","tool_calls":[]`), "azure deepseek openai"},
		"null content":          {saying(`,"content":null`), "anthropic azure deepseek gemini kimi mistral ollama openai"},
		"no content":            {saying(``), "anthropic azure deepseek gemini kimi llamacpp mistral ollama openai"},
		"empty content":         {saying(`,"content":""`), "anthropic kimi mistral"},
		"empty final message":   {vendorChat(`{"role":"assistant","content":""}`), "kimi mistral"},
		"final assistant":       {vendorChat(done), "mistral"},
		"prefix":                {vendorChat(`{"role":"assistant","content":"x","prefix":true}`), "cerebras groq"},
		"index":                 {round(vendorID, "f", "{}", `,"index":0`), "cerebras"},
		"no type":               {strings.Replace(past(calling, result), `"type":"function",`, "", 1), "azure cerebras groq openai"},
		"id of 40":              {round(strings.Repeat("a", 40), "f", "{}", ""), "mistral"},
		"id of 41":              {round(strings.Repeat("a", 41), "f", "{}", ""), "azure mistral openai"},
		"id with a colon":       {round("f:0", "f", "{}", ""), "anthropic mistral"},
		"empty id":              {round("", "f", "{}", ""), "anthropic kimi mistral"},
		"id twice in a message": {past(vendorCalling("", call, call), result, result), "anthropic azure deepseek mistral openai"},
		"id used again":         {past(calling, result, calling, result), "anthropic"},
		"name with a dot":       {round(vendorID, "a.b", "{}", ""), "azure mistral openai"},
		"cut arguments":         {round(vendorID, "f", `{"a":`, ""), "anthropic gemini llamacpp ollama"},
		"empty arguments":       {round(vendorID, "f", "", ""), "anthropic gemini llamacpp ollama"},
		"array arguments":       {round(vendorID, "f", "[]", ""), "anthropic gemini ollama"},
		"null arguments":        {round(vendorID, "f", "null", ""), "anthropic gemini"},
		"no result":             {past(calling), pairing},
		"no call":               {past(result), pairing},
		"another's result":      {past(calling, vendorResult("abcdefgh2")), pairing},
		"user after result":     {vendorChat(calling, result, vendorUser), "mistral"},
		"no reasoning":          {vendorThinking(past(calling, result)), "deepseek kimi"},
		"no reasoning, no tool": {vendorThinking(vendorChat(done, vendorUser)), ""},
		"no final reasoning":    {vendorThinking(past(vendorCalling(`,"reasoning_content":"x"`, call), result)), "cerebras deepseek groq mistral"},
		"empty reasoning":       {vendorThinking(vendorChat(vendorCalling(`,"reasoning_content":""`, call), result, vendorUser)), "cerebras groq kimi mistral"},
		"no signature":          {vendorChat(calling, result), "gemini"},
		"foreign signature":     {signed("c2lnbmVk"), "cerebras gemini mistral"},
		"placeholder":           {signed("skip_thought_signature_validator"), "cerebras mistral"},
	} {
		var refusers []string
		for _, vendor := range llmtest.Vendors() {
			if step, refused := vendor.Refusal([]byte(c.request)); refused {
				refusers = append(refusers, string(vendor))
				if !gjson.Valid(step.Body) || regexp.MustCompile(`\{\w+\}`).MatchString(step.Body) {
					t.Errorf("%s: %s says %s", name, vendor, step.Body)
				}
			}
		}
		if got := strings.Join(refusers, " "); got != c.refusers {
			t.Errorf("%s: refused by %q, want %q", name, got, c.refusers)
		}
	}
}

func TestVendorsWordTheirErrors(t *testing.T) {
	id := strings.Repeat("a", 40) + ":"
	round := func(fields, callFields string) string {
		return vendorChat(`{"role":"system","content":"x"}`, vendorCalling(fields, vendorCall(id, "f", "{}", callFields)), vendorResult(id))
	}
	request := round(`,"content":"x","refusal":null`, `,"extra":1`)
	for _, c := range []struct {
		vendor     llmtest.Vendor
		status     int
		path, want string
	}{
		{llmtest.OpenAI, 400, "error.message", "Invalid 'messages[2].tool_calls[0].id': string too long. Expected a string with maximum length 40, but got a string with length 41 instead."},
		{llmtest.Anthropic, 400, "error.message", "messages.1.content.1.tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'"},
		{llmtest.Gemini, 400, "0.error.status", "INVALID_ARGUMENT"},
		{llmtest.Groq, 400, "error.message", "'messages.2' : for 'role:assistant' the following must be satisfied[('messages.2' : property 'refusal' is unsupported)]"},
		{llmtest.Cerebras, 400, "message", "messages.2.assistant.refusal: property 'messages.2.assistant.refusal' is unsupported\n" +
			"messages.2.assistant.tool_calls.0.extra: property 'messages.2.assistant.tool_calls.0.extra' is unsupported"},
		{llmtest.Mistral, 422, "message.detail.#.loc", `[["body","messages",2,"assistant","refusal"],["body","messages",2,"assistant","tool_calls",0,"extra"]]`},
	} {
		step, _ := c.vendor.Refusal([]byte(request))
		if got := gjson.Get(step.Body, c.path).String(); step.Status != c.status || got != c.want {
			t.Errorf("%s: %d %s, want %d %s", c.vendor, step.Status, got, c.status, c.want)
		}
	}
	if step, _ := llmtest.LlamaCpp.Refusal([]byte(strings.Replace(request, "{}", "{", 1))); step.Status != 500 {
		t.Errorf("llama.cpp refuses cut arguments with %d", step.Status)
	}
}

func TestVendorsAnswerInTheirShape(t *testing.T) {
	for vendor, want := range map[llmtest.Vendor]struct{ id, whole, streamed string }{
		llmtest.OpenAI:    {`call_\w{24}`, `"annotations":[],"content":null,"refusal":null`, `"content":null,"refusal":null`},
		llmtest.Azure:     {`call_\w{24}`, `"annotations":[]`, `"refusal":null`},
		llmtest.Anthropic: {`toolu_\w{24}`, `"message":{"role"`, `"arguments":""`},
		llmtest.Gemini:    {`function-call-\d+`, `"thought_signature"`, `"finish_reason":"stop"`},
		llmtest.Groq:      {`fc_[0-9a-f-]{36}`, `"reasoning":`, `"channel":"analysis"`},
		llmtest.Cerebras:  {`[0-9a-f]{9}`, `"reasoning":`, `"reasoning":`},
		llmtest.DeepSeek:  {`call_00_\w{24}`, `"index":1`, `"reasoning_content":null`},
		llmtest.Mistral:   {`\w{9}`, `"prefix":false`, `"content":""`},
		llmtest.Kimi:      {`functions\.f:0`, `"reasoning_content":`, `"reasoning_content":`},
		llmtest.Ollama:    {`call_\w{8}`, `"reasoning":`, `"reasoning":`},
		llmtest.LlamaCpp:  {`\w{32}`, `"reasoning_content":`, `"content":null`},
	} {
		t.Run(string(vendor), func(t *testing.T) {
			provider := vendor.NewProvider(llmtest.Step{ToolCalls: []llmtest.ToolCall{{Name: "f", Arguments: `{"a":1}`}, {Name: "f", Arguments: "{}"}}})
			defer provider.Close()

			_, body := vendorPost(t, provider, `{"messages":[`+vendorUser+`]}`)
			answer := gjson.Get(body, "choices.0.message")
			first, second := answer.Get("tool_calls.0.id").Str, answer.Get("tool_calls.1.id").Str
			if !regexp.MustCompile("^"+want.id+"$").MatchString(first) || !strings.Contains(body, want.whole) {
				t.Errorf("answered %s", body)
			}
			status, body := vendorPost(t, provider, vendorThinking(vendorChat(answer.Raw, vendorResult(first), vendorResult(second))))
			if status != http.StatusOK || strings.Contains(body, first) || strings.Contains(body, second) {
				t.Errorf("its own answer got %d %s", status, body)
			}

			_, body = vendorPost(t, provider, `{"stream":true,"messages":[`+vendorUser+`]}`)
			arguments := ""
			for event := range strings.SplitSeq(body, "data: ") {
				arguments += gjson.Get(event, "choices.0.delta.tool_calls.0.function.arguments").Str
			}
			if arguments != `{"a":1}{}` || !strings.Contains(body, want.streamed) || strings.Contains(body, `"index":1`) == (vendor == llmtest.Gemini) {
				t.Errorf("streamed %s", body)
			}
		})
	}
}

func TestVendorRefusalSparesTheScript(t *testing.T) {
	steps := []llmtest.Step{llmtest.Answer("first"), llmtest.Answer("second")}
	next := 0
	for _, provider := range []*llmtest.Provider{
		llmtest.Groq.NewProvider(steps...),
		llmtest.Groq.NewProviderFunc(func(llmtest.Request) llmtest.Step { next++; return steps[next-1] }),
	} {
		t.Cleanup(provider.Close)
		if status, _ := vendorPost(t, provider, vendorChat(`{"role":"assistant","content":"x","channel":"final"}`)); status != http.StatusBadRequest {
			t.Errorf("status %d, want 400", status)
		}
		if _, body := vendorPost(t, provider, vendorChat(vendorUser)); !strings.Contains(body, "first") {
			t.Errorf("answered %s", body)
		}
		var refused []bool
		for _, request := range provider.Requests() {
			refused = append(refused, request.Refused)
		}
		if !slices.Equal(refused, []bool{true, false}) {
			t.Errorf("Refused is %v", refused)
		}
	}
}

func TestVendorMisspelledPanics(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("an unknown vendor accepted a request")
		}
	}()
	llmtest.Vendor("grok").Refusal([]byte(`{}`))
}
