package workflows

import (
	"cmp"
	"encoding/json"

	"github.com/sashabaranov/go-openai"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/internal/dialect"
	"github.com/llmretry/llmretry/internal/output"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

const (
	// maxAskedAgain is how often a target is asked to correct an answer.
	maxAskedAgain = 2
	// maxQuotedAnswer bounds what an activity's input repeats of one.
	maxQuotedAnswer = 32 << 10
)

// ChatJSON is [Chat] for an answer in the form of the struct T. It sets the request's
// response_format to T's schema, in which a field's jsonschema tag is its description.
//
// check may be nil. It is workflow code, and its error is quoted to the model like any
// other fault. An answer that stays unfit fails the call with INVALID_OUTPUT, and a
// refusal fails it with CONTENT_FILTER.
func ChatJSON[T any, R ChatRequest](ctx workflow.Context, request R, check func(T) error, opts ...Option) (T, *ChatResult, error) {
	var value T
	schema, err := output.SchemaOf[T]()
	if err != nil {
		return value, nil, invalid("cannot ask for JSON: %v", err)
	}
	decode := func(body json.RawMessage) (err error) {
		var fresh T
		if err = json.Unmarshal(output.JSON(body), &fresh); err == nil && check != nil {
			err = check(fresh)
		}
		if err == nil {
			value = fresh
		}
		return err
	}
	format := openai.ChatCompletionResponseFormat{
		Type: openai.ChatCompletionResponseFormatTypeJSONSchema, JSONSchema: &openai.ChatCompletionResponseFormatJSONSchema{Name: "answer", Schema: schema.JSON},
	}
	checked := false
	result, err := Chat(ctx, request, append([]Option{WithField("response_format", format), func(o *options) {
		o.checkAnswer = func(body json.RawMessage) error {
			err := decode(body)
			checked = err == nil
			return err
		}
	}}, opts...)...)
	if err != nil || checked {
		return value, result, err
	}
	// The policy has checking off, or the model did not answer with text.
	failure := &Error{Stop: policy.NotRetried, Attempts: result.Attempts, Raw: result.Raw}
	if refusal := output.Refusal(result.Raw); refusal != "" {
		failure.Failure = *wire.Refused(classify.ContentFilter, "the model refused: %s", wire.Clip(refusal, 500))
	} else if err := decode(result.Raw); err != nil {
		failure.Failure = *wire.Unfit(wire.Clip(err.Error(), 1<<10))
	} else {
		return value, result, nil
	}
	return value, nil, failure.forTemporal()
}

// checksOutput is true if the call's answer must be the JSON that its request asks for.
func (c *call) checksOutput() bool { return c.asksForJSON && c.policy.Output.Check }

// faultOf returns what is wrong with an answer: by the activity's check, or else by the caller's.
func (c *call) faultOf(result wire.Result) string {
	if result.Unfit != "" || c.checkAnswer == nil || !c.checksOutput() || !output.IsJudged(result.Body) {
		return result.Unfit
	}
	c.leaveLine() // the check may make a call that needs this place
	if err := c.checkAnswer(result.Body); err != nil {
		return wire.Clip(cmp.Or(err.Error(), "it fails a check"), 1<<10)
	}
	return ""
}

// reject logs an answer as unfit. It returns nil if the target is to be asked again, which spends no retry.
func (c *call) reject(body json.RawMessage, fault string) *Error {
	failure, record := wire.Unfit(fault), &c.log[len(c.log)-1]
	record.Code, record.Message = failure.Code, wire.Clip(failure.Message, 500)
	c.allRejections++
	if c.failures.rejections++; c.failures.rejections > maxAskedAgain {
		return &Error{Failure: *failure, Stop: policy.BudgetSpent, Attempts: []policy.Attempt{*record}, Raw: body}
	}
	record.Mend, record.Why, c.made = string(dialect.AskAgain), "asked again", c.made-1
	c.failures.rejected = &output.Rejected{Text: wire.Clip(answer.Text(body), maxQuotedAnswer), Fault: fault}
	return nil
}
