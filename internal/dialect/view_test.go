package dialect

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/llmretry/llmretry/policy"
)

var (
	own, backup = policy.Target{Provider: "own", Model: "a"}, policy.Target{Provider: "backup", Model: "b"}
	caller      policy.Target
)

func linesOf(messages ...string) []byte { return []byte(strings.Join(messages, "\n") + "\n") }

func recipient(target, author policy.Target, mends ...Mend) Recipient {
	to := Recipient{Target: target, Own: own, Mends: mends}
	if author != caller {
		to.Authors = Authors{{Target: author, From: []int{0}}}
	}
	return to
}

func calling(id, arguments string) string {
	return fmt.Sprintf(`{"role":"assistant","content":null,"tool_calls":[{"id":%q,"type":"function","function":{"name":"f","arguments":%s}}]}`, id, arguments)
}

func result(id, content string) string {
	return fmt.Sprintf(`{"role":"tool","tool_call_id":%q,"content":%s}`, id, content)
}

const (
	thought = `{"role":"assistant","content":"","channel":"analysis","annotations":[],"refusal":null,"reasoning":null,"reasoning_content":"hm",` +
		`"tool_calls":[{"index":0,"id":"functions.f:0","function":{"name":"f","arguments":"{}"},"extra_content":{"google":{"thought_signature":"c2ln"}}}]}`
	note = `The call's arguments were not a JSON object, and are shown as {}. They were: `
)

func TestView(t *testing.T) {
	id := portableID(0, 0)
	for name, tc := range map[string]struct {
		to            Recipient
		written, sent []string
	}{
		"the author gets its reasoning and signature, and nothing that only answers have": {
			recipient(own, own), []string{thought, result("functions.f:0", `"x"`)}, []string{
				`{"role":"assistant","content":"","reasoning_content":"hm","tool_calls":[{"id":"functions.f:0","function":{"name":"f","arguments":"{}"},` +
					`"extra_content":{"google":{"thought_signature":"c2ln"}},"type":"function"}]}`, result("functions.f:0", `"x"`),
			},
		},
		"others get standard fields, and ids mapped alike": {
			recipient(own, backup), []string{thought, result("functions.f:0", `"x"`)}, []string{
				`{"role":"assistant","content":null,"tool_calls":[{"id":"` + id + `","function":{"name":"f","arguments":"{}"},"type":"function"}]}`, result(id, `"x"`),
			},
		},
		"another model of the same provider is not the author": {
			recipient(policy.Target{Provider: "own", Model: "c"}, own),
			[]string{`{"role":"assistant","content":"hi","reasoning":"hm"}`}, []string{`{"role":"assistant","content":"hi"}`},
		},
		"the caller's own target gets what the caller wrote": {
			recipient(own, caller, PortableIDs, "drop:channel", "drop:x"),
			[]string{`{"role":"user","content":"hi","x":1}`, thought, calling("", `"{"`), result("", `"x"`)},
			[]string{`{"role":"user","content":"hi","x":1}`, thought, calling("", `"{"`), result("", `"x"`)},
		},
		"cut arguments are quoted in the result": {
			recipient(own, own), []string{calling("a", `"{\"x\":1"`), result("a", `"Error."`)},
			[]string{calling("a", `"{}"`), result("a", `"Error.\n\n`+note+`{\"x\":1"`)},
		},
		"and in a result that has parts": {
			recipient(own, own), []string{calling("a", `"[1]"`), result("a", `[{"type":"text","text":"x"}]`)},
			[]string{calling("a", `"{}"`), result("a", `[{"type":"text","text":"x"},{"type":"text","text":"`+note+`[1]"}]`)},
		},
		"empty arguments need no quote": {
			recipient(own, own), []string{calling("a", `" "`), result("a", `"x"`)}, []string{calling("a", `"{}"`), result("a", `"x"`)},
		},
		"arguments that came as an object": {recipient(own, own), []string{calling("a", `{"x":1}`)}, []string{calling("a", `"{\"x\":1}"`)}},
		"calls without ids are answered in order": {
			recipient(own, own),
			[]string{`{"role":"assistant","tool_calls":[{"custom":{"name":"f"}},{"id":"","custom":{"name":"g"}}]}`, result("", `"f"`), result("", `"g"`)},
			[]string{
				fmt.Sprintf(`{"role":"assistant","tool_calls":[{"custom":{"name":"f"},"id":%q},{"id":%q,"custom":{"name":"g"}}]}`, id, portableID(0, 1)),
				result(id, `"f"`), result(portableID(0, 1), `"g"`),
			},
		},
		"an id that repeats in each turn": {
			recipient(backup, own), []string{calling("0", `"{}"`), result("0", `"x"`), calling("0", `"{}"`), result("0", `"y"`)},
			[]string{calling(id, `"{}"`), result(id, `"x"`), calling(portableID(2, 0), `"{}"`), result(portableID(2, 0), `"y"`)},
		},
		"a made-up function name": {
			recipient(backup, own), []string{strings.Replace(calling("a", `"{}"`), `"f"`, `"f<|channel|>"`, 1)},
			[]string{strings.Replace(calling(id, `"{}"`), `"f"`, `"f__channel__"`, 1)},
		},
		"null content becomes the refusal, or a placeholder": {
			recipient(own, own), []string{`{"role":"assistant","content":null,"refusal":"No."}`, `{"role":"assistant","tool_calls":[]}`},
			[]string{`{"role":"assistant","content":"No."}`, `{"role":"assistant","content":"(no answer)"}`},
		},
		"audio goes back by its id": {
			recipient(own, own), []string{`{"role":"assistant","content":null,"audio":{"id":"a","data":"AAAA","transcript":"hi"}}`},
			[]string{`{"role":"assistant","content":null,"audio":{"id":"a"}}`},
		},
		"and to others as text": {
			recipient(backup, own), []string{`{"role":"assistant","content":null,"audio":{"id":"a","transcript":"hi"}}`},
			[]string{`{"role":"assistant","content":"hi"}`},
		},
		"thinking parts are not for others": {
			recipient(backup, own), []string{`{"role":"assistant","content":[{"type":"thinking","thinking":[]},{"type":"text","text":"hi"}]}`},
			[]string{`{"role":"assistant","content":"hi"}`},
		},
		"a later mend overrules an earlier one": {
			recipient(own, own, "drop:reasoning_content", AddReasoning), []string{`{"role":"assistant","content":"hi","reasoning_content":"hm"}`},
			[]string{`{"role":"assistant","content":"hi","reasoning_content":" "}`},
		},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, string(linesOf(tc.sent...)), string(render(tc.to, linesOf(tc.written...))))
		})
	}
}

