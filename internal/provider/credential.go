package provider

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/config"
	"github.com/llmretry/llmretry/internal/textfile"
)

const (
	maxKeyFileSize = 64 << 10
	// maxCheckWait bounds a look at the key that no request is waiting for.
	maxCheckWait = 10 * time.Second
)

// credential is the key of one request. Its redactor hides that key, however
// many others replace it while the request is in flight.
type credential struct {
	key      string
	redactor redactor
}

var errControlCharacter = errors.New("has a line end or a control character in it")

func hasControlCharacter(key string) bool { return strings.ContainsFunc(key, unicode.IsControl) }

// checkKeySources refuses a provider that has more than one source of a key.
func checkKeySources(p config.Provider) error {
	if sources := p.KeySources(); len(sources) > 1 {
		return fmt.Errorf("it can have only one source of a key, and has %s", strings.Join(sources, " and "))
	}
	return nil
}

// Ready returns an error if the provider lacks a credential. It does not ask a
// token source, which may be slow or cost money.
func (e *Endpoint) Ready() error {
	if e.Unready != nil || e.keyFile == "" {
		return e.Unready
	}
	ctx, cancel := context.WithTimeout(context.Background(), maxCheckWait)
	defer cancel()
	if _, failure := e.credential(ctx); failure != nil {
		return errors.New(e.set.Redact(failure.Message))
	}
	return nil
}

// credential returns the key to send now. The failure is not yet redacted.
func (e *Endpoint) credential(ctx context.Context) (credential, *classify.Failure) {
	switch {
	case e.keyFile != "":
		return e.fromKeyFile(ctx)
	case e.tokenSource != nil:
		return e.fromTokenSource(ctx)
	}
	return credential{e.key, e.set.redactor()}, nil
}

// keyChanged reports whether the next request would have another key than sent.
func (e *Endpoint) keyChanged(ctx context.Context, sent string) bool {
	ctx, cancel := context.WithTimeout(ctx, maxCheckWait)
	defer cancel()
	now, failure := e.credential(ctx)
	return failure == nil && now.key != sent
}

func (e *Endpoint) remember(id sourceID, key string) credential {
	return credential{key, e.set.redactorWith(e.set.keyring.remember(id, key))}
}

func (e *Endpoint) fromKeyFile(ctx context.Context) (credential, *classify.Failure) {
	// Requests share a read, so that a disk that hangs holds only one thread.
	read := e.keyReads.DoChan("", func() (any, error) { return e.readKeyFile() })
	select {
	case result := <-read:
		if result.Err != nil {
			return credential{}, e.noKey(result.Err)
		}
		return result.Val.(credential), nil
	case <-ctx.Done():
		return credential{}, e.sourceFailed(ctx, "read "+e.keyFile, context.Cause(ctx))
	}
}

func (e *Endpoint) readKeyFile() (credential, error) {
	id := sourceID{path: e.keyFile}
	text, err := textfile.Read(e.keyFile, maxKeyFileSize)
	key := strings.TrimSpace(string(text))
	if err == nil && key == "" {
		err = fmt.Errorf("%s is empty", e.keyFile)
	}
	if err != nil { // as happens for a moment while the file is replaced
		if key = e.set.keyring.recent.Load().newest(id); key == "" {
			return credential{}, err
		}
	}
	if hasControlCharacter(key) {
		return credential{}, fmt.Errorf("the key in %s %w", e.keyFile, errControlCharacter)
	}
	return e.remember(id, key), nil
}

func (e *Endpoint) fromTokenSource(ctx context.Context) (credential, *classify.Failure) {
	token, err := callTokenSource(ctx, e.tokenSource)
	switch token = strings.TrimSpace(token); {
	case err != nil:
		return credential{}, e.sourceFailed(ctx, "get a token", err)
	case token == "":
		return credential{}, e.noKey(errors.New("its token source gave an empty token"))
	case hasControlCharacter(token):
		return credential{}, e.noKey(fmt.Errorf("the token from its source %w", errControlCharacter))
	}
	return e.remember(sourceID{provider: e.Name}, token), nil
}

// callTokenSource returns when ctx ends, even if source ignores it.
func callTokenSource(ctx context.Context, source func(context.Context) (string, error)) (string, error) {
	type result struct {
		token string
		err   error
	}
	done := make(chan result, 1)
	go func() {
		defer func() {
			if cause := recover(); cause != nil { // on this goroutine it would end the worker
				done <- result{err: fmt.Errorf("the token source panicked: %v", cause)}
			}
		}()
		token, err := source(ctx)
		done <- result{token, err}
	}()
	select {
	case got := <-done:
		return got.token, got.err
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

func (e *Endpoint) noKey(cause error) *classify.Failure {
	return &classify.Failure{
		Code: classify.Auth, Message: fmt.Sprintf("provider %q has no key: %v", e.Name, cause),
		Rule: "missing-key", Reason: "No request was sent, since the worker lacks a credential.",
	}
}

// sourceFailed makes err transient, unless the classifier knows better.
func (e *Endpoint) sourceFailed(ctx context.Context, action string, err error) *classify.Failure {
	ended := context.Cause(ctx)
	if ended != nil {
		err = ended
	}
	failure := *e.set.Classifier.Error(err)
	failure.Message = fmt.Sprintf("provider %q cannot %s: %s", e.Name, action, failure.Message)
	// A source whose own context was cancelled must not pass for the caller's cancellation.
	if failure.Code == classify.Unknown || ended == nil && errors.Is(err, context.Canceled) {
		failure.Code, failure.Rule, failure.Reason = classify.Server, "token-source", "No request was sent, since the token source failed."
	}
	return &failure
}
