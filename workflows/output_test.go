package workflows_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/workflows"
)

const ageSchema = `{"type":"object","properties":{"age":{"type":"integer"}},"required":["age"]}`

func withSchema(schema string) json.RawMessage {
	return fmt.Appendf(nil, `{"model":"m","messages":[{"role":"user","content":"age?"}],"response_format":{"type":"json_schema","json_schema":{"name":"a","schema":%s}}}`, schema)
}

func TestWhichAnswersAreAskedForAgain(t *testing.T) {
	remote := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a reference was fetched") }))
	defer remote.Close()
	for name, tc := range map[string]struct {
		request json.RawMessage
		patch   string
		answer  llmtest.Step
		fault   string
	}{
		"broken JSON":         {withSchema(ageSchema), "", llmtest.Answer(`{"age":`), "not valid JSON"},
		"cut JSON":            {withSchema(ageSchema), "", llmtest.Step{Text: `{"age":`, FinishReason: "length"}, "token limit"},
		"another type":        {withSchema(ageSchema), "", llmtest.Answer(`{"age":"old"}`), "breaks the schema"},
		"under an old draft":  {withSchema(`{"$schema":"http://json-schema.org/draft-04/schema#",` + ageSchema[1:]), "", llmtest.Answer(`{"age":3}`), ""},
		"a recursive schema":  {withSchema(`{"properties":{"age":{"type":"integer"},"child":{"$ref":"#"}}}`), "", llmtest.Answer(`{"child":{"age":""}}`), "breaks the schema"},
		"with no schema":      {[]byte(`{"model":"m","messages":[],"response_format":{"type":"json_object"}}`), "", llmtest.Answer("Sure!"), "not valid JSON"},
		"in a code fence":     {withSchema(ageSchema), "", llmtest.Answer("```json\n{\"age\":3}\n```\n"), ""},
		"a tool call":         {withSchema(ageSchema), "", llmtest.CallTool("f", "{}"), ""},
		"a refusal":           {withSchema(ageSchema), "", llmtest.Step{Body: `{"choices":[{"message":{"refusal":"No."}}]}`}, ""},
		"a remote reference":  {withSchema(`{"$ref":"` + remote.URL + `"}`), "", llmtest.Answer(`{}`), ""},
		"a circular one":      {withSchema(`{"$defs":{"a":{"anyOf":[{"$ref":"#/$defs/b"}]},"b":{"$ref":"#/$defs/a"}},"properties":{"x":{"$ref":"#/$defs/a"}}}`), "", llmtest.Answer(`{"x":1}`), ""},
		"one to itself":       {withSchema(`{"$ref":"#"}`), "", llmtest.Answer(`{}`), ""},
		"when none was asked": {hello, "", llmtest.Answer(`{"age":`), ""},
		"with checking off":   {withSchema(ageSchema), `"output":{"check":false}`, llmtest.Answer(`{"age":`), ""},
	} {
		t.Run(name, func(t *testing.T) {
			provider := scripted(t, tc.answer, llmtest.Answer(`{"age":3}`))
			require.NoError(t, run(provider.Environment(withPatch(t, "{"+tc.patch+"}")), func(ctx workflow.Context) error {
				_, err := workflows.Chat(ctx, tc.request)
				return err
			}))
			if tc.fault == "" {
				assert.Len(t, provider.Requests(), 1)
				return
			}
			require.Len(t, provider.Requests(), 2)
			quoted := gjson.GetBytes(provider.Requests()[1].Body, "messages.#.content|@reverse").Array()
			assert.Contains(t, quoted[0].Str, tc.fault)
			assert.Equal(t, tc.answer.Text, quoted[1].Str)
		})
	}
}

func TestUnfitAnswerFailsOverAndIsCarriedByTheFailure(t *testing.T) {
	provider := scripted(t, llmtest.Answer("no JSON"))
	request := json.RawMessage(`{"model":"m","input":"age?","text":{"format":{"type":"json_schema","schema":` + ageSchema + `}}}`)
	err := run(provider.Environment(withPatch(t, `{"retry":{"mode":"any"},"failover":[{"model":"b"}]}`)), func(ctx workflow.Context) error {
		_, err := workflows.Responses(ctx, request)
		return err
	})
	failure, _ := workflows.AsError(err)
	require.ErrorIs(t, failure, classify.InvalidOutput)
	assert.Equal(t, "no JSON", failure.Text())
	var sent []string
	for _, r := range provider.Requests() {
		sent = append(sent, gjson.GetBytes(r.Body, "[model,input.#]").Raw)
	}
	assert.Equal(t, []string{`["m"]`, `["m",3]`, `["m",3]`, `["b"]`, `["b",3]`, `["b",3]`}, sent)
	assert.Positive(t, failure.Attempts[0].Usage.OutputTokens)
}

