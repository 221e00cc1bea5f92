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
	"go.temporal.io/sdk/worker"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/llmretry/llmretry/internal/embedded"
	"github.com/llmretry/llmretry/llmtest"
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

var silent = log.NewStructuredLogger(slog.New(slog.DiscardHandler))

func dial(addr string, interceptors ...grpc.UnaryClientInterceptor) (client.Client, error) {
	return client.Dial(client.Options{
		HostPort: addr, Logger: silent,
		ConnectionOptions: client.ConnectionOptions{DialOptions: []grpc.DialOption{grpc.WithChainUnaryInterceptor(interceptors...)}},
	})
}

// counting counts the requests that reach Temporal, and whose method's name ends in suffix.
func counting(suffix string, count *atomic.Int64) grpc.UnaryClientInterceptor {
	return func(ctx context.Context, method string, in, out any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		err := invoke(ctx, method, in, out, conn, opts...)
		if strings.HasSuffix(method, suffix) && status.Code(err) != codes.Unavailable {
			count.Add(1)
		}
		return err
	}
}

// startWorkers starts workers in this process, which share nothing but the client. stop closes the provider too.
func (env *testEnv) startWorkers(c approach, n int, queue string, provider *llmtest.Provider) (stop func(), err error) {
	var workers []worker.Worker
	stop = func() {
		provider.Close()
		for _, w := range workers {
			w.Stop()
		}
	}
	for range n {
		w, err := c.startWorker(env.client, queue, provider.URL)
		if err != nil {
			stop()
			return nil, err
		}
		workers = append(workers, w)
	}
	return stop, nil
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
