package classify_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/llmretry/llmretry/classify"
)

func TestDocumentedCodeOutranksTheMessage(t *testing.T) {
	const throttle, bill = "Rate limit reached for today", "You have hit your monthly quota"
	for _, tt := range []struct {
		status        int
		code, message string
		want          classify.Code
	}{
		{429, "enforced_spend_limit_reached", throttle, classify.Quota},
		{429, "contract_spend_limit_reached", throttle, classify.Quota},
		{429, "organization_usage_limit_exceeded", throttle, classify.Quota},
		{429, "project_spend_limit_exceeded", throttle, classify.Quota},
		{429, "CommodityNotPurchased", throttle, classify.Quota},
		{400, "blocked_api_access", throttle, classify.Quota},
		{429, "ramp_limit_exceeded", bill, classify.RateLimit},
		{429, "slow_down", bill, classify.RateLimit},
		{400, "organization_on_hold", "Try again later", classify.Auth},
		{403, "3023", "Service unavailable", classify.Auth},
		{403, "MPAgreementBeingCreated", "Not authorized yet", classify.Server},
		{200, "spii", "Something went wrong", classify.ContentFilter},
		{400, "malformed_tool_call", "Invalid JSON", classify.Server},
	} {
		body := fmt.Sprintf(`{"error":{"message":%q,"details":{"error_code":%q}}}`, tt.message, tt.code)
		assert.Equal(t, tt.want, builtIn.Response(response(tt.status, body, "Retry-After", "5")).Code, tt.code)
	}
}

func TestCodeAloneInAnAnswer(t *testing.T) {
	for want, codes := range map[classify.Code][]string{
		classify.Quota:           {"payment_required", "BudgetLimitExceeded", "PrepaidBillOverdue", "credit_balance_exhausted", "2061"},
		classify.RateLimit:       {"Throttling.Concurrency", "too_many_requests", "1304", "1308", "2056"},
		classify.Auth:            {"authentication", "permission_denied", "1112", "1121"},
		classify.Server:          {"server", "provider_unavailable", "provider_overloaded", "1120", "1234", "3040"},
		classify.InvalidRequest:  {"unprocessable", "failed_precondition", "unsupported_image_format", "string_too_long", "1042", "1214"},
		classify.RequestTooLarge: {"payload_too_large", "request_body_too_large_after_decoding"},
		classify.ContentFilter:   {"refusal", "safety", "blocklist"},
	} {
		for _, code := range codes {
			assert.Equal(t, want, builtIn.Response(response(200, errorBody("-", code))).Code, code)
		}
	}
}
