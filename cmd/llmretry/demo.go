package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/sashabaranov/go-openai"
	"github.com/spf13/cobra"

	"github.com/llmretry/llmretry"
	"github.com/llmretry/llmretry/cmd/llmretry/internal/screen"
	"github.com/llmretry/llmretry/internal/attempts"
	"github.com/llmretry/llmretry/internal/embedded"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/starter"
	"github.com/llmretry/llmretry/worker"
)

const (
	demoIndent = "   "
	// demoTimeout only keeps a broken demo from hanging.
	demoTimeout = time.Minute
)

func (a *app) demoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "See three calls meet a rate limit, a bad key and an outage; needs no key",
		Args:  noArgs,
		RunE:  func(*cobra.Command, []string) error { return gracefully(a.demo) },
	}
}

// demo makes real calls through an embedded server to scripted providers. It
// returns an error if any call does not go as its scenario says.
func (a *app) demo(ctx context.Context) error {
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, demoTimeout)
	defer cancel()
	dir, err := os.MkdirTemp("", "llmretry-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	server, err := embedded.Join(ctx, dir, embedded.Options{})
	if err != nil {
		return err
	}
	defer server.Close()

	shortPolicy := policy.Default()
	shortPolicy.Retry.MaxRetries = 2
	options := llmretry.Options{Policy: &shortPolicy, StopTimeout: time.Second}
	scenarios := newScenarios()
	for _, s := range scenarios {
		defer s.provider.Close()
		options.Providers = append(options.Providers, s.provider.Named(s.name))
	}
	w, err := worker.Start(ctx, worker.Options{Plugin: options, Temporal: server.ClientOptions(), Logger: a.quietLog()})
	if err != nil {
		return err
	}
	defer w.Stop()

	a.out.Linef(screen.Plain, "Three calls through a real Temporal server, started here in %s, to a", attempts.Rounded(time.Since(began)))
	a.out.Linef(screen.Plain, "scripted provider. To keep this short, the retry stage has only %d retries.", options.Policy.Retry.MaxRetries)
	calls := starter.New(w.Client(), starter.Options{EagerStart: true})
	for i, s := range scenarios {
		a.out.Linef(screen.Plain, "")
		a.out.Linef(screen.Bold, "%d. %s", i+1, s.title)
		if err := a.runScenario(ctx, calls, s); err != nil {
			return fmt.Errorf("the demo did not go as it should: %w", err)
		}
	}
	a.out.Linef(screen.Plain, "")
	a.out.Linef(screen.Plain, "Done in %s. Each wait was stored by Temporal, and would have outlived a crash.", attempts.Rounded(time.Since(began)))
	a.out.Linef(screen.Plain, `With OPENAI_API_KEY set, try your own: llmretry run --model MODEL "Hello"`)
	return nil
}

func (a *app) runScenario(ctx context.Context, calls *starter.Client, s scenario) error {
	progress := &progress{out: a.out, indent: demoIndent}
	request := openai.ChatCompletionRequest{Model: "demo", Messages: []openai.ChatCompletionMessage{{Role: "user", Content: "Are you there?"}}}
	result, err := calls.Chat(ctx, request, starter.CallOptions{Provider: s.name, OnProgress: progress.update})
	got := observed{err: err, requests: s.provider.Requests()}
	if err == nil {
		got.attempts = result.Attempts
	}
	progress.finish(got.attempts, err)
	if err == nil {
		last := got.attempts[len(got.attempts)-1]
		a.out.Linef(screen.Plain, "%s%s %s answered: %q", demoIndent, last.Time.Local().Format(time.TimeOnly), attempts.Name(last), result.Text())
	}
	conclusion, err := s.check(got)
	if err == nil {
		a.out.Linef(screen.Green, "%s✓ %s", demoIndent, conclusion)
	}
	return err
}
