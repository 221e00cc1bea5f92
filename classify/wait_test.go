package classify_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/llmretry/llmretry/classify"
)

func TestStatedWait(t *testing.T) {
	const date = "Tue, 01 Jan 2030 00:00:00 GMT" // 1893456000
	throttle := func(body string, headers ...string) classify.Response {
		return response(429, body, append(headers, "Date", date)...)
	}
	for name, tt := range map[string]struct {
		response classify.Response
		want     time.Duration
	}{
		"seconds":            {throttle("", "Retry-After", " 7 "), 7 * time.Second},
		"a fraction":         {throttle("", "Retry-After", "0.25"), 250 * time.Millisecond},
		"a date":             {throttle("", "Retry-After", "Tue, 01 Jan 2030 00:02:00 GMT"), 2 * time.Minute},
		"rounded-up seconds": {throttle("", "Retry-After", "2", "Retry-After-Ms", "1200"), 1200 * time.Millisecond},
		"longer than words":  {throttle(errorBody("Try again in 1.5s"), "Retry-After", "2"), 2 * time.Second},
		"on a 503":           {response(503, "", "Retry-After", "4"), 4 * time.Second},
		"relayed header":     {throttle("", "llm_provider-retry-after", "11"), 11 * time.Second},

		"ms in words":       {throttle(errorBody("Please try again in 83ms.")), 83 * time.Millisecond},
		"compound":          {throttle(errorBody("Please try again in 1h2m3.5s. Thanks")), time.Hour + 2*time.Minute + 3500*time.Millisecond},
		"spelled out":       {throttle(errorBody("Retry after 2 minutes and 5 seconds")), 125 * time.Second},
		"wait":              {throttle(errorBody("Limit of 10 per 60s exceeded. Please wait 42 seconds before retrying.")), 42 * time.Second},
		"resets":            {throttle(errorBody("Weekly usage limit reached. Resets in 6hr 29min.")), 6*time.Hour + 29*time.Minute},
		"an instant":        {throttle(errorBody("Limit resets at: 2030-01-01 00:00:45 UTC")), 45 * time.Second},
		"Chinese":           {throttle(errorBody("1分钟内最多请求5次,请30秒后重试")), 30 * time.Second},
		"Chinese, no verb":  {throttle(errorBody("请等待 2 分钟")), 2 * time.Minute},
		"no figure":         {throttle(errorBody("Come back in an hour")), time.Hour},
		"a clock's span":    {throttle(errorBody("More calls in 01:00:05.")), time.Hour + 5*time.Second},
		"a time of day":     {throttle(errorBody("It resets at 18:00:00.")), 0},
		"protobuf text":     {throttle(errorBody("retry_delay { seconds: 8 }")), 8 * time.Second},
		"protobuf JSON":     {throttle(`{"details":[{"retryDelay":{"seconds":8}}]}`), 8 * time.Second},
		"bare number":       {throttle(errorBody("Too many requests, retry after 12.")), 12 * time.Second},
		"quoted retryDelay": {throttle(errorBody(`b'{\n "retryDelay": "14s"\n}'`)), 14 * time.Second},
		"retryDelay":        {throttle(`{"error":{"details":[{"retryDelay":"34s"}]}}`), 34 * time.Second},
		"field":             {throttle(`{"retry_after":3}`), 3 * time.Second},
		"nested header":     {throttle(`{"error":{"metadata":{"headers":{"X-RateLimit-Remaining":"0","X-RateLimit-Reset":"1893456090000"}}}}`), 90 * time.Second},

		"the exhausted limit": {throttle("", "X-Ratelimit-Remaining-Requests", "9", "X-Ratelimit-Reset-Requests", "6m0s",
			"X-Ratelimit-Remaining-Tokens", "0", "X-Ratelimit-Reset-Tokens", "8s"), 8 * time.Second},
		"RFC 3339 reset": {throttle("", "Anthropic-Ratelimit-Tokens-Remaining", "0", "Anthropic-Ratelimit-Tokens-Reset", "2030-01-01T00:00:20Z"), 20 * time.Second},
		"epoch reset":    {throttle("", "X-Ratelimit-Reset", "1893456060"), time.Minute},
		"IETF":           {throttle("", "Ratelimit", `"api";r=0;t=55`), 55 * time.Second},

		"no limit exhausted": {throttle("", "X-Ratelimit-Remaining-Requests", "9", "X-Ratelimit-Reset-Requests", "6m0s"), 0},
		"reset on a 500":     {response(500, "", "X-Ratelimit-Remaining-Tokens", "0", "X-Ratelimit-Reset-Tokens", "8s"), 0},
		"negative":           {throttle(errorBody("Try again in -1 seconds"), "Retry-After", "-1"), 0},
		"past":               {throttle("", "Retry-After", "Mon, 31 Dec 2029 23:00:00 GMT"), 0},
		"over 30 days":       {throttle("", "Retry-After", "2592001"), 0},
		"not a number":       {throttle("", "Retry-After", "NaN", "Retry-After-Ms", "1e999"), 0},
		"no zone":            {throttle(errorBody("Your limit will reset at 2030-01-01 08:00:00")), 0},
		"not a unit":         {throttle(errorBody("Retry after 3 more attempts, or wait 2 ships")), 0},
		"time already spent": {response(504, errorBody("Timed out waiting for 30 seconds")), 0},
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, tt.want, builtIn.Response(tt.response).Wait) })
	}
}

