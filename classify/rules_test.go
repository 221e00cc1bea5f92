package classify_test

import (
	"encoding/json"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/llmretry/llmretry/classify"
)

var builtIn *classify.Classifier

// errorBody is the usual error envelope around a message and, if given, a code.
func errorBody(message string, code ...string) string {
	fields := map[string]string{"message": message}
	if len(code) > 0 {
		fields["code"] = code[0]
	}
	body, _ := json.Marshal(map[string]any{"error": fields})
	return string(body)
}

// response takes its headers as names and values in turn.
func response(status int, body string, headers ...string) classify.Response {
	r := classify.Response{Status: status, Header: http.Header{}, Body: []byte(body)}
	for i := 0; i < len(headers); i += 2 {
		r.Header.Add(headers[i], headers[i+1])
	}
	return r
}

type verdict struct {
	name   string
	status int
	body   string
	want   classify.Code
}

var verdicts = map[string][]verdict{
	"billing under any status": {
		{"200", 200, `{"choices":null,"base_resp":{"status_code":1008,"status_msg":"not enough balance"}}`, classify.Quota},
		{"400", 400, errorBody("Your credit balance is too low to use this API.", "invalid_request_error"), classify.Quota},
		{"arrears", 400, errorBody("Access denied: keep the account in good standing.", "Arrearage"), classify.Quota},
		{"usage limits", 400, errorBody("You have reached your specified API usage limits. You will regain access on 2031-03-01 at 00:00 UTC."), classify.Quota},
		{"gateway budget", 400, errorBody("Budget has been exceeded! Current cost: 5.2, Max budget: 5.0"), classify.Quota},
		{"403", 403, `{"error":"Team t1 has used all available credits or reached its monthly spending limit."}`, classify.Quota},
		{"key's cap", 403, errorBody("Key limit exceeded (total limit)."), classify.Quota},
		{"free tier", 403, errorBody("The free tier of the model has been exhausted.", "AllocationQuota.FreeTierOnly"), classify.Quota},
		{"401", 401, errorBody("该令牌额度已用尽"), classify.Quota},
		{"412", 412, errorBody("Account a1 is suspended, possibly for reaching the monthly spending limit."), classify.Quota},
		{"429", 429, errorBody("You exceeded your current quota; check your plan and billing details.", "insufficient_quota"), classify.Quota},
		{"429 from a gateway", 429, errorBody("litellm.RateLimitError: OpenAIException - You exceeded your current quota, see your billing details"), classify.Quota},
		{"prepaid", 429, `{"error":{"message":"Your prepayment credits are depleted.","status":"RESOURCE_EXHAUSTED"}}`, classify.Quota},
		{"spending cap", 429, `{"error":{"message":"Your project has exceeded its monthly spending cap.","status":"RESOURCE_EXHAUSTED"}}`, classify.Quota},
		{"monthly trial", 429, `{"message":"A Trial key is limited to 1000 API calls / month. Upgrade for higher rate limits."}`, classify.Quota},
		{"billing cycle", 403, errorBody("You've reached your usage limit for this billing cycle. Your quota will be refreshed in the next cycle."), classify.Quota},
		{"a wait for those who have paid", 403, errorBody("A valid payment instrument must be on file. If you just added one, try again in 10 minutes."), classify.Quota},
		{"under a minimum", 429, errorBody("Your balance is below $1.", "REQUEST_LIMIT_EXCEEDED"), classify.Quota},
		{"a paid extra", 429, errorBody("Long prompts need extra usage."), classify.Quota},
		{"a month's usage", 429, errorBody("Monthly usage limit reached."), classify.Quota},
		{"500", 500, errorBody("insufficient balance (1008)", "api_error"), classify.Quota},
	},
	"throttles worded as billing": {
		{"payment link", 429, errorBody("Rate limit reached on requests per min (RPM): Limit 3, Used 3, Requested 1. Add a payment method at https://example.com/billing."), classify.RateLimit},
		{"quota per minute", 429, `{"error":{"message":"You exceeded your current quota, check your plan and billing details.","details":[{"violations":[{"quotaId":"InputTokensPerModelPerMinute"}]}]}}`, classify.RateLimit},
		{"Google's quota", 429, `{"error":{"message":"Resource has been exhausted (e.g. check quota).","status":"RESOURCE_EXHAUSTED"}}`, classify.RateLimit},
		{"Alibaba's quota", 429, errorBody("You exceeded your current quota. See https://example.com/error-code#token-limit", "insufficient_quota"), classify.RateLimit},
		{"daily tokens", 429, errorBody("Tokens per day limit exceeded - too many tokens processed.", "token_quota_exceeded"), classify.RateLimit},
		{"trial per minute", 429, `{"message":"A Trial key is limited to 10 API calls / minute."}`, classify.RateLimit},
		{"usage that resets", 429, `{"error":{"type":"usage_limit_reached","message":"Usage limit reached","resets_in_seconds":900}}`, classify.RateLimit},
		{"a subscription's limit", 429, errorBody("You have hit your usage limit."), classify.RateLimit},
		{"a week's limit, with an offer", 429, errorBody("Weekly limit reached. Buy extra usage to go on."), classify.RateLimit},
		{"an offer in Chinese", 429, errorBody("请求太频繁,请充值以提高等级"), classify.RateLimit},
		{"dated reset", 429, errorBody("Monthly limit exhausted. It will reset at 2030-02-01 08:00:00"), classify.RateLimit},
		{"reserved credit", 402, errorBody("This would exceed your available credits given your in-flight requests."), classify.RateLimit},
		{"low credit", 429, `{"detail":"Request was throttled. Your rate limit is 6 requests per minute while you have less than $5 in credit."}`, classify.RateLimit},
	},
	"requests that can never fit": {
		{"more than the limit", 429, errorBody("Tokens per min (TPM): Limit 10,000, Requested 12,500. Please try again in 15s."), classify.RequestTooLarge},
		{"413", 413, errorBody("Request too large for model m on tokens per minute (TPM)", "rate_limit_exceeded"), classify.RequestTooLarge},
		{"zero in words", 429, errorBody("Quota exceeded for metric: requests, limit: 0, model: m. Please retry in 31s."), classify.Quota},
		{"zero tokens", 429, errorBody("This would exceed your rate limit of 0 input tokens per minute."), classify.Quota},
		{"zero in a field", 429, `{"error":{"message":"Quota exceeded per minute","details":[{"metadata":{"quota_limit_value":"0"}}]}}`, classify.Quota},
		{"no allowance at all", 429, errorBody("This model has no free tier. Retry in 9s."), classify.Quota},
		{"a fraction is not zero", 429, errorBody("Rate limit: 0.5 requests per second"), classify.RateLimit},
		{"fits once the window moves", 429, errorBody("Tokens per min: Limit 9000, Used 8000, Requested 8500."), classify.RateLimit},
	},
	"transient under a 4xx": {
		{"concurrency", 403, errorBody("Too many concurrent requests for this key.", "permission_error"), classify.RateLimit},
		{"rate", 400, errorBody("Rate limit exceeded", "invalid_request_error"), classify.RateLimit},
		{"RPM", 403, `{"code":30011,"message":"RPM limit exceeded. Complete identity verification to lift it."}`, classify.RateLimit},
		{"degraded", 400, `{"title":"Bad Request","detail":"Function id 'f': DEGRADED function cannot be invoked"}`, classify.Server},
		{"lost upstream", 400, `{"error":"Post \"http://127.0.0.1:4100/tokenize\": read tcp 127.0.0.1:5: connection reset by peer"}`, classify.Server},
		{"lost runner", 400, `{"error":"do embedding request: Post \"http://127.0.0.1:4100/embedding\": EOF"}`, classify.Server},
		{"lost database", 401, errorBody("Authentication Error, All connection attempts failed"), classify.Server},
		{"slow file", 400, errorBody("Fetching the image URL timed out", "invalid_image_url"), classify.Timeout},
		{"full disk", 400, errorBody("Invalid request: write /tmp/body: no space left on device"), classify.Server},
		{"a runtime's one word", 400, `{"error":"aborted"}`, classify.Server},
		{"evicted model", 400, `{"error":"The model was unloaded."}`, classify.Server},
		{"model's bad tool call", 400, errorBody("Adjust your prompt.", "tool_use_failed"), classify.Server},
		{"waiting requests", 400, errorBody("Too many queued requests"), classify.RateLimit},
		{"flex capacity", 498, errorBody("Flex tier is full", "capacity_exceeded"), classify.Server},
		{"model timeout", 408, `{"message":"Model has timed out in processing the request."}`, classify.Timeout},
		{"failed dependency", 424, `{"message":"The system encountered an unexpected error during processing."}`, classify.Server},
		{"tokens as a rate", 429, `{"message":"Too many tokens, please wait before trying again."}`, classify.RateLimit},
		{"advice to shorten", 429, errorBody("This would exceed 20,000 input tokens per minute. Reduce the prompt length or the maximum tokens requested."), classify.RateLimit},
	},
	"permanent under a 5xx": {
		{"overflow", 500, errorBody("Context size has been exceeded.", "server_error"), classify.ContextWindowExceeded},
		{"long input", 500, `{"error":"the input length exceeds the context length"}`, classify.ContextWindowExceeded},
		{"batch size", 500, errorBody("input is too large to process. increase the physical batch size"), classify.ContextWindowExceeded},
		{"template", 500, errorBody("Conversation roles must alternate user/assistant at row 4"), classify.InvalidRequest},
		{"flag", 500, errorBody("tools param requires --jinja flag"), classify.InvalidRequest},
		{"JSON", 500, errorBody("[json.exception.parse_error.101] parse error at line 1"), classify.InvalidRequest},
		{"an orphaned tool result", 500, errorBody("Got a tool result without its call"), classify.InvalidRequest},
		{"no user turn", 500, errorBody("There is no user message to answer"), classify.InvalidRequest},
		{"a value's range", 500, errorBody("temperature is out of range"), classify.InvalidRequest},
		{"a broken model file", 500, `{"error":"runner exited: error loading model: bad magic"}`, classify.NotFound},
		{"no backend can load it", 500, errorBody("We could not load the model with any backend"), classify.NotFound},
		{"a model the gateway lacks", 500, errorBody("Model m is not configured here"), classify.NotFound},
		{"a key the gateway lacks", 500, errorBody("UPSTREAM_API_KEY is not set"), classify.Auth},
		{"no route for the model", 502, errorBody("unknown provider for m"), classify.NotFound},
		{"no vision", 500, errorBody("image input is not supported"), classify.InvalidRequest},
		{"memory", 500, `{"error":"model requires more system memory (9 GiB) than is available (4 GiB)"}`, classify.InvalidRequest},
		{"moderation", 500, errorBody("rejected", "sensitive_words_detected"), classify.ContentFilter},
		{"unknown model", 500, errorBody("model 'm' not found"), classify.NotFound},
		{"no channel", 503, errorBody("当前分组 vip 下对于模型 m 无可用渠道"), classify.NotFound},
		{"bad key", 500, errorBody("AuthenticationError: Incorrect API key provided"), classify.Auth},
		{"connection error in name only", 500, errorBody("litellm.APIConnectionError: m does not support tools"), classify.InvalidRequest},
	},
	"transient under a 5xx, despite its words": {
		{"upstream's bad JSON", 500, errorBody("invalid character '<' looking for beginning of value", "bad_response_body"), classify.Server},
		{"invalid response", 502, errorBody("The proxy received an invalid response from the upstream server"), classify.Server},
		{"model's bad tool call", 500, `{"error":"error parsing tool call: raw='{\"a\": must be', err=unexpected end"}`, classify.Server},
		{"a server's bug", 500, errorBody("panic: index out of range [3] in tokenizer"), classify.Server},
		{"no tool call made", 502, errorBody("The tool call ended without its arguments"), classify.Server},
		{"a GPU's fault", 500, errorBody("CUDA error: the operation is not supported"), classify.Server},
		{"an apology", 500, errorBody("We should be up again soon"), classify.Server},
		{"upstream's bad answer", 502, errorBody("The backend returned invalid JSON"), classify.Server},
		{"no room to load", 500, errorBody("error loading model: out of memory"), classify.Server},
		{"a load cancelled", 500, errorBody("failed to load model: context canceled"), classify.Server},
		{"a field lost on the way back", 502, errorBody("Bad chunk: missing field `id`"), classify.Server},
		{"a server's own data", 500, errorBody("invalid input tensor"), classify.Server},
		{"a locked table", 500, errorBody("Reading the account: database is locked"), classify.Server},
		{"a stopped engine", 500, errorBody("The engine is no longer alive"), classify.Server},
		{"auth service", 503, errorBody("Authentication service is temporarily unavailable"), classify.Server},
		{"filter down", 500, errorBody("The moderation service timed out", "content_filter_error"), classify.Timeout},
		{"loading", 503, errorBody("Loading model", "unavailable_error"), classify.Server},
		{"context deadline", 500, errorBody("context deadline exceeded"), classify.Timeout},
		{"out of memory", 500, errorBody("CUDA out of memory. Tried to allocate 2 GiB"), classify.Server},
	},
	"errors inside a 200": {
		{"status as a code", 200, `{"error":{"code":502,"message":"Provider failed"}}`, classify.Server},
		{"a string", 200, `{"error":"The service is temporarily unavailable."}`, classify.Server},
		{"flat", 200, `{"code":401,"msg":"expired","success":false}`, classify.Auth},
		{"Baidu", 200, `{"error_code":18,"error_msg":"Open api qps request limit reached"}`, classify.RateLimit},
		{"in a choice", 200, `{"choices":[{"message":{"content":"Half an"},"error":{"code":429,"message":"Slow"}}]}`, classify.RateLimit},
		{"finish reason", 200, `{"choices":[{"message":{"content":"insufficient balance"},"finish_reason":"error"}]}`, classify.Server},
		{"a failure renamed stop", 200, `{"choices":[{"message":{"content":"Half"},"finish_reason":"stop","native_finish_reason":"network_error"}]}`, classify.Server},
		{"failed response", 200, `{"object":"response","status":"failed","instructions":"invalid api key","error":{"code":"server_error","message":"Oops"}}`, classify.Server},
		{"in flat fields", 200, `{"choices":null,"error_message":"The prompt is too long"}`, classify.ContextWindowExceeded},
		{"in a wrapper", 200, `{"data":{"error":{"detail":"Unsafe content"}}}`, classify.ContentFilter},
		{"unheard of", 200, errorBody("The flux capacitor is sulking"), classify.Unknown},
	},
	"odd envelopes": {
		{"array", 400, `[{"error":{"message":"API key expired. Renew it.","status":"INVALID_ARGUMENT"}}]`, classify.Auth},
		{"list of errors", 400, `{"errors":[{"code":5007,"message":"No such model m"}],"success":false}`, classify.NotFound},
		{"bare string", 400, `"prompt is too long"`, classify.ContextWindowExceeded},
		{"object as the message", 422, `{"message":{"detail":[{"type":"extra_forbidden","loc":["body","timeout"],"msg":"Extra inputs are not permitted"}]}}`, classify.InvalidRequest},
		{"capitals", 400, `{"Error":{"Code":"Throttling","Message":"Rate exceeded"}}`, classify.RateLimit},
		{"unknown keys", 400, `{"why":"the server is overloaded"}`, classify.Server},
		{"HTML", 413, `<html><head><title>413 Request Entity Too Large</title></head></html>`, classify.RequestTooLarge},
		{"HTML boilerplate", 403, `<!DOCTYPE html><title>Attention Required</title><p>If the connection timed out, try again later</p>`, classify.Auth},
		{"plain text", 503, "no healthy upstream", classify.Server},
		{"an event", 400, "event:error\ndata:{\"code\":\"Throttling\",\"message\":\"Requests throttling triggered.\"}\n\n", classify.RateLimit},
		{"cut off", 429, `{"error":{"message":"Insufficient balance, please`, classify.Quota},
		{"byte-order mark", 429, "\ufeff" + errorBody("Insufficient balance"), classify.Quota},
	},
	"causes nested by a gateway": {
		{"raw JSON", 400, `{"error":{"message":"Provider returned error","code":400,"metadata":{"raw":"{\"error\":{\"message\":\"Input is too long\"}}"}}}`, classify.ContextWindowExceeded},
		{"JSON in prose", 500, errorBody(`Upstream said: {"error":{"code":429,"message":"No"}} (attempt 1)`), classify.RateLimit},
		{"Python's repr", 500, errorBody(`Error code: 400 - {'error': {'message': 'No thanks'}}`), classify.InvalidRequest},
		{"status in a field", 400, `{"error":{"message":"Call failed","details":{"status_code":503}}}`, classify.Server},
		{"status in words", 400, errorBody("bad response status code 502"), classify.Server},
		{"status in brackets", 500, errorBody("[pool/m] [404]: no"), classify.NotFound},
		{"an index is no status", 500, errorBody("Lost slots[404] in the night"), classify.Server},
		{"status by name", 200, `{"code":500,"msg":"404 NOT_FOUND","success":false}`, classify.NotFound},
		{"an upstream's failure with its cause", 400, errorBody("Upstream request failed: odd seed"), classify.InvalidRequest},
		{"other providers' errors", 429, `{"error":{"message":"No","metadata":{"previous_errors":[{"code":402,"message":"Insufficient credits"}]}}}`, classify.RateLimit},
	},
	"misleading fields, numbers and Chinese": {
		{"busy typed as invalid", 400, errorBody("Server is too busy", "invalid_request_error"), classify.Server},
		{"saturated typed as missing", 429, errorBody("上游负载已饱和", "model_not_found"), classify.Server},
		{"a ban as a throttle", 429, errorBody("Your access has been revoked."), classify.Auth},
		{"number alone", 429, errorBody("-", "1113"), classify.Quota},
		{"filter number", 400, errorBody("-", "1301"), classify.ContentFilter},
		{"balance", 429, errorBody("您的账户已欠费,请充值后重试。"), classify.Quota},
		{"concurrency", 400, errorBody("当前API并发数过高,请降低并发"), classify.RateLimit},
		{"window", 429, errorBody("已达到 5 小时的使用上限。"), classify.RateLimit},
		{"moderation", 400, errorBody("输入可能包含不安全或敏感内容"), classify.ContentFilter},
		{"overflow", 400, errorBody("输入长度超过模型的上下文限制"), classify.ContextWindowExceeded},
		{"key", 200, `{"success":false,"message":"无效的令牌"}`, classify.Auth},
		{"parameter", 500, errorBody("参数有误,请稍后重试"), classify.InvalidRequest},
	},
	"words that collide": {
		{"timeout as a parameter", 400, errorBody("Unrecognized request argument supplied: request_timeout"), classify.InvalidRequest},
		{"rate limit as a parameter", 400, errorBody("Unknown parameter: 'rate_limit'."), classify.InvalidRequest},
		{"timeout's value", 400, errorBody("request timeout must be a number"), classify.InvalidRequest},
		{"a runtime's word in a sentence", 400, errorBody("The string is not terminated"), classify.InvalidRequest},
		{"calls to tools", 400, errorBody("Too many tool calls in one message"), classify.InvalidRequest},
		{"500 tokens", 400, errorBody("The tool returned 500 tokens, which is odd"), classify.InvalidRequest},
		{"try again", 400, errorBody("Your prompt was flagged as violating our usage policy. Please try again later."), classify.ContentFilter},
		{"try again with less", 400, errorBody("Your input exceeds the context window of this model. Adjust it and try again."), classify.ContextWindowExceeded},
		{"output limit", 400, errorBody("max_tokens: 90000 > 64000, which is the maximum allowed number of output tokens"), classify.InvalidRequest},
		{"context window in passing", 400, errorBody("`max_tokens` must be at most 8192, which is less than the `context_window`"), classify.InvalidRequest},
		{"model in passing", 400, errorBody("Unsupported value: 'temperature' does not support 0 with this model."), classify.InvalidRequest},
		{"a linked file's status", 400, errorBody("Could not fetch the image: status code 403"), classify.InvalidRequest},
		{"a link about limits", 404, errorBody("Nothing here. See https://example.com/docs/rate-limits."), classify.NotFound},
		{"credits in passing", 403, errorBody("Your input was flagged. No credits were charged."), classify.ContentFilter},
		{"echoed prompt", 400, errorBody(`[{'msg': 'Field required', 'input': {'content': 'my credit balance is too low'}}]`), classify.InvalidRequest},
		{"echoed field", 400, `{"detail":[{"msg":"No","input":{"message":"rate limit"}}]}`, classify.InvalidRequest},
		{"quota project", 403, errorBody("This API requires a quota project, which is not set."), classify.Auth},
		{"safety as a setting", 400, errorBody("Invalid value at 'safety_settings[0].threshold'"), classify.InvalidRequest},
	},
	"limits counted in money": {
		{"a day's budget", 429, errorBody("The daily budget of this key is exceeded."), classify.RateLimit},
		{"today's credits", 402, errorBody("No credits remain for today."), classify.RateLimit},
		{"credits that refill", 403, errorBody("Out of credits. They refill in 2 hours."), classify.RateLimit},
		{"a month's budget", 429, errorBody("Monthly budget exceeded. It will reset in 9 days."), classify.Quota},
		{"a gateway's own cooldown", 403, errorBody("Credits exhausted (reset after 2m)"), classify.Quota},
		{"a request for money", 429, errorBody("Top up your account to go on."), classify.Quota},
		{"an offer of money's worth", 429, errorBody("Slow down, or top up to go faster."), classify.RateLimit},
		{"a plan's pace", 429, errorBody("Your plan does not allow 3 concurrent requests; the limit is 2."), classify.RateLimit},
		{"a budget for thought", 400, errorBody("The thinking budget exceeded what this model offers."), classify.InvalidRequest},
		{"a block for haste", 429, errorBody("Your account is temporarily blocked."), classify.RateLimit},
	},
	"overflow in many words": {
		{"token count", 400, errorBody("The input token count (9000) exceeds the maximum number of tokens allowed (8192)."), classify.ContextWindowExceeded},
		{"prompt length", 400, errorBody("This model's maximum prompt length is 4096 but the request contains 5000 tokens."), classify.ContextWindowExceeded},
		{"token limit", 400, errorBody("Invalid request: Your request exceeded model token limit: 8192"), classify.ContextWindowExceeded},
		{"sum", 422, errorBody("Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096."), classify.ContextWindowExceeded},
		{"range", 400, errorBody("InternalError.Algo.InvalidParameter: Range of input length should be [1, 30720]"), classify.ContextWindowExceeded},
		{"too many", 400, `{"message":"too many tokens: the prompt cannot exceed 4081"}`, classify.ContextWindowExceeded},
		{"a batch", 400, errorBody("At most 9000 tokens are allowed per batch."), classify.ContextWindowExceeded},
		{"no room", 400, errorBody("max_tokens must be at least 1, got -7."), classify.ContextWindowExceeded},
		{"bytes are not tokens", 400, errorBody("messages.0.content.1.image: image exceeds 5 MB maximum"), classify.RequestTooLarge},
	},
}

