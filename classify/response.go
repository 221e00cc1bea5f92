package classify

import (
	"io"
	"net/http"
	"strconv"
	"strings"
)

// maxBody is how much of a failure's body is read and searched. The cause comes early, and the rest
// usually repeats the request.
const maxBody = 64 << 10

// Response is an HTTP response to classify. A wrapped activity may return it as its error.
type Response struct {
	Status int
	Header http.Header
	Body   []byte
}

// ReadResponse reads up to 64 KiB of a failed response and closes its body.
// If reading fails, it keeps what has arrived, because the status can still be classified.
func ReadResponse(resp *http.Response) *Response {
	r := &Response{Status: resp.StatusCode, Header: resp.Header}
	if resp.Body != nil {
		r.Body, _ = io.ReadAll(io.LimitReader(resp.Body, maxBody))
		_ = resp.Body.Close()
	}
	return r
}

// Error returns the status line, such as "HTTP 502 Bad Gateway". It omits the body, which may contain
// secrets.
func (r *Response) Error() string {
	return strings.TrimSpace("HTTP " + strconv.Itoa(r.Status) + " " + http.StatusText(r.Status))
}

// RequestID returns the provider's ID for the request from the headers, or "" if there is none.
func (r *Response) RequestID() string {
	for _, name := range []string{"X-Request-Id", "Request-Id", "Apim-Request-Id", "X-Amzn-Requestid",
		"X-Litellm-Call-Id", "X-Oneapi-Request-Id", "Mistral-Correlation-Id", "Cf-Ray"} {
		if id := r.Header.Get(name); id != "" {
			return clip(sanitize(id), maxIDLength)
		}
	}
	return ""
}
