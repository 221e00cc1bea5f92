package classify_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/llmretry/llmretry/classify"
)

func assertCodes(t *testing.T, statuses []int, wants map[classify.Code][]string) {
	t.Helper()
	for want, messages := range wants {
		for _, message := range messages {
			for _, status := range statuses {
				f := builtIn.Response(response(status, errorBody(message)))
				assert.Equal(t, want, f.Code, "rule %s on %d %s", f.Rule, status, message)
			}
		}
	}
}

func TestIncidentalWordsDoNotOverrideAnOutage(t *testing.T) {
	for _, message := range []string{
		"connect: invalid argument",
		"dial tcp [fe80::1]:443: connect: invalid argument",
		"Billing service is temporarily unavailable, payment lookup failed",
		"Payment lookup failed",
		"Could not verify the subscription: billing backend closed the connection",
		"Unable to validate API key: missing reply from the key store",
		"rpc error: invalid argument",
		"Unexpected field in frame header",
		"The pool size must be positive",
		"TLS version not supported by the peer",
		"Connection refused: permission denied by the sidecar",
		"The deployment is restarting, route not found",
		"Endpoint not found, please try again shortly",
		"Access denied temporarily while we migrate",
		"No reply came. Make sure your account has enough funds and no unpaid invoice.",
		"It failed, possibly because the prompt is too long",
		"context canceled: the call took too long",
		"The moderation service is down, so the request was rejected by the safety layer",
		"鉴权服务暂时不可用，认证失败",
	} {
		for _, status := range []int{502, 503, 504} {
			f := builtIn.Response(response(status, errorBody(message)))
			assert.True(t, f.Code.Transient(), "%s by rule %s on %d %s", f.Code, f.Rule, status, message)
		}
	}
}

func TestWrappedCauseOverridesAnOutage(t *testing.T) {
	assertCodes(t, []int{502, 503}, map[classify.Code][]string{
		classify.Quota: {
			"Upstream unavailable: insufficient balance. Try again later.",
			"Billing service error: the wallet is empty",
			"Service Unavailable: your subscription has expired",
			"You exceeded your current quota, please check your plan and billing details.",
		},
		classify.ContextWindowExceeded: {
			"stream disconnected: the input exceeds the context window",
			"Bad Gateway: too many input tokens",
		},
		classify.InvalidRequest: {
			"Bad Gateway: unsupported parameter: top_k",
			"upstream status 400: invalid argument",
			"Nope at row 3, column 9: {% if x %}",
		},
		classify.Auth:            {"Upstream said: incorrect API key"},
		classify.NotFound:        {"Model m does not exist", "No available channel for m, try again later"},
		classify.ContentFilter:   {"Blocked by the content policy. Try again later."},
		classify.RequestTooLarge: {"The request body is over the 4 MiB limit"},
	})
	typed := builtIn.Response(response(502, errorBody("Unknown field: seed", "invalid_request_error")))
	assert.Equal(t, classify.InvalidRequest, typed.Code)
}

func TestCheckThatCouldNotRunIsTransient(t *testing.T) {
	assertCodes(t, []int{400, 402, 403, 500}, map[classify.Code][]string{
		classify.Server: {"The billing service is unreachable, so the payment failed", "Key store offline: API key not found"},
		classify.Quota:  {"Insufficient balance, service unavailable", "余额不足，服务不可用"},
	})
	assert.Equal(t, classify.Server, builtIn.Response(response(503, errorBody("Could not load the account", "billing_error"))).Code)
}

func TestIncidentalWordsDoNotOverrideARejection(t *testing.T) {
	assertCodes(t, []int{400, 422}, map[classify.Code][]string{classify.InvalidRequest: {
		"Send the signature back; leaving it out may lead to degraded answers",
		"Quality is degraded at this resolution",
		"Use streaming for so long an answer, otherwise the request timeout will hit",
		"Split the batch to avoid rate limits",
		"This setting can cause an overloaded decoder. Remove it.",
		"The fast service is not available for this output format",
		"Upstream check of the tool list failed",
		"Upstream error",
		"Nothing is called 'get_rate_limit'",
		"The name `daily_report_of_all_regions` exceeds the maximum of 16",
		"Duplicate tool name: server_busy_probe",
		"The schema of tool connection_reset is invalid",
		"Could not get a response from the server that hosts the image",
	}})
	assertCodes(t, []int{400, 403}, map[classify.Code][]string{classify.Auth: {"The service is unavailable in your territory"}})
}

func TestTransientFaultOverridesARejection(t *testing.T) {
	assertCodes(t, []int{400}, map[classify.Code][]string{
		classify.Server: {
			"Unable to obtain a reply from the backend",
			"Error reading the upstream response",
			"The gateway could not contact the provider",
			"Failed to forward the request",
			"No answer received from the origin",
			"The model server hung up",
			"Provider connection failure",
			"上游未响应",
			"The backend sent an empty body",
			"The backend gave a malformed reply",
			"The stream ended prematurely",
			"Calling the upstream service failed (request id: 7)",
			"The cluster is degraded",
			"write: no route to host",
			"Tools are required to wait: the engine is temporarily overloaded",
			"Got {'kind': 'overloaded'}",
		},
		classify.RateLimit: {
			"You must not exceed 10 messages per minute",
			"To prevent abuse, you are rate limited",
			"Upstream said 'rate_limit_exceeded'",
		},
	})
}

func TestTemplateFailures(t *testing.T) {
	assertCodes(t, []int{200, 400, 500}, map[classify.Code][]string{classify.InvalidRequest: {
		"Pick one of the two! at row 12, column 40",
		"Too many requests for tools: {%- if calls | length > 1 %}",
		"While executing FilterExpression at line 7, column 2 in source: no such filter",
		`template: :9:14: executing "" at <.Tools>: nil pointer`,
		"Failed to render the template: odd item",
		"Cannot mix text and tool calls",
		"An assistant message came, but nobody had asked",
		"Unexpected system message",
	}})
	assertCodes(t, []int{500}, map[classify.Code][]string{classify.Server: {
		"Failed to store the assistant message",
		"Failed to apply the template: connection reset",
		"The model did not return an assistant message",
		"[Errno 22] Invalid argument",
	}})
}

func TestByteLimits(t *testing.T) {
	assertCodes(t, []int{400, 500}, map[classify.Code][]string{
		classify.RequestTooLarge: {
			"Over the limit on bytes in a request: 1048576",
			"At most 20MB may be sent in one payload",
			"An attachment must be smaller than 5mb",
			"The maximum body size is 1000000",
			"Request length exceeds 4194304 bytes",
			"Content-Length is above the limit",
			"Buffering the body: length limit exceeded",
			"grpc: got a message larger than max (9 vs. 4)",
			"请求体最大 6291456 字节",
		},
		classify.ContextWindowExceeded: {"The input of 9000 bytes exceeds the limit of 2048 tokens"},
		classify.Server:                {"The request failed to allocate 900 MB: over the memory limit"},
		classify.RateLimit:             {"Upload limit of 50 MB per minute exceeded"},
	})
}