func TestVerdicts(t *testing.T) {
	for kind, cases := range verdicts {
		for _, tt := range cases {
			t.Run(kind+"/"+tt.name, func(t *testing.T) {
				f := builtIn.Response(response(tt.status, tt.body))
				require.NotNil(t, f)
				assert.Equal(t, tt.want, f.Code, "rule %s on %q", f.Rule, f.Message)
				assert.Equal(t, tt.status, f.Status)
			})
		}
	}
}

// Every subject of a group pairs with every state, under any status that a provider may give it.
func TestTermsCombine(t *testing.T) {
	for want, tt := range map[classify.Code]struct{ subjects, states []string }{
		classify.Quota:                 {[]string{"Your balance", "The wallet", "Team credit", "账户余额"}, []string{"is depleted", "ran out", "is negative", "已用完"}},
		classify.RateLimit:             {[]string{"Requests", "Your calls", "调用"}, []string{"come too often", "arrive too rapidly", "过快"}},
		classify.Auth:                  {[]string{"Your key", "The access token", "密钥"}, []string{"is wrong", "was revoked", "已过期"}},
		classify.NotFound:              {[]string{"Model m", "The deployment", "模型"}, []string{"was discontinued", "is not installed", "已下架"}},
		classify.ContextWindowExceeded: {[]string{"The history", "Your input", "对话"}, []string{"length is greater than 4096", "长度超出限制"}},
	} {
		for _, subject := range tt.subjects {
			for _, state := range tt.states {
				for _, status := range []int{200, 400, 500} {
					message := subject + " " + state
					assert.Equal(t, want, builtIn.Response(response(status, errorBody(message))).Code, "%d %s", status, message)
				}
			}
		}
	}
}

