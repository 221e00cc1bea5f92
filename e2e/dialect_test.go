package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry"
	"github.com/llmretry/llmretry/activities"
	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/starter"
	"github.com/llmretry/llmretry/workflows"
)

var (
	lookTool = tools(map[string]any{"look": func() (string, error) { return "seen", nil }})
	lookOnce = llmtest.CallTool("look", `{"at":1}`)
	// lookBadly has a sound call, one without arguments, and one that the token limit cut.
	lookBadly = llmtest.Step{FinishReason: "length", ToolCalls: []llmtest.ToolCall{
		{Name: "look", Arguments: `{"at":2}`}, {Name: "look", Arguments: ""}, {Name: "look", Arguments: `{"at":`},
	}}
)

func refusals(p *llmtest.Provider) int {
	return len(slices.DeleteFunc(p.Requests(), func(r llmtest.Request) bool { return !r.Refused }))
}

// Each vendor has two turns, hands over to another for two, and takes the loop back.
func TestToolLoopFailsOverBetweenAllVendors(t *testing.T) {
	t.Parallel()
	for _, first := range llmtest.Vendors() {
		t.Run(string(first), func(t *testing.T) {
			type pair struct {
				name          string
				streamed      bool
				home, visited *llmtest.Provider
			}
			var pairs []pair
			var providers []activities.Provider
			for _, second := range llmtest.Vendors() {
				for _, streamed := range []bool{false, true} {
					p := pair{
						fmt.Sprint(second, "-", streamed), streamed,
						first.NewProvider(lookOnce, lookBadly, noCredit, lookOnce, ok), second.NewProvider(lookBadly, lookOnce, noCredit),
					}
					t.Cleanup(p.home.Close)
					t.Cleanup(p.visited.Close)
					pairs, providers = append(pairs, p), append(providers, p.home.Named("before-"+p.name), p.visited.Named(p.name))
				}
			}
			r := newRig(t, llmtest.NewProvider(), setup{options: llmretry.Options{Providers: providers}, register: lookTool})
			for _, p := range pairs {
				request := withTools("look")
				request.Stream = p.streamed
				result, err := r.Agent(r.ctx, request, starter.CallOptions{
					Provider: "before-" + p.name, Policy: fmt.Appendf(nil, `{"failover":[{"provider":%q}]}`, p.name),
				})
				require.NoError(t, err, "to %s", p.name)
				assert.Equal(t, 6, result.Turns, "to %s", p.name)
				assert.LessOrEqual(t, max(refusals(p.home), refusals(p.visited)), 1, "to %s", p.name)
			}
		})
	}
}

func TestRefusalIsMendedOnceAndSpendsNoRetry(t *testing.T) {
	gemini := llmtest.Gemini.NewProvider(ok)
	r := newRig(t, llmtest.NewProvider(noCredit), withBackup(t, gemini,
		`{"retry":{"max_retries":0},"fallback":{"enabled":false},"failover":[{"provider":"backup"}]}`))
	request := json.RawMessage(`{"model":"m","messages":[{"role":"user","content":"go"},{"role":"assistant","reasoning":"hm",` +
		`"tool_calls":[{"id":"a.1","type":"function","function":{"name":"look","arguments":"{}"}}]},{"role":"tool","tool_call_id":"a.1","content":"x"}]}`)

	result, err := r.Chat(r.ctx, request, starter.CallOptions{ID: r.id})
	require.NoError(t, err)
	assert.Equal(t, "retry1:QUOTA retry1:INVALID_REQUEST retry1:OK", story(result.Attempts))
	assert.Equal(t, "add-signature", result.Attempts[1].Mend)
	assert.Equal(t, string(request), string(r.provider.Requests()[0].Body), "the caller's own target gets what the caller wrote")
	r.replays("mended")

	result, err = r.Chat(r.ctx, request, starter.CallOptions{})
	require.NoError(t, err)
	assert.Equal(t, "retry1:QUOTA retry1:OK", story(result.Attempts), "the worker remembers")
	assert.Equal(t, gemini.Requests()[1].Body, gemini.Requests()[2].Body)
}

func TestMendingIsBounded(t *testing.T) {
	var fields []string
	for i := range 20 {
		fields = append(fields, fmt.Sprintf(`"extra_%d":1`, i))
	}
	r := newRig(t, llmtest.NewProviderFunc(func(r llmtest.Request) llmtest.Step {
		if r.Number == 1 {
			return llmtest.Step{Body: `{"choices":[{"finish_reason":"tool_calls","message":{` + strings.Join(fields, ",") +
				`,"tool_calls":[{"id":"a","function":{"name":"look","arguments":"{}"}}]}}]}`}
		}
		return llmtest.Fail(400, fmt.Sprintf("property 'extra_%d' is unsupported", r.Number))
	}), setup{register: lookTool})
	_, err := r.Agent(r.ctx, withTools("look"), starter.CallOptions{})
	assert.Len(t, requireFailure(t, err, classify.InvalidRequest, policy.NotRetried).Attempts, 9)
}

// StoredChat is an application that keeps a conversation's messages itself, and
// whose user speaks again before the model has seen a tool's result.
func StoredChat(ctx workflow.Context) error {
	chat, err := workflows.NewConversation(ctx, withTools("look"))
	if err != nil {
		return err
	}
	reply, err := chat.Reply(ctx)
	if err != nil {
		return err
	}
	stored := append(chat.Messages(),
		fmt.Appendf(nil, `{"role":"tool","tool_call_id":%q,"content":"seen"}`, reply.Response.Choices[0].Message.ToolCalls[0].ID),
		json.RawMessage(`{"role":"user","content":"and?"}`))
	if chat, err = workflows.NewConversation(ctx, withTools("look")); err == nil {
		err = chat.Replace(stored)
	}
	if err == nil {
		_, err = chat.Reply(ctx)
	}
	return err
}

func TestStoredMessagesAreMendedForTheirOwnTarget(t *testing.T) {
	t.Parallel()
	for _, vendor := range llmtest.Vendors() {
		t.Run(string(vendor), func(t *testing.T) {
			r := newRig(t, vendor.NewProvider(llmtest.CallTool("look", `{"at":`), ok), setup{register: func(w worker.Worker) { w.RegisterWorkflow(StoredChat) }})
			require.NoError(t, r.execute(StoredChat).Get(r.ctx, nil))
		})
	}
}

func TestCutCallIsNotRun(t *testing.T) {
	var runs atomic.Int32
	cut := llmtest.Step{FinishReason: "length", ToolCalls: []llmtest.ToolCall{{Name: "erase"}}}
	r := newRig(t, llmtest.NewProvider(cut, ok), setup{register: tools(map[string]any{"erase": func() error { runs.Add(1); return nil }})})
	_, err := r.Agent(r.ctx, withTools("erase"), starter.CallOptions{ID: r.id})
	require.NoError(t, err)
	assert.Zero(t, runs.Load())
	assert.Contains(t, gjson.GetBytes(r.provider.Requests()[1].Body, "messages.2.content").Str, "the token limit cut its arguments")
	r.replays("cut-call")
}
