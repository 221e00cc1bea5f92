package console_test

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/llmretry/llmretry/console"
)

const tuned = "# Ours.\nretry:\n  max_retries: 9\n  jitter: 0.3\n"

func TestPutReplacesThePolicy(t *testing.T) {
	s := newFixture(t, tuned, console.Options{})
	before := s.do("GET /api/policy", "")
	etag := before.Header().Get("ETag")
	assert.Equal(t, "9", before.json("retry.max_retries"))

	same := s.do("PUT /api/policy", before.Body.String(), "If-Match: "+etag)
	assert.Equal(t, etag, same.Header().Get("ETag"))
	assert.Equal(t, tuned, s.read(t))

	put := s.do("PUT /api/policy", "\ufeff"+`{"retry":{"max_retries":1}}`, `If-Match: "other", W/`+etag)
	require.Equal(t, http.StatusOK, put.Code, put.Body)
	assert.Equal(t, "# Ours.\nretry:\n  max_retries: 1\n  jitter: 0.1\n", s.read(t))
	after := s.do("GET /api/policy", "")
	assert.JSONEq(t, put.Body.String(), after.Body.String())
	assert.Equal(t, put.Header().Get("ETag"), after.Header().Get("ETag"))

	assert.Equal(t, http.StatusPreconditionFailed, s.do("PUT /api/policy", "{}", "If-Match: "+etag).Code)
	assert.Equal(t, http.StatusOK, s.do("PUT /api/policy", "{}", "If-Match: *").Code)
}

func TestPutRefuses(t *testing.T) {
	for name, c := range map[string]struct {
		body   string
		status int
		fields string
	}{
		"bad values":       {`{"retry":{"max_retries":51,"codes":["NOPE"]},"hold":{"timeout":5}}`, 422, `["hold.timeout","retry.codes","retry.max_retries"]`},
		"an unknown key":   {`{"retry":{"tries":1}}`, 422, `["retry.tries"]`},
		"unknown provider": {`{"failover":[{"provider":"nobody"}]}`, 422, `["failover[0].provider"]`},
		"providers":        {`{"providers":{"x":{"base_url":"http://127.0.0.1:1"}}}`, 422, `["providers"]`},
		"pacing and rules": {`{"pacing":{},"rules":null}`, 422, `["pacing","rules"]`},
		"a merge key":      {`{"<<":{"providers":{}}}`, 422, ""},
		"nothing":          {``, 400, ""},
		"null":             {`null`, 400, ""},
		"two objects":      {`{}{}`, 400, ""},
		"a huge number":    {`{"retry":{"jitter":1e999}}`, 400, ""},
		"a huge body":      {`{"enabled":true` + strings.Repeat(" ", 1<<20) + "}", 413, ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := newFixture(t, tuned, console.Options{})
			got := s.do("PUT /api/policy", c.body)
			assert.Equal(t, c.status, got.Code, got.Body)
			assert.NotEmpty(t, got.json("error"))
			if c.fields != "" {
				assert.Equal(t, c.fields, got.json("fields.#.field"))
			}
			assert.Equal(t, tuned, s.read(t))
		})
	}
}

func TestPutSaysWhatIsWrongWithTheFile(t *testing.T) {
	s := newFixture(t, tuned, console.Options{})
	s.write(t, "retry: {jitter: 7}\n")
	got := s.do("PUT /api/policy", "{}")
	assert.Equal(t, []any{http.StatusConflict, "broken", ""}, []any{got.Code, got.json("kind"), got.json("fields")})
	assert.Contains(t, s.do("GET /api/about", "").json("config_error"), "retry.jitter")

	s.write(t, tuned)
	require.NoError(t, os.Chmod(s.file, 0o400))
	got = s.do("PUT /api/policy", "{}")
	assert.Equal(t, http.StatusConflict, got.Code)
	assert.Contains(t, got.json("error"), "read-only")
}

func TestSchedule(t *testing.T) {
	s := newFixture(t, "", console.Options{})
	assert.Equal(t, "[450,550]", s.do("POST /api/schedule", `{}`).json("steps.0.[least_ms,most_ms]"))
	for name, c := range map[string]struct{ policy, want string }{
		"the default":                    {`{}`, `["SERVER",true,[500,1000,2000,4000,8000,2000,4000,8000],"retries used up"]`},
		"not enabled":                    {`{"enabled":false,"retry":{"max_retries":1}}`, `["SERVER",true,[500,1000,2000,4000,8000],"retries used up"]`},
		"a deadline":                     {`{"timeouts":{"call":"2s"}}`, `["SERVER",true,[500,1000],"call deadline"]`},
		"no keyword":                     {`{"retry":{"codes":["AUTH"],"max_retries":1},"fallback":{"stock_keywords":[]}}`, `["AUTH",true,[500],"retries used up"]`},
		"no code":                        {`{"retry":{"codes":[]}}`, `["UNKNOWN",false,[2000,4000,8000],"retries used up"]`},
		"neither":                        {`{"retry":{"codes":[]},"fallback":{"stock_keywords":[]}}`, `["UNKNOWN",false,[],"not retried"]`},
		"a code that fails over at once": {`{"retry":{"codes":["AUTH"]},"fallback":{"enabled":false},"failover":[{"model":"b"}]}`, `["UNKNOWN",false,[],"not retried"]`},
	} {
		assert.Equal(t, c.want, s.do("POST /api/schedule", c.policy).json("[code,retried,steps.#.wait_ms,stop]"), name)
	}
}