func TestSpecificStatusOverridesAnAmbiguousMessage(t *testing.T) {
	for message, tt := range map[string]struct {
		vague, telling int
		hint, want     classify.Code
	}{
		"The first role has to be user":       {500, 502, classify.InvalidRequest, classify.Server},
		"Expecting ',' delimiter: line 2":     {500, 503, classify.InvalidRequest, classify.Server},
		"This text is too big":                {500, 503, classify.ContextWindowExceeded, classify.Server},
		"InternalServerError: please sign in": {500, 502, classify.Auth, classify.Server},
		"The worker is restarting":            {400, 404, classify.Server, classify.NotFound},
		"Upstream request failed":             {400, 401, classify.Server, classify.Auth},
	} {
		assert.Equal(t, tt.hint, builtIn.Response(response(tt.vague, errorBody(message))).Code, message)
		assert.Equal(t, tt.want, builtIn.Response(response(tt.telling, errorBody(message))).Code, message)
	}
}

func TestStatusAlone(t *testing.T) {
	for status, want := range map[int]classify.Code{
		302: classify.NotFound, 400: classify.InvalidRequest, 401: classify.Auth, 402: classify.Quota,
		403: classify.Auth, 404: classify.NotFound, 408: classify.Timeout, 409: classify.Server,
		413: classify.RequestTooLarge, 422: classify.InvalidRequest, 429: classify.RateLimit, 500: classify.Server,
		501: classify.InvalidRequest, 502: classify.Server, 503: classify.Server, 504: classify.Timeout,
		524: classify.Timeout, 529: classify.Server,
	} {
		assert.Equal(t, want, builtIn.Response(classify.Response{Status: status}).Code, "status %d", status)
	}
}

