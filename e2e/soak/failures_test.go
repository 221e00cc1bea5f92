package soak

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/llmtest"
)

// key is not in any vendor's format, so it can be redacted only by its value.
const key = "Zq8/soak+credential/4f1c9e7b2a6d"

var keySpellings = []string{key, url.QueryEscape(key), base64.RawStdEncoding.EncodeToString([]byte(key))}

// failure is one way for the provider to fail, with the code that llmretry should give it.
type failure struct {
	kind string
	code classify.Code
	step llmtest.Step
	// wait is the shortest wait that satisfies the response.
	wait time.Duration
	// headersUntil, if set, returns headers that state the wait as a point in time.
	headersUntil func(until time.Time) map[string]string
	// streamed failures need a streamed chat.
	streamed bool
	// blocksTarget marks a long wait, which delays other calls too. Only calls to throttledModel get these.
	blocksTarget bool
}

// failures lists every failure that the provider can send.
func failures(longWait time.Duration) []failure {
	const partial = `data: {"choices":[{"index":0,"delta":{"role":"assistant","content":"Well"}}]}` + "\n\n"
	fail := llmtest.Fail
	throttle := fail(429, "Rate limit reached for requests")
	kinds := []struct {
		name     string
		failures []failure
	}{
		{"billing", []failure{
			{code: classify.Quota, step: fail(429, "You exceeded your current quota; check your plan and billing details")},
			{code: classify.Quota, step: fail(400, "Your credit balance is too low for this request")},
			{code: classify.Quota, step: fail(500, "Insufficient balance in this account")},
		}},
		{"throttle worded as billing", []failure{
			{code: classify.RateLimit, step: fail(429, "Quota exceeded for requests per minute. Raise it at https://example.com/billing")},
		}},
		{"never fits", []failure{
			{code: classify.RequestTooLarge, step: fail(429, "Request too large for tokens per minute: Limit 8000, Requested 9100")},
		}},
		{"transient under 4xx", []failure{
			{code: classify.RateLimit, step: fail(400, "Too many concurrent requests from this account")},
			{code: classify.Server, step: fail(400, "The model is overloaded right now")},
		}},
		{"permanent under 5xx", []failure{
			{code: classify.ContextWindowExceeded, step: fail(500, "The prompt exceeds the maximum context length of 4096 tokens")},
			{code: classify.ContentFilter, step: fail(503, "The input was flagged by content moderation")},
		}},
		{"error in a 200", []failure{
			{code: classify.Server, step: raw(200, `{"error":{"code":503,"message":"No backend is available"}}`)},
		}},
		{"error in mid-stream", []failure{
			{code: classify.Server, streamed: true, step: events(partial + "event: error\ndata: " + `{"error":{"message":"Overloaded"}}` + "\n\n")},
			{code: classify.Server, streamed: true, step: events(partial + `data: {"id":"x","error":{"code":502,"message":"Backend gone"}}` + "\n\ndata: [DONE]\n\n")},
		}},
		{"silent", []failure{
			{code: classify.EmptyResponse, step: raw(200, " \n")},
			{code: classify.EmptyResponse, streamed: true, step: events(": ping\n\n: ping\n\ndata: [DONE]\n\n")},
			{code: classify.Transport, streamed: true, step: events(partial)},
		}},
		{"odd envelope", []failure{
			{code: classify.Server, step: raw(503, `[{"error":{"code":503,"message":"Not now","status":"UNAVAILABLE"}}]`)},
			{code: classify.Server, step: raw(502, `<html><head><title>502 Bad Gateway</title></head><body>proxy</body></html>`)},
			{code: classify.Server, step: raw(500, `{"error":"worker crashed"}`)},
			{code: classify.Server, step: raw(503, `no healthy upstream`)},
		}},
		{"nested cause", []failure{
			{code: classify.RateLimit, step: raw(400,
				`{"error":{"message":"Provider returned error","metadata":{"raw":"{\"error\":{\"code\":429,\"message\":\"Too many requests\"}}"}}}`)},
		}},
		{"stated wait", []failure{
			{code: classify.RateLimit, wait: 150 * time.Millisecond, step: fail(429, "Rate limit reached. Please try again in 150ms.")},
			{code: classify.RateLimit, wait: 600 * time.Millisecond, step: throttle.RetryAfter(600 * time.Millisecond)},
			{code: classify.Server, wait: 2 * time.Second, step: fail(503, "Overloaded").RetryAfter(2 * time.Second)},
			{code: classify.RateLimit, wait: 2 * time.Second, step: raw(429,
				`{"error":{"message":"Slow down","details":[{"@type":"type.googleapis.com/google.rpc.RetryInfo","retryDelay":"2s"}]}}`)},
			{code: classify.RateLimit, wait: time.Second, step: throttle, headersUntil: func(until time.Time) map[string]string {
				return map[string]string{"Retry-After": until.Add(time.Second).UTC().Format(http.TimeFormat)}
			}},
			{code: classify.RateLimit, wait: time.Second, step: throttle, headersUntil: func(until time.Time) map[string]string {
				return map[string]string{"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": strconv.FormatInt(until.Unix()+1, 10)}
			}},
		}},
		{"long wait", []failure{
			{code: classify.RateLimit, blocksTarget: true, wait: longWait, step: throttle.RetryAfter(longWait)},
			{code: classify.RateLimit, blocksTarget: true, wait: 3 * time.Hour, step: throttle.RetryAfter(3 * time.Hour)},
		}},
		{"misleading hint", []failure{
			{code: classify.Server, step: with(fail(500, "Internal error"), "X-RateLimit-Reset-Requests", "6h0m0s")},
			{code: classify.Server, step: with(fail(529, "Overloaded"), "X-Should-Retry", "false")},
			{code: classify.Server, step: with(fail(503, "Service unavailable"), "Retry-After", "-1")},
		}},
		{"misleading fields", []failure{
			{code: classify.RateLimit, step: raw(429, `{"error":{"type":"invalid_request_error","message":"Too many requests"}}`)},
			{code: classify.Server, step: raw(503, `{"error":{"code":"90417","message":"系统繁忙，请稍后再试"}}`)},
		}},
		{"colliding words", []failure{
			{code: classify.InvalidRequest, step: fail(400, "Unknown parameter: 'timeout'")},
			{code: classify.NotFound, step: fail(404, "The model does not exist. Pick another and try again.")},
		}},
		{"stall", []failure{
			{code: classify.Timeout, step: llmtest.Step{Stall: true}},
			{code: classify.Timeout, streamed: true, step: llmtest.Step{Stall: true, Text: "one two three four"}},
		}},
		{"cut", []failure{
			{code: classify.Transport, step: llmtest.Step{Cut: true}},
			{code: classify.Transport, step: llmtest.Step{Cut: true, Text: "one two three four"}},
		}},
		{"key echo", []failure{
			{code: classify.Auth, step: fail(401, "Incorrect API key provided: "+key)},
			{code: classify.Server, step: fail(502, fmt.Sprintf("Upstream failed for ?key=%s with Basic %s", keySpellings[1], keySpellings[2]))},
			{code: classify.Server, wait: 2 * time.Second, step: fail(503, "No capacity for "+key).RetryAfter(2 * time.Second)},
		}},
	}
	var all []failure
	for _, kind := range kinds {
		for _, f := range kind.failures {
			f.kind = kind.name
			all = append(all, f)
		}
	}
	return all
}

func raw(status int, body string) llmtest.Step { return llmtest.Step{Status: status, Body: body} }

func events(body string) llmtest.Step {
	return with(raw(200, body), "Content-Type", "text/event-stream")
}

func with(step llmtest.Step, header, value string) llmtest.Step {
	step.Header = map[string]string{header: value}
	return step
}
