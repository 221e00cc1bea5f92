package llmtest

const (
	unansweredWording = "An assistant message with 'tool_calls' must be followed by tool messages responding to each 'tool_call_id'."
	emptyArrayWording = "Invalid 'messages[{i}].tool_calls': empty array. Expected an array with minimum length 1, but got an empty array instead."
	callParam         = "messages[{i}].tool_calls[{j}]"
	mistralOrder      = "invalid_request_message_order"
)

// The wording, with its misspellings, is the vendors' own.
var profiles = map[Vendor]profile{
	OpenAI: openAIProfile,
	Azure:  openAIProfile,
	Anthropic: {
		dialect{id: "toolu_01**********************", textless: object{}, splitsArguments: true},
		[]check{
			{callFieldUnlike("id", `^[\w-]+$`), codedError("messages.{merged}.content.{block}.tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'")},
			{notAnObject, codedError("messages.{merged}.content.{block}.tool_use.input: Input should be a valid dictionary")},
			{exceptFinal(emptyContent), codedError("messages.{merged}: all messages must have non-empty content except for the optional final assistant message")},
			{repeatedID, codedError("messages.{merged}.content.{block}: `tool_use` ids must be unique")},
			{unmatchedResult, codedError("messages.{merged}.content.0: unexpected `tool_use_id` found in `tool_result` blocks: {id}. " +
				"Each `tool_result` block must have a corresponding `tool_use` block in the previous message.")},
			{unansweredCalls, codedError("messages.{merged}: `tool_use` ids were found without `tool_result` blocks immediately after: {subject}. " +
				"Each `tool_use` block must have a corresponding `tool_result` block in the next message.")},
		},
	},
	Gemini: {
		dialect{id: "function-call-###################", textless: object{}, signs: true, streamsNoIndex: true, streamFinish: "stop"},
		[]check{
			{nullField("function_call", "audio", "extra_content"), geminiError("Value is not a struct: null")},
			{notAnObject, geminiError("Request contains an invalid argument.")},
			{nullContent, geminiError("* GenerateContentRequest.contents[{merged}].parts: contents.parts must not be empty.\n")},
			{unmatchedResult, geminiError("* GenerateContentRequest.contents[{merged}].parts[0].function_response.name: Name cannot be empty.\n")},
			{miscountedResults, geminiError("Please ensure that the number of function response parts is equal to the number of function call parts of the function call turn.")},
			{missingSignature, geminiError("Function call is missing a thought_signature in functionCall parts. This is required for tools to work correctly, " +
				"and missing thought_signature may lead to degraded model performance. Additional data, function call `default_api:{name}` , position {position}. " +
				"Please refer to https://ai.google.dev/gemini-api/docs/thought-signatures for more details.")},
			{foreignSignature, geminiError("Corrupted thought signature.")},
		},
	},
	Groq: {
		dialect{
			id: "fc_%%%%%%%%-%%%%-%%%%-%%%%-%%%%%%%%%%%%", textless: object{}, opening: object{"content": ""},
			reasoning: "reasoning", withReasoning: object{"channel": "analysis"},
		},
		[]check{
			{unknownField(schema{
				"system": {"content", "name"}, "user": {"content", "name"}, "tool": {"content", "name", "tool_call_id"},
				"assistant": {"content", "name", "tool_calls", "function_call", "reasoning"},
			}), groqError("'messages.{i}' : property '{subject}' is unsupported")},
			{nullField("function_call", "tool_calls"), groqError("'messages.{i}.{field}' : Value is not nullable")},
			{missingType, groqError("'messages.{i}.tool_calls.{j}.type' : property 'type' is missing")},
		},
	},
	Cerebras: {
		dialect{id: "%%%%%%%%%", textless: object{}, reasoning: "reasoning"},
		[]check{
			{unknownField(schema{
				"system": {"content", "name"}, "user": {"content", "name"}, "tool": {"content", "name", "tool_call_id"},
				"assistant": {"content", "name", "tool_calls", "reasoning"}, "call": {"id", "type", "function"},
			}), cerebrasError("messages.{i}.{role}.{field}: property 'messages.{i}.{role}.{field}' is unsupported")},
			{missingType, cerebrasError("messages.{i}.assistant.tool_calls.{j}.type: Field required")},
		},
	},
	DeepSeek: {
		dialect{
			id: "call_00_************************", reasoning: "reasoning_content", indexes: true, splitsArguments: true,
			opening: object{"content": nil}, withReasoning: object{"content": nil}, closing: object{"content": "", "reasoning_content": nil},
		},
		[]check{
			{emptyToolCalls, codedError(emptyArrayWording)},
			{nullContent, codedError("Invalid assistant message: content or tool_calls must be set")},
			{repeatedResult, codedError("Duplicate value for 'tool_call_id' of {id} in message[{i}]")},
			{unansweredCalls, codedError(unansweredWording + " (insufficient tool messages following tool_calls message)")},
			{unmatchedResult, codedError("Messages with role 'tool' must be a response to a preceding message with 'tool_calls'")},
			{turnWithoutReasoning, codedError("The `reasoning_content` in the thinking mode must be passed back to the API.")},
		},
	},
	Mistral: {
		dialect{id: "*********", extra: object{"tool_calls": nil, "prefix": false}, opening: object{"content": ""}, indexes: true},
		[]check{
			{unknownField(schema{
				"system": {"content"}, "user": {"content"}, "tool": {"content", "name", "tool_call_id"},
				"assistant": {"content", "tool_calls", "prefix"}, "call": {"id", "type", "function", "index"},
			}), mistralExtraInputs},
			{finalAssistant, mistralError(mistralOrder, "3230", "Expected last role User or Tool (or Assistant with prefix True) for serving but got assistant")},
			{promptAfterResult, mistralError(mistralOrder, "3230", "Unexpected role '{role}' after role 'tool'")},
			{repeatedIDInMessage, mistralError(mistralOrder, "3230", "Duplicate tool call id in assistant message")},
			{unmatchedResult, mistralError(mistralOrder, "3230", "Unexpected tool call id {id} in tool results")},
			{miscountedResults, mistralError(mistralOrder, "3230", "Not the same number of function calls and responses")},
			{emptyContent, mistralError("invalid_request_assistant_message", "3240", "Assistant message must have either content or tool_calls, but not none.")},
			{callFieldUnlike("id", `^[a-zA-Z0-9]{9}$`), mistralError("invalid_function_call", "3280", "Tool call id was {id} but must be a-z, A-Z, 0-9, with a length of 9.")},
			{callFieldUnlike("function.name", `^[\w-]{1,64}$`), mistralError("invalid_function_call", "3280",
				"Function name was {name} but must be a-z, A-Z, 0-9, or contain underscores and dashes, with a maximum length of 64.")},
		},
	},
	Kimi: {
		dialect{id: "functions.{name}:{n}", opening: object{"content": ""}, reasoning: "reasoning_content", indexes: true, splitsArguments: true},
		[]check{
			{emptyContent, briefError("Invalid request: the message at position {i} with role 'assistant' must not be empty")},
			{resultWithoutID, briefError("Invalid request: tool_call_id is not found")},
			{unmatchedResult, briefError("Invalid request: tool_call_id is not found")},
			{unansweredCalls, briefError("Invalid request: an assistant message with 'tool_calls' must be followed by tool messages responding to each 'tool_call_id'. " +
				"The following tool_call_ids did not have response messages: {subject}")},
			{callWithoutReasoning, briefError("thinking is enabled but reasoning_content is missing in assistant tool call message at index {i}")},
		},
	},
	Ollama: {
		dialect{id: "call_%%%%%%%%", opening: object{"content": ""}, reasoning: "reasoning", indexes: true},
		[]check{
			{nullContent, ollamaError("invalid message content type: <nil>")},
			{notAGoMap, ollamaError("invalid tool call arguments")},
		},
	},
	LlamaCpp: {
		dialect{id: "********************************", opening: object{"content": nil}, reasoning: "reasoning_content", splitsArguments: true},
		[]check{
			{absentContent, llamaCppError("Assistant message must contain either 'content' or 'tool_calls'!")},
			{brokenArguments, llamaCppCrash("Failed to parse tool call arguments as JSON: [json.exception.parse_error.101] parse error at line 1, column 1: " +
				"syntax error while parsing value - unexpected end of input; expected '[', '{', or a literal")},
		},
	},
}