func TestPortableIDsSuitMistral(t *testing.T) { assert.Regexp(t, `^[A-Z0-9]{9}$`, portableID(7, 1)) }

// A view that is kept up to date equals a fresh one, and only grows while the transcript does.
func TestUpdatesEqualAFreshView(t *testing.T) {
	samples := []string{
		thought, calling("a", `"{"`), calling("", `null`), result("a", `"x"`), result("", `null`), result("functions.f:0", `[]`),
		`{"role":"user","content":"hi"}`, `{"role":"assistant"}`, `{"role":"assistant","tool_calls":[1,{"function":2}]}`, `{}`,
	}
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 0))
		var kept View
		var messages []string
		var previous []byte
		to := Recipient{Target: []policy.Target{own, backup}[r.IntN(2)], Own: own}
		for range 20 {
			if r.IntN(10) == 0 && len(messages) > 0 {
				messages[r.IntN(len(messages))], previous = samples[r.IntN(len(samples))], nil
			}
			message := samples[r.IntN(len(samples))]
			to.Authors = to.Authors.With(len(messages), json.RawMessage(message), []policy.Target{own, own, backup, caller}[r.IntN(4)])
			messages = append(messages, message)

			kept.Update(to, linesOf(messages...))
			sent := bytes.Join(kept.Pieces(), nil)
			require.Equal(t, string(render(to, linesOf(messages...))), string(sent), "seed %d", seed)
			require.True(t, bytes.HasPrefix(sent, previous), "seed %d", seed)
			for line := range bytes.Lines(sent) {
				require.True(t, json.Valid(line), "seed %d: %s", seed, line)
			}
			previous = sent
		}
	}
}

func TestAuthors(t *testing.T) {
	plain, user := json.RawMessage(`{"role":"assistant","content":"hi"}`), json.RawMessage(`{"role":"user","content":"hi"}`)
	messages := []json.RawMessage{user, []byte(calling("a", `"{}"`)), plain, []byte(calling("b", `"{}"`)), []byte(thought), []byte(calling("c", `"{}"`))}
	var authors Authors
	for i, author := range []policy.Target{caller, own, caller, own, backup, caller} {
		authors = authors.With(i, messages[i], author)
	}
	assert.Equal(t, Authors{{own, []int{1}}, {backup, []int{4}}, {caller, []int{5}}}, authors, "a plain message is no change of author")

	edited := []json.RawMessage{[]byte(thought), []byte(calling("b", `"{\"x\":1}"`)), []byte(calling("new", `"{}"`))}
	assert.Equal(t, Authors{{backup, []int{0}}, {own, []int{1}}, {caller, []int{2}}}, authors.After(messages, edited))
	reworded := []json.RawMessage{[]byte(`{"role":"assistant","content":"shorter","reasoning_content":"hm"}`)}
	assert.Equal(t, Authors{{backup, []int{0}}}, authors.After(messages, reworded))
}