func TestSourcesThatDisagree(t *testing.T) {
	const date, minuteOn, hourOn = "Tue, 01 Jan 2030 00:00:00 GMT", "Tue, 01 Jan 2030 00:01:00 GMT", "Tue, 01 Jan 2030 01:00:00 GMT"
	for name, r := range map[string]classify.Response{
		"the gateway asks more":  response(429, "", "Retry-After", "60", "llm_provider-retry-after", "1"),
		"the upstream asks more": response(429, "", "Retry-After", "1", "llm_provider-retry-after", "60"),
		"one states nonsense":    response(429, "", "Retry-After", "-1", "llm_provider-retry-after", "60"),
		"a repeated header":      response(429, "", "Retry-After", "1", "Retry-After", "60"),
		"joined values":          response(429, "", "Retry-After", "1, 60"),
		"two spellings":          {Status: 429, Header: http.Header{"Retry-After": {"1"}, "retry-after": {"60"}}},
		"two names":              response(429, "", "Retry-After", "1", "X-Retry-After", "60"),
		"fewer milliseconds":     response(429, "", "Retry-After", "60", "Retry-After-Ms", "500"),
		"another's milliseconds": response(429, "", "Retry-After", "60", "llm_provider-retry-after-ms", "59500"),
		"a nested header":        response(429, `{"error":{"headers":{"Retry-After":["60"]}}}`, "Retry-After", "1"),
		"a deeper field":         response(429, `{"retry_after":1,"error":{"retry_after":60}}`),
		"the message":            response(429, errorBody("Try again in 60s"), "Retry-After", "1"),

		"each by its own clock": response(429, "", "Date", hourOn, "llm_provider-date", date, "llm_provider-retry-after", minuteOn),
		"not by another's":      response(429, "", "Date", date, "llm_provider-date", hourOn, "Retry-After", minuteOn),

		"each reset with its own count": response(429, "", "X-Ratelimit-Remaining", "9", "X-Ratelimit-Reset", "600",
			"llm_provider-x-ratelimit-remaining", "0", "llm_provider-x-ratelimit-reset", "60"),
		"both exhausted": response(429, "", "X-Ratelimit-Remaining", "0", "X-Ratelimit-Reset", "60",
			"llm_provider-x-ratelimit-remaining", "0", "llm_provider-x-ratelimit-reset", "1"),
		"resets without counts": response(429, "", "X-Ratelimit-Reset", "1", "llm_provider-x-ratelimit-reset", "60"),
		"two IETF limits":       response(429, "", "Ratelimit", `"burst";r=0;t=1, "steady";r=0;t=60`),
		"one limit of zero": response(429, "", "X-Ratelimit-Limit", "0", "llm_provider-x-ratelimit-limit", "50",
			"X-Ratelimit-Reset", "60"),
	} {
		t.Run(name, func(t *testing.T) {
			for range 50 { // each pass walks the maps in a new order
				f := builtIn.Response(r)
				require.Equal(t, classify.RateLimit, f.Code)
				require.Equal(t, time.Minute, f.Wait)
			}
		})
	}
}

func TestDateIsMeasuredFromNowWithoutADateHeader(t *testing.T) {
	later := time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)
	assert.InDelta(t, time.Hour, builtIn.Response(response(429, "", "Retry-After", later)).Wait, float64(time.Minute))
}
