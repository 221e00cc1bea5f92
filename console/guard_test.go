package console_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/llmretry/llmretry/console"
)

func TestGuard(t *testing.T) {
	const remote, bearer = "Peer: 192.0.2.7:50000", "Authorization: Bearer sesame"
	plain, withToken := console.Options{}, console.Options{Token: "sesame", Hosts: []string{"ops.example:8080"}, Metrics: http.NotFoundHandler()}
	for name, c := range map[string]struct {
		options console.Options
		request string
		headers []string
		want    int
	}{
		"curl on loopback":            {plain, "PUT /api/policy", nil, 200},
		"localhost":                   {plain, "GET /api/policy", []string{"Host: LocalHost:8080"}, 200},
		"IPv6 loopback":               {plain, "GET /api/policy", []string{"Host: [::1]:8080", "Peer: [::1]:50000"}, 200},
		"the page's own write":        {plain, "PUT /api/policy", []string{"Origin: http://127.0.0.1:8080", "Sec-Fetch-Site: same-origin"}, 200},
		"a link from another site":    {plain, "GET /", []string{"Sec-Fetch-Site: cross-site"}, 200},
		"a foreign name":              {plain, "GET /api/policy", []string{"Host: other.example"}, 403},
		"a foreign name for the page": {plain, "GET /", []string{"Host: localhost.other.example"}, 403},
		"no name":                     {console.Options{Hosts: []string{""}}, "GET /api/policy", []string{"Host: "}, 403},
		"a foreign origin":            {plain, "PUT /api/policy", []string{"Origin: https://other.example"}, 403},
		"another port's origin":       {plain, "POST /api/steer", []string{"Origin: http://127.0.0.1:3000"}, 403},
		"a cross-site read":           {plain, "GET /api/calls", []string{"Sec-Fetch-Site: cross-site"}, 403},
		"another machine":             {plain, "GET /api/policy", []string{remote}, 403},
		"another machine behind auth": {console.Options{BehindAuth: true}, "GET /api/policy", []string{remote, "Host: 192.0.2.1"}, 200},
		"the token":                   {withToken, "PUT /api/policy", []string{remote, bearer, "Host: ops.example"}, 200},
		"the token, by address":       {withToken, "GET /api/policy", []string{remote, bearer, "Host: 192.0.2.1:8080"}, 200},
		"the token, by foreign name":  {withToken, "GET /api/policy", []string{remote, bearer, "Host: other.example"}, 403},
		"no token, on loopback":       {withToken, "GET /api/policy", nil, 401},
		"a wrong token":               {withToken, "PUT /api/policy", []string{bearer + "x"}, 401},
		"a blank token":               {console.Options{Token: " "}, "GET /api/policy", []string{"Authorization: Bearer "}, 401},
		"no token, under a prefix":    {withToken, "GET /x/api/policy", nil, 401},
		"no token for metrics":        {withToken, "GET /metrics", nil, 401},
		"no token for the page":       {withToken, "GET /", []string{remote}, 200},
	} {
		t.Run(name, func(t *testing.T) {
			s := newFixture(t, "enabled: false\n", c.options)
			got := s.do(c.request, "{}", c.headers...)
			assert.Equal(t, c.want, got.Code, got.Body)
			assert.Contains(t, got.Header().Get("Content-Security-Policy"), "default-src 'none'")
			if c.want != http.StatusOK {
				assert.False(t, s.plugin.Policy().Enabled)
			}
		})
	}
}

func TestMounting(t *testing.T) {
	for name, mount := range map[string]func(http.Handler) http.Handler{
		"as it is":                func(h http.Handler) http.Handler { return h },
		"stripped":                func(h http.Handler) http.Handler { return http.StripPrefix("/api/llm", h) },
		"stripped with its slash": func(h http.Handler) http.Handler { return http.StripPrefix("/api/llm/", h) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newFixture(t, "", console.Options{})
			s.Handler = mount(s.Handler)
			assert.Contains(t, s.do("GET /api/llm/", "").Body.String(), "<title>llmretry")
			assert.Contains(t, s.do("GET /api/llm/app.js", "").Header().Get("Content-Type"), "javascript")
			assert.Equal(t, "5", s.do("GET /api/llm/api/policy", "").json("retry.max_retries"))
			assert.Equal(t, http.StatusMethodNotAllowed, s.do("DELETE /api/llm/api/policy", "").Code)
			assert.Equal(t, http.StatusNotFound, s.do("GET /api/llm/missing.js", "").Code)
		})
	}
}

func TestNoAnswerHasAKey(t *testing.T) {
	const key = "correct-horse-battery-staple"
	t.Setenv("CONSOLE_TEST_KEY", key)
	s := newFixture(t, "providers:\n  p: {base_url: 'http://127.0.0.1:1/v1', api_key_env: CONSOLE_TEST_KEY}\n", console.Options{})
	s.write(t, "retry: {mode: "+key+"}\n")

	for request, body := range map[string]string{"GET /api/about": "", "PUT /api/policy": "{}", "POST /api/try": `{"text":"HTTP/1.1 401 Unauthorized\n\nbad key ` + key + `"}`} {
		got := s.do(request, body).Body.String()
		assert.NotContains(t, got, key, request)
		assert.Contains(t, got, "[redacted]", request)
	}
	assert.NotContains(t, s.do("GET /api/policy", "").Body.String(), "127.0.0.1")
}
