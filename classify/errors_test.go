package classify_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sashabaranov/go-openai"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/llmretry/llmretry/classify"
)

func TestErrors(t *testing.T) {
	posting := func(err error) error { return &url.Error{Op: "Post", URL: "https://example.com/v1", Err: err} }
	_, unencodable := json.Marshal(math.NaN())
	_, unparsable := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://example.com:port", nil)
	for name, tt := range map[string]struct {
		err  error
		want classify.Code
	}{
		"cancelled":        {posting(context.Canceled), classify.Aborted},
		"deadline":         {posting(context.DeadlineExceeded), classify.Timeout},
		"read deadline":    {&net.OpError{Op: "read", Err: os.ErrDeadlineExceeded}, classify.Timeout},
		"refused":          {posting(&net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}), classify.Transport},
		"reset":            {syscall.ECONNRESET, classify.Transport},
		"DNS":              {posting(&net.DNSError{Err: "no such host", IsNotFound: true}), classify.Transport},
		"EOF":              {io.EOF, classify.Transport},
		"GOAWAY":           {errors.New("http2: server sent GOAWAY and closed the connection"), classify.Transport},
		"stream reset":     {errors.New("stream error: stream ID 3; INTERNAL_ERROR; received from peer"), classify.Transport},
		"no scheme":        {posting(errors.New(`unsupported protocol scheme ""`)), classify.InvalidRequest},
		"unparsable URL":   {unparsable, classify.InvalidRequest},
		"validator":        {openai.ErrReasoningModelMaxTokensDeprecated, classify.InvalidRequest},
		"unencodable":      {unencodable, classify.InvalidRequest},
		"garbled":          {json.Unmarshal([]byte("<html>"), new(any)), classify.Transport},
		"mid-stream":       {&openai.APIError{Message: "Oh dear"}, classify.Server},
		"a code":           {classify.Quota, classify.Quota},
		"a failure":        {&classify.Failure{Code: "rate_limit"}, classify.RateLimit},
		"a made-up code":   {&classify.Failure{Code: "OOPS"}, classify.Unknown},
		"a nil failure":    {(*classify.Failure)(nil), classify.Unknown},
		"a response":       {&classify.Response{Status: 503}, classify.Server},
		"a blank 200":      {&classify.Response{Status: 200}, classify.EmptyResponse},
		"code over cancel": {errors.Join(context.Canceled, classify.Timeout), classify.Timeout},
		"anything else":    {errors.New("the printer is on fire"), classify.Unknown},
	} {
		t.Run(name, func(t *testing.T) {
			f := builtIn.Error(fmt.Errorf("calling: %w", tt.err))
			assert.Equal(t, tt.want, f.Code)
			assert.NotEmpty(t, f.Message)
			assert.NotEmpty(t, f.Reason)
		})
	}
	assert.Nil(t, builtIn.Error(nil))
}

func TestNetworkMessagesContainAStockKeyword(t *testing.T) {
	assert.Contains(t, builtIn.Error(io.EOF).Message, "connection")
	assert.Contains(t, builtIn.Error(context.DeadlineExceeded).Message, "timed out")
}

func TestDeclaredFailureIsCopied(t *testing.T) {
	own := &classify.Failure{Code: classify.RateLimit, Wait: time.Minute, Final: true}
	f := builtIn.Error(own)
	assert.Equal(t, time.Minute, f.Wait)
	assert.True(t, f.Final)
	assert.Empty(t, own.Rule)
	assert.Zero(t, builtIn.Error(&classify.Failure{Code: classify.RateLimit, Wait: -time.Second}).Wait)
}

func chat(t *testing.T, baseURL string) error {
	config := openai.DefaultConfig("key")
	config.BaseURL = baseURL
	_, err := openai.NewClientWithConfig(config).CreateChatCompletion(t.Context(), openai.ChatCompletionRequest{Model: "m"})
	require.Error(t, err)
	return err
}

func TestGoOpenAIErrors(t *testing.T) {
	dropped := regexp.MustCompile(`"(metadata|details|resets_in_seconds)"`)
	for _, cases := range verdicts {
		for _, tt := range cases {
			if tt.status == http.StatusOK || dropped.MatchString(tt.body) {
				continue // go-openai drops these before anyone can see them
			}
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.WriteHeader(tt.status)
				_, _ = io.WriteString(w, tt.body)
			}))
			f := builtIn.Error(chat(t, server.URL))
			server.Close()
			assert.Equal(t, tt.want.Transient(), f.Code.Transient(), "%s: %v", tt.name, f)
			assert.Equal(t, tt.status, f.Status, tt.name)
		}
	}
}

func TestTLSFaultsArePermanent(t *testing.T) {
	untrusted := httptest.NewUnstartedServer(http.NotFoundHandler())
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	assert.Equal(t, classify.Auth, builtIn.Error(chat(t, untrusted.URL)).Code)

	plain := httptest.NewServer(http.NotFoundHandler())
	defer plain.Close()
	assert.Equal(t, classify.InvalidRequest, builtIn.Error(chat(t, strings.Replace(plain.URL, "http", "https", 1))).Code)
}