var openAIProfile = profile{
	dialect{
		id: "call_************************", extra: object{"refusal": nil, "annotations": []any{}}, textless: object{"content": nil},
		opening: object{"content": "", "refusal": nil}, splitsArguments: true,
	},
	[]check{
		{emptyToolCalls, openAIError("empty_array", "messages[{i}].tool_calls", emptyArrayWording)},
		{missingType, openAIError("missing_required_parameter", callParam+".type", "Missing required parameter: '"+callParam+".type'.")},
		{callFieldUnlike("id", `^.{0,40}$`), openAIError("string_above_max_length", callParam+".id",
			"Invalid '"+callParam+".id': string too long. Expected a string with maximum length 40, but got a string with length {length} instead.")},
		{callFieldUnlike("function.name", `.`), openAIError("empty_string", callParam+".function.name",
			"Invalid '"+callParam+".function.name': empty string. Expected a string with minimum length 1, but got an empty string instead.")},
		{callFieldUnlike("function.name", `^[\w-]+$`), openAIError("invalid_value", callParam+".function.name",
			"Invalid '"+callParam+".function.name': string does not match pattern. Expected a string that matches the pattern '^[a-zA-Z0-9_-]+$'.")},
		{objectArguments, openAIError("invalid_type", callParam+".function.arguments",
			"Invalid type for '"+callParam+".function.arguments': expected a string, but got an object instead.")},
		{nullContent, openAIError(nil, "messages.[{i}].content", "Invalid value for 'content': expected a string, got null.")},
		{resultWithoutCalls, openAIError(nil, "messages.[{i}].role",
			"Invalid parameter: messages with role 'tool' must be a response to a preceeding message with 'tool_calls'.")}, //nolint:misspell // OpenAI's spelling.
		{unmatchedResult, openAIError(nil, "messages.[{i}].tool_call_id", "Invalid parameter: 'tool_call_id' of '{id}' not found in 'tool_calls' of previous message.")},
		{repeatedResult, openAIError(nil, "messages.[{i}].tool_call_id",
			"Invalid parameter: Duplicate value for 'tool_call_id' of '{id}', in messages[{subject}] and messages[{i}].")},
		{unansweredCalls, openAIError(nil, "messages", unansweredWording+" The following tool_call_ids did not have response messages: {subject}")},
	},
}
