package provider

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strings"
	"sync"

	"github.com/sashabaranov/go-openai"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/internal/transcript"
	"github.com/llmretry/llmretry/policy"
)

var (
	// generating matches the routes whose answers can be judged. Others are judged by their status.
	generating = regexp.MustCompile(`(/completions|/responses|/embeddings|/messages|[gG]enerateContent|/api/chat|/api/generate)$`)
	// versionInURL is left to the SDKs of Anthropic and Google, which add it themselves.
	versionInURL = regexp.MustCompile(`/v1(beta)?$`)
	keyHeaders   = []string{"Authorization", "X-Api-Key", "X-Goog-Api-Key", openai.AzureAPIKeyHeader}
)

// BaseURL returns what a user's client should take as its base URL for a model. It has no secret in it.
func (e *Endpoint) BaseURL(model string) string {
	base := e.baseURL
	switch base.User = nil; {
	case e.API != "":
		return versionInURL.ReplaceAllString(base.String(), "")
	case e.azure != nil && e.azure.v1:
		return base.String()
	case e.azure != nil:
		return azureRoute.ReplaceAllString(base.String(), "") + "/openai/deployments/" + url.PathEscape(e.azure.deployment(model))
	default:
		return base.String()
	}
}

// Serves reports whether a URL is on the provider's host, and so may be sent its credentials.
func (e *Endpoint) Serves(u *url.URL) bool {
	return u.Scheme == e.baseURL.Scheme && strings.EqualFold(u.Host, e.baseURL.Host)
}

// Elsewhere sends a request that is not for any provider.
func Elsewhere(req *http.Request) (*http.Response, error) { return sharedTransport.RoundTrip(req) }

// Forwarded is a request from a user's own client, for the provider's host.
type Forwarded struct {
	*http.Request
	// ForBackup is true if the client's own credentials were meant for another provider.
	ForBackup bool
	// Idle bounds the silence within a stream.
	Idle policy.Duration
	// OnAccepted is called once the provider has answered with a success status.
	OnAccepted func()
	// OnEnd is called once, with the judgement, when the response has ended or been closed.
	OnEnd func(Response)
}

// Forward sends a request with the provider's credentials and rewrites. A failure that
// comes with a success status is returned by the body, where every client reports it.
func (e *Endpoint) Forward(req Forwarded) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(req.Context())
	out := req.Clone(ctx)
	as, failure := e.credential(ctx)
	ended := func(r Response) {
		cancel(nil)
		r.Failure, r.RequestID = e.set.RedactFailure(r.Failure), e.set.Redact(r.RequestID)
		r.KeyChanged = r.refusesKey() && e.keyChanged(req.Context(), as.key)
		req.OnEnd(r)
	}
	if failure == nil {
		failure = e.rewrite(out)
	} else if req.Body != nil {
		_ = req.Body.Close()
	}
	if failure != nil {
		ended(Response{Answer: answer.Answer{Free: failure.Code == classify.Server}, Failure: failure})
		return nil, e.set.RedactFailure(failure)
	}
	e.authorize(out, as.key, req.ForBackup)
	resp, err := e.transport.RoundTrip(out)
	if err != nil {
		failed := e.unanswered(ctx, err)
		ended(failed)
		return nil, e.set.RedactFailure(failed.Failure)
	}
	resp.Request = req.Request // so that no SDK's error or dump shows the key
	judged := Response{Status: resp.StatusCode, Header: resp.Header}
	switch {
	case resp.StatusCode >= http.StatusBadRequest:
		read := classify.ReadResponse(resp)
		judged.Failure = e.set.Classifier.Response(*read)
		judged.Free = answer.IsRefusal(judged.Failure)
		ended(judged)
		resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(e.set.RedactAnswer(read.Body))), -1
		resp.Header = resp.Header.Clone()
		resp.Header.Set("X-Should-Retry", "false") // the SDKs of OpenAI and Anthropic obey this
	case resp.StatusCode < http.StatusMultipleChoices && generating.MatchString(out.URL.Path) && out.Method == http.MethodPost && resp.Header.Get("Content-Encoding") == "":
		req.OnAccepted()
		resp.Body = e.judgeAsItIsRead(ctx, cancel, resp, req.Idle, ended)
	default:
		closed := sync.OnceFunc(func() { ended(judged) })
		resp.Body = &closing{resp.Body, closed}
		context.AfterFunc(ctx, closed)
	}
	return resp, nil
}

// rewrite applies the provider's rewrites to a request for a model's answer.
func (e *Endpoint) rewrite(req *http.Request) *classify.Failure {
	if e.rewriter.isEmpty() || req.Body == nil || !generating.MatchString(req.URL.Path) {
		return nil
	}
	api := answer.Chat
	if route := answer.API(path.Base(req.URL.Path)); route == answer.Responses || route == answer.Embeddings {
		api = route
	}
	defer req.Body.Close()
	written, err := io.ReadAll(req.Body)
	body, _ := transcript.NewBody(written) // without messages it cannot fail
	if err == nil {
		body, err = e.rewriter.body(api, body)
	}
	if err != nil {
		return e.unrewritable(err)
	}
	req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(body.Reader()), nil }
	req.Body, req.ContentLength = io.NopCloser(body.Reader()), int64(body.Len())
	return nil
}

// authorize puts the provider's credentials in place of the client's, which an SDK may have
// taken from the environment. Unless the API is stated, the request shows which SDK made it.
func (e *Endpoint) authorize(req *http.Request, key string, forBackup bool) {
	header, value := "Authorization", "Bearer "+key
	switch {
	case e.azure != nil && !e.azure.EntraID:
		header, value = openai.AzureAPIKeyHeader, key
	case e.API == anthropic || e.API == "" && req.Header.Get("Anthropic-Version") != "":
		header, value = "X-Api-Key", key
	case e.API == gemini || e.API == "" && req.Header.Get("X-Goog-Api-Client") != "":
		header, value = "X-Goog-Api-Key", key
	}
	if key != "" || forBackup {
		for _, name := range keyHeaders {
			req.Header.Del(name)
		}
	}
	if user := e.baseURL.User; key != "" {
		req.Header.Set(header, value)
	} else if password, _ := user.Password(); user != nil {
		req.SetBasicAuth(user.Username(), password)
	}
	maps.Copy(req.Header, e.header)

	query := req.URL.Query()
	if e.azure != nil && !e.azure.v1 {
		query.Set("api-version", cmp.Or(e.azure.APIVersion, defaultAzureVersion))
	}
	maps.Copy(query, e.query)
	req.URL.RawQuery = query.Encode()
}

func (e *Endpoint) unrewritable(err error) *classify.Failure {
	return &classify.Failure{
		Code: classify.InvalidRequest, Message: fmt.Sprintf("provider %q cannot rewrite the request: %v", e.Name, err),
		Rule: "rewrite", Reason: "No request was sent, since it could not be rewritten for this provider.",
	}
}