func TestChatJSON(t *testing.T) {
	type person struct {
		Age int `json:"age" jsonschema:"in years"`
	}
	plausible := func(p person) error {
		if p.Age > 150 {
			return errors.New("nobody is that old")
		}
		return nil
	}
	provider := scripted(t, llmtest.Answer(`{}`), llmtest.Answer(`{"age":969}`), llmtest.Answer("```\n{\"age\":42}\n```"),
		llmtest.Step{Body: `{"choices":[{"message":{"refusal":"No."}}]}`})
	require.NoError(t, run(provider.Environment(withPatch(t, `{"retry":{"max_retries":0}}`)), func(ctx workflow.Context) error {
		value, result, err := workflows.ChatJSON(ctx, hello, plausible)
		if assert.NoError(t, err) {
			assert.Equal(t, person{42}, value)
			assert.Equal(t, classify.InvalidOutput, result.Attempts[1].Code)
		}
		_, _, err = workflows.ChatJSON[person](ctx, hello, nil)
		assert.ErrorIs(t, err, classify.ContentFilter)
		_, _, err = workflows.ChatJSON[[]person](ctx, hello, nil)
		assert.ErrorIs(t, err, classify.InvalidRequest)
		return nil
	}))
	assert.Equal(t, "in years", gjson.GetBytes(provider.Requests()[0].Body, "response_format.json_schema.schema.properties.age.description").Str)
	assert.Contains(t, string(provider.Requests()[2].Body), "nobody is that old")
}

func TestCheckMayMakeACallWhileTheLineIsFull(t *testing.T) {
	// With so many retries allowed, this many calls fill the line.
	const calls = 250
	provider := scripted(t, llmtest.Answer(`{}`))
	require.NoError(t, run(provider.Environment(withPatch(t, `{"retry":{"max_retries":48},"timeouts":{"call":"1h"}}`)), func(ctx workflow.Context) error {
		running := workflow.NewWaitGroup(ctx)
		for range calls {
			running.Go(ctx, func(ctx workflow.Context) {
				_, _, err := workflows.ChatJSON(ctx, hello, func(struct{}) error {
					_, err := workflows.Chat(ctx, hello)
					return err
				})
				assert.NoError(t, err)
			})
		}
		running.Wait(ctx)
		return nil
	}))
	assert.Len(t, provider.Requests(), 2*calls)
}

func TestOutageWaitDoesNotRenewTheTimesThatATargetIsAskedAgain(t *testing.T) {
	unfit := llmtest.Answer("no JSON")
	provider := scripted(t, append(slices.Repeat([]llmtest.Step{overloaded}, 9), unfit, unfit, overloaded, unfit)...)
	require.ErrorContains(t, run(provider.Environment(), func(ctx workflow.Context) error {
		_, err := workflows.Chat(ctx, withSchema(ageSchema))
		return err
	}), "not valid JSON")
	assert.Len(t, provider.Requests(), 13)
}

func TestValidAnswersPassSchemasThatTheValidatorWouldMisread(t *testing.T) {
	for schema, text := range map[string]string{
		`{"type":"object","properties":{"p":{"type":"number","multipleOf":0.01}}}`: `{"p":19.99}`,
		`{"type":"object","properties":{"p":{"type":"string","nullable":true}}}`:   `{"p":null}`,
		`{"type":"OBJECT","properties":{"p":{"type":"STRING"}}}`:                   `{"p":"x"}`,
		`{"$Ref":"#"}`: `{}`,
	} {
		assert.NoError(t, run(scripted(t, llmtest.Answer(text)).Environment(), func(ctx workflow.Context) error {
			_, err := workflows.Chat(ctx, withSchema(schema))
			return err
		}), schema)
	}
}