func TestHeadersAsEvidence(t *testing.T) {
	for name, tt := range map[string]struct {
		response classify.Response
		want     classify.Code
	}{
		"a wait on a 403":           {response(403, "", "Retry-After", "30"), classify.RateLimit},
		"a wait on an empty wallet": {response(429, errorBody("Insufficient balance"), "Retry-After", "30"), classify.Quota},
		"x-should-retry is ignored": {response(529, errorBody("Overloaded"), "X-Should-Retry", "false"), classify.Server},
		"a limit of zero":           {response(429, "", "X-Ratelimit-Limit-Req-Minute", "0"), classify.Quota},
		"one unused dimension":      {response(429, "", "X-Ratelimit-Limit-Tokens", "0", "X-Ratelimit-Limit-Requests", "60"), classify.RateLimit},
		"Bedrock's error type":      {response(400, `{"message":"No"}`, "X-Amzn-Errortype", "ThrottlingException:http://example.com/"), classify.RateLimit},
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, tt.want, builtIn.Response(tt.response).Code) })
	}
}

func TestSuccessesAreNotFailures(t *testing.T) {
	for name, body := range map[string]string{
		"text about errors":  `{"choices":[{"message":{"content":"{\"error\":{\"message\":\"rate limit\"}}"},"finish_reason":"stop"}]}`,
		"null error":         `{"object":"response","status":"completed","error":null,"output":[]}`,
		"empty error":        `{"error":{"code":0,"message":""},"choices":[{}]}`,
		"vendor's success":   `{"choices":[{}],"base_resp":{"status_code":0,"status_msg":"success"}}`,
		"zeros for success":  `{"code":"000000","msg":"fine","choices":[]}`,
		"null in quotes":     `{"error":"None","choices":[{}]}`,
		"blank error fields": `{"choices":[],"error_message":"","error_type":null,"data":{"error":null}}`,
		"a note on a retry":  `{"error_message":"first try failed","choices":[{"message":{"content":"Hi"}}]}`,
		"flat success":       `{"code":200,"message":"done"}`,
		"a tool that failed": `{"status":"completed","output":[{"type":"mcp_call","status":"failed","error":"timeout"}]}`,
		"plain text":         "error: rate limit",
	} {
		t.Run(name, func(t *testing.T) { assert.Nil(t, builtIn.Response(response(200, body))) })
	}
}
