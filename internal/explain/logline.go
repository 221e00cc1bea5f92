package explain

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strconv"

	"github.com/tidwall/gjson"
)

var (
	streamStart = regexp.MustCompile(`^(?:data|event):`)
	logfmtError = regexp.MustCompile(`(?i)(?:^|\s)err(?:or)?=("(?:\\.|[^"\\])*")`)
)

// loggedError returns the error field of a structured log's line, or else all of a plain text.
// It returns false for what can only be a body: a page, a stream or any other JSON.
func loggedError(text string) (string, bool) {
	if text == "" || text[0] == '<' || streamStart.MatchString(text) {
		return "", false
	}
	if json.Valid([]byte(text)) {
		record := gjson.Parse(text)
		if !record.Get("level").Exists() && !record.Get("severity").Exists() {
			return "", false
		}
		for _, key := range []string{"error", "Error", "err", "msg", "message"} {
			if field := record.Get(key); field.Type == gjson.String {
				return field.Str, true
			}
		}
		return "", false
	}
	if match := logfmtError.FindStringSubmatch(text); match != nil {
		if unquoted, err := strconv.Unquote(match[1]); err == nil {
			return unquoted, true
		}
	}
	return text, true
}

// responseFormats capture the status with which a client reports a response, and then the body.
var responseFormats = []*regexp.Regexp{
	regexp.MustCompile(`(?s)\(HTTP ([2-5]\d\d)\): (.*)`),                                        // llmretry
	regexp.MustCompile(`(?s)error, status code: ([3-5]\d\d), (?:.*?, body: |.*?message: )(.*)`), // go-openai
	regexp.MustCompile(`(?s)[A-Z]+ "\S+": ([45]\d\d) [^{]*(.*)`),                                // the vendors' SDKs for Go
	regexp.MustCompile(`(?s)Error code: ([45]\d\d) - (.*)`),                                     // for Python
	regexp.MustCompile(`(?s)\wError: ([45]\d\d) (.*)`),                                          // for JavaScript
}

var namedStatus = regexp.MustCompile(`(?i)\b(?:status(?:[ _]?code)?|HTTP(?:/[\d.]+| error)?|returned error)[ :=]+([45]\d\d)\b`)

// loggedResponse returns the status and the body that an error reports, or a status of 0.
func loggedResponse(text string) (status int, body string) {
	// An error may quote another in its body, so the format that starts first is the client's own.
	start := len(text)
	for _, format := range responseFormats {
		if at := format.FindStringSubmatchIndex(text); at != nil && at[0] < start {
			status, _ = strconv.Atoi(text[at[2]:at[3]]) // three digits
			start, body = at[0], text[at[4]:]
		}
	}
	if match := namedStatus.FindStringSubmatch(text); status == 0 && match != nil {
		status, _ = strconv.Atoi(match[1])
		body = text
	}
	return status, body
}

// networkCauses pair the words of Go, curl, Python and Node with the error that a live call would
// get. The classifier goes by an error's type, which a log does not keep. The first match wins.
var networkCauses = []struct {
	words *regexp.Regexp
	cause error
}{
	{regexp.MustCompile(`(?i)x509: |tls: .*certificate|certificate[ _]verify[ _]failed|SSL certificate problem|curl: \(60\)|self.signed certificate|` +
		`unable to verify the first certificate|CERT_HAS_EXPIRED|ERR_TLS_CERT`), x509.UnknownAuthorityError{}},
	{regexp.MustCompile(`(?i)HTTP response to HTTPS client|does not look like a TLS handshake|wrong[ _]version[ _]number`), http.ErrSchemeMismatch},
	{regexp.MustCompile(`parse "[^"]*": |: invalid port|unsupported protocol scheme|no Host in request URL`), &url.Error{Op: "parse", Err: url.InvalidHostError("")}},
	{regexp.MustCompile(`context canceled`), context.Canceled},
	{regexp.MustCompile(`context deadline exceeded|Client\.Timeout|i/o timeout|TLS handshake timeout|timeout awaiting response|: connection timed out|` +
		`curl: \(28\)|ETIMEDOUT|(?:Read|Connect)Timeout|APITimeoutError`), context.DeadlineExceeded},
	{regexp.MustCompile(`(?i)no such host|lookup \S+ on |could not resolve host|getaddrinfo|name or service not known|failure in name resolution`), &net.DNSError{}},
	{regexp.MustCompile(`(?:Post|Get) "\S+": |(?:dial|read|write) tcp|(?i:connection (?:reset|refused))|broken pipe|(?:^|: |unexpected )EOF$|unexpected EOF|` +
		`http2: |stream error: stream ID|curl: \((?:7|18|35|52|55|56|92)\)|ECONN(?:RESET|REFUSED)|APIConnectionError`), net.ErrClosed},
}

// requestError finds where net/http's own text starts, after what a logger put before it.
var requestError = regexp.MustCompile(`(?:Post|Get) "\S+": .*`)

// networkError rebuilds the error of a request that got no response, or returns nil.
func networkError(text string) error {
	if own := requestError.FindString(text); own != "" {
		text = own
	}
	for _, known := range networkCauses {
		if known.words.MatchString(text) {
			return rebuiltError{text, known.cause}
		}
	}
	return nil
}

// rebuiltError has the text of a logged error, and the type of its cause.
type rebuiltError struct {
	text  string
	cause error
}

func (e rebuiltError) Error() string { return e.text }
func (e rebuiltError) Unwrap() error { return e.cause }
