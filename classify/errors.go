package classify

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"syscall"

	"github.com/sashabaranov/go-openai"

	"github.com/llmretry/llmretry/internal/ratelimit"
)

// Error classifies an error, or returns nil for nil. A [Failure] or [Code] anywhere in the chain keeps its
// code. A [Response] in the chain is a failure whatever its status.
func (c *Classifier) Error(err error) *Failure {
	if err == nil {
		return nil
	}
	if f, ok := errors.AsType[*Failure](err); ok {
		return declared(*cmp.Or(f, &Failure{Message: "a nil *classify.Failure was returned as an error"}), err)
	}
	if code, ok := errors.AsType[Code](err); ok {
		return declared(Failure{Code: code}, err)
	}
	if errors.Is(err, context.Canceled) {
		return &Failure{Code: Aborted, Message: sanitize(err.Error()), Rule: "cancelled", Reason: "The caller cancelled the call."}
	}
	if r, ok := responseIn(err); ok {
		e := newEvidence(r)
		e.Err = err
		return c.classify(e, responseRules)
	}
	e := &evidence{Facts: Facts{Err: err}}
	e.setMessage(err.Error(), err.Error())
	f := c.classify(e, errorRules)
	if prefix, ok := messagePrefixes[f.Code]; ok {
		f.Message = shorten(prefix + f.Message)
	}
	return f
}

// messagePrefixes give the stock fallback keywords something to match in errors such as "EOF".
var messagePrefixes = map[Code]string{Timeout: "timed out: ", Transport: "connection failed: "}

// declared fills in the empty fields of a failure that came with its own code.
func declared(f Failure, err error) *Failure {
	if f.Message == "" {
		f.Message = err.Error()
	}
	f.Message = sanitize(f.Message)
	f.Rule = cmp.Or(f.Rule, "declared")
	f.Reason = cmp.Or(f.Reason, "The error carries its own code.")
	code, _ := ParseCode(string(f.Code))
	f.Code = cmp.Or(code, Unknown)
	if f.Wait < 0 || f.Wait > ratelimit.MaxWait {
		f.Wait = 0
	}
	return &f
}

// responseIn recovers the HTTP response behind an error, as far as the error kept it.
func responseIn(err error) (Response, bool) {
	if r, ok := errors.AsType[*Response](err); ok && r != nil {
		return *r, true
	}
	// A RequestError may wrap an empty APIError, so it is looked for first.
	if r, ok := errors.AsType[*openai.RequestError](err); ok {
		return Response{Status: r.HTTPStatusCode, Body: r.Body}, true
	}
	if api, ok := errors.AsType[*openai.APIError](err); ok {
		body, _ := json.Marshal(openai.ErrorResponse{Error: api}) // it came from JSON
		if api.HTTPStatusCode == 0 {                              // sent in mid-stream
			return Response{Status: http.StatusOK, Header: http.Header{"Content-Type": {"text/event-stream"}}, Body: body}, true
		}
		return Response{Status: api.HTTPStatusCode, Body: body}, true
	}
	return responseInSDKError(err)
}

// errorRules classify errors that have no HTTP response. The first match wins.
var errorRules = []rule{
	{"client-validation", InvalidRequest, "go-openai refused to send the request.", is(
		openai.ErrChatCompletionInvalidModel, openai.ErrChatCompletionStreamNotSupported, openai.ErrContentFieldsMisused,
		openai.ErrCompletionUnsupportedModel, openai.ErrCompletionStreamNotSupported, openai.ErrCompletionRequestPromptTypeNotSupported,
		openai.ErrResponseStreamNotSupported, openai.ErrReasoningModelMaxTokensDeprecated, openai.ErrReasoningModelLimitationsLogprobs,
		openai.ErrReasoningModelLimitationsOther, openai.ErrReasoningEffortUnsupported, openai.ErrReasoningToolsRequireResponses,
		openai.ErrReasoningSamplingUnsupported)},
	{"unencodable", InvalidRequest, "The request cannot be written as JSON.",
		anyOf(has[*json.MarshalerError], has[*json.UnsupportedTypeError], has[*json.UnsupportedValueError])},
	{"bad-certificate", Auth, "TLS failed over a certificate, which a person must replace or trust.",
		anyOf(has[*tls.CertificateVerificationError], has[x509.UnknownAuthorityError], has[x509.HostnameError],
			has[x509.CertificateInvalidError], says("remote error tls * certificate"))},
	{"bad-url", InvalidRequest, "The URL or a header cannot be used; check the provider's settings.",
		anyOf(isUnparsableURL, is(http.ErrSchemeMismatch), has[tls.RecordHeaderError], has[*net.AddrError],
			says("unsupported protocol scheme|no host in request url|invalid header field|stopped after 10 redirects"))},
	{"deadline", Timeout, "No answer came in time.", anyOf(is(context.DeadlineExceeded), isTimeout)},
	{"dns", Transport, "The host's name did not resolve, as also happens while the network is down.", has[*net.DNSError]},
	{"keep-alives-only", EmptyResponse, "The stream contained only keep-alives.", is(openai.ErrTooManyEmptyStreamMessages)},
	{"network", Transport, "The connection failed or was interrupted.", anyOf(
		has[*net.OpError], has[*url.Error],
		is(io.EOF, io.ErrUnexpectedEOF, net.ErrClosed, syscall.ECONNRESET, syscall.ECONNREFUSED, syscall.ECONNABORTED, syscall.EPIPE),
		// net/http does not export its HTTP/2 and framing errors.
		says("http2$|goaway|stream error stream id|connection error|connection reset|connection refused|broken pipe|unexpected eof",
			"chunked encoding|chunk length|server closed idle connection|bad record mac|gzip invalid|flate corrupt"))},
	{"garbled-json", Transport, "The answer is not valid JSON.", has[*json.SyntaxError]},
}

func is(targets ...error) condition {
	return func(e *evidence) bool {
		return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(e.Err, target) })
	}
}

func has[E error](e *evidence) bool {
	_, ok := errors.AsType[E](e.Err)
	return ok
}

func isTimeout(e *evidence) bool {
	err, ok := errors.AsType[net.Error](e.Err)
	return ok && err.Timeout()
}

func isUnparsableURL(e *evidence) bool {
	err, ok := errors.AsType[*url.Error](e.Err)
	return ok && err.Op == "parse"
}
