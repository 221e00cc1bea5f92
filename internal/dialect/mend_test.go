package dialect

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/llmretry/llmretry/policy"
)

func TestDiagnose(t *testing.T) {
	messages := linesOf(`{"role":"developer","content":"Be brief.","cache_control":{"type":"ephemeral"}}`, thought, result("functions.f:0", `"x"`),
		`{"role":"assistant","content":"hi","reasoning":"hm","prefix":true}`)
	author, other, stored := recipient(own, own), recipient(backup, own), recipient(own, caller)
	for _, tc := range []struct {
		to      Recipient
		refusal string
		mends   string
	}{
		{author, `messages.1.assistant.reasoning_content: property 'messages.1.assistant.reasoning_content' is unsupported`, "drop:reasoning_content"},
		{author, `Extra inputs are not permitted, field: 'messages[3].reasoning'; Extra inputs are not permitted, field: 'messages[3].prefix'`, "drop:reasoning drop:prefix"},
		{author, `Tool call id was functions.f:0 but must be a-z, A-Z, 0-9, with a length of 9.`, "portable-ids"},
		{author, `messages.1.content.0.tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'`, "portable-ids"},
		{author, `Invalid 'messages[1].tool_calls[0].id': string too long.`, "portable-ids"},
		{author, `Extra inputs are not permitted, field: 'messages[3].reasoning', value: 'In response to the message, I look.'`, "drop:reasoning"},
		{author, `Extra inputs are not permitted, field: 'messages[3].reasoning', value: 'It is missing a signature.'`, "drop:reasoning"},
		{author, `litellm.BadRequestError: BedrockException: messages.1.content.0.thinking.signature: Field required`, "drop-signature"},
		{author, `Corrupted thought signature.`, "drop-signature"},
		{other, `Function call is missing a thought_signature in functionCall parts.`, "add-signature"},
		{other, "The `reasoning_content` in the thinking mode must be passed back to the API.", "add-reasoning"},
		{author, `thinking is enabled but reasoning_content is missing in assistant tool call message at index 3`, "add-reasoning"},
		{other, `Type mismatch of '/messages/1/content', 'string' not in 'null'`, "text-for-null"},
		{other, "messages[0].role: unknown variant `developer`", "system-role"},
		{other, `property 'cache_control' is unsupported`, "drop:cache_control"},
		{recipient(own, own, AddSignature, DropSignature), `Function call is missing a thought_signature`, "add-signature"},
		{stored, `property 'channel' is unsupported`, "drop:channel callers-too"},

		// What only the caller can put right, and what a mend has not cured.
		{author, `Unsupported value: 'temperature' does not support 0 with reasoning models.`, ""},
		{author, `temperature is not supported. See https://platform.openai.com/docs/guides/reasoning`, ""},
		{author, `property 'cache_control' is unsupported`, ""},
		{author, "messages[0].role: unknown variant `developer`", ""},
		{author, `An assistant message with 'tool_calls' must be followed by tool messages responding to each 'tool_call_id'.`, ""},
		{stored, `property 'prefix' is unsupported`, ""},
		{other, `Tool call id was X but must be 40 characters long.`, ""},
		{recipient(own, own, DropSignature), `messages.1.content.0.thinking.signature: Field required`, ""},
		{recipient(own, own, DropSignature, AddSignature), `Corrupted thought signature.`, ""},
		{recipient(own, own, "drop:reasoning"), `Unrecognized request argument supplied: 'reasoning'`, ""},
	} {
		assert.Equal(t, tc.mends, Spell(Diagnose(tc.to, messages, tc.refusal)), tc.refusal)
	}
}

func TestAuthorRefusesTheNameThatItMadeUp(t *testing.T) {
	messages := linesOf(strings.Replace(calling("a", `"{}"`), `"f"`, `"multi_tool_use.parallel"`, 1), result("a", `"x"`))
	for _, refusal := range []string{
		`Invalid 'messages[0].tool_calls[0].function.name': string does not match pattern.`,
		`Function name was multi_tool_use.parallel but must be a-z, A-Z, 0-9, or contain underscores and dashes`,
		`Value at 'messages.1.member.content.1.member.toolUse.name' failed to satisfy constraint`,
	} {
		assert.Equal(t, []Mend{PortableNames}, Diagnose(recipient(own, own), messages, refusal), refusal)
	}
	assert.Contains(t, string(render(recipient(own, own, PortableNames), messages)), `"multi_tool_use_parallel"`)
}

func TestLearnedFollowsTheLog(t *testing.T) {
	earlier := Learned{{own, []Mend{PortableIDs, AddReasoning}}}
	learned := earlier.With([]policy.Attempt{{Target: own, Mend: "drop:a portable-ids"}, {Target: backup, Mend: "new-key"}, {Target: backup}})
	assert.Equal(t, Learned{{own, []Mend{AddReasoning, "drop:a", PortableIDs}}}, learned)
	assert.Equal(t, []Mend{PortableIDs, AddReasoning}, earlier.For(own))
}
