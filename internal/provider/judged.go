package provider

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

// errClosedEarly is no failure: a client may stop reading when it has what it wants.
var errClosedEarly = &classify.Failure{Code: classify.Aborted, Rule: "closed-early"}

// judgedBody gives a client a response's body, and [answer.Read] a copy of it.
type judgedBody struct {
	from   io.ReadCloser
	copyTo *io.PipeWriter
	// finish ends the copy with an error or nil, and returns the judgement.
	finish func(error) *classify.Failure
}

// judgeAsItIsRead returns the body for a client to read. A stream is passed on as it
// arrives, and ends with its failure if it has one. Anything else is judged first.
func (e *Endpoint) judgeAsItIsRead(ctx context.Context, cancel context.CancelCauseFunc, resp *http.Response, idle policy.Duration, ended func(Response)) io.ReadCloser {
	options, streams := answer.Options{Classifier: e.set.Classifier}, strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream")
	stall := time.AfterFunc(idle.Std(), func() { cancel(wire.Stalled(idle)) })
	if options.OnProgress = func() { stall.Reset(idle.Std()) }; !streams {
		stall.Stop()
	}
	copied, result := *resp, make(chan Response, 1)
	body := &judgedBody{from: causeReader{resp.Body, ctx}}
	copied.Body, body.copyTo = io.Pipe()
	go func() {
		got, failure := answer.Read(&copied, options)
		if failure != nil && (failure.Rule == errClosedEarly.Rule || failure.Code == classify.RequestTooLarge && failure.Final) {
			failure = nil // and the function may well make a large answer into a small result
		}
		result <- Response{Answer: got, Failure: failure, Status: copied.StatusCode, Header: copied.Header}
	}()
	var once sync.Once
	var failure *classify.Failure
	body.finish = func(err error) *classify.Failure {
		once.Do(func() {
			_ = body.copyTo.CloseWithError(err) // it always returns nil
			judged := <-result
			stall.Stop()
			_ = body.from.Close()
			failure = e.set.RedactFailure(judged.Failure)
			ended(judged)
		})
		return failure
	}
	context.AfterFunc(ctx, func() { _ = body.finish(cmp.Or(stalled(ctx), error(errClosedEarly))) })
	if streams {
		return body
	}
	whole, err := io.ReadAll(body)
	if err != nil {
		return io.NopCloser(failingReader{err})
	}
	return io.NopCloser(bytes.NewReader(whole))
}

// stalled returns why ctx ended, if that was one of llmretry's timeouts.
func stalled(ctx context.Context) error {
	if failure, ours := errors.AsType[*classify.Failure](context.Cause(ctx)); ours {
		return failure
	}
	return nil
}

func (b *judgedBody) Read(p []byte) (int, error) {
	n, err := b.from.Read(p)
	if n > 0 {
		_, _ = b.copyTo.Write(p[:n]) // it fails once the judgement is in
	}
	if err == nil {
		return n, nil
	}
	if failure := b.finish(err); failure != nil {
		return n, failure
	}
	return n, err
}

func (b *judgedBody) Close() error {
	_ = b.finish(errClosedEarly)
	return nil
}

// closing is a body that tells when it is closed.
type closing struct {
	io.ReadCloser
	closed func()
}

func (c *closing) Close() error {
	defer c.closed()
	return c.ReadCloser.Close()
}

type failingReader struct{ err error }

func (r failingReader) Read([]byte) (int, error) { return 0, r.err }
