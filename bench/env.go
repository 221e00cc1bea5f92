package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"

	"github.com/llmretry/llmretry/internal/embedded"
	"github.com/llmretry/llmretry/workflows"
)

// testEnv is a new Temporal server and a client for it.
type testEnv struct {
	addr   string
	client client.Client
	names  atomic.Int64
}

func withEnv(ctx context.Context, use func(context.Context, *testEnv) error) error {
	return withServer(ctx, embedded.Options{StockTimers: true}, use)
}

// withShortPolls runs a suite that times whole workflows on a server with short history
// polls. A stock server sometimes reports a result 20 s late, and this one at most 2 s late.
func withShortPolls(suite func(context.Context, *testEnv) error) func(context.Context, *testEnv) error {
	return func(ctx context.Context, _ *testEnv) error { return withServer(ctx, embedded.Options{}, suite) }
}

func withServer(ctx context.Context, options embedded.Options, use func(context.Context, *testEnv) error) (err error) {
	server, err := embedded.Start(ctx, options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	c, err := dial(server.Addr())
	if err != nil {
		return err
	}
	defer c.Close()
	return use(ctx, &testEnv{addr: server.Addr(), client: c})
}

func dial(addr string) (client.Client, error) {
	return client.Dial(client.Options{HostPort: addr, Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler))})
}

// unique returns a name, for a task queue or a workflow, that is new to the server.
func (env *testEnv) unique(prefix string) string { return fmt.Sprint(prefix, "-", env.names.Add(1)) }

// start begins one chat call, whose prompt has about the given number of tokens.
func (env *testEnv) start(ctx context.Context, c approach, options client.StartWorkflowOptions, tokens int) (client.WorkflowRun, error) {
	request := fmt.Sprintf(`{"model":"bench","messages":[{"role":"user","content":%q}]}`, strings.Repeat("word", tokens))
	options.ID = env.unique("call")
	return env.client.ExecuteWorkflow(ctx, options, c.workflow, workflows.Input{Request: json.RawMessage(request)})
}

// call makes one chat call, and returns its workflow's ID once it has succeeded.
func (env *testEnv) call(ctx context.Context, c approach, options client.StartWorkflowOptions, tokens int) (string, error) {
	run, err := env.start(ctx, c, options, tokens)
	if err != nil {
		return "", err
	}
	return run.GetID(), run.Get(ctx, nil)
}
