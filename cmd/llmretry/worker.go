package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/llmretry/llmretry"
	"github.com/llmretry/llmretry/cmd/llmretry/internal/backend"
	"github.com/llmretry/llmretry/internal/peer"
	"github.com/llmretry/llmretry/starter"
	"github.com/llmretry/llmretry/worker"
)

const tokenVariable = "LLMRETRY_CONSOLE_TOKEN"

func (a *app) workerCommand() *cobra.Command {
	var options worker.Options
	cmd := &cobra.Command{
		Use:   "worker",
		Short: "Make the calls of a Temporal server's task queue",
		Long: `Make the calls of a Temporal server's task queue, until interrupted. The server is
the one in TEMPORAL_ADDRESS or Temporal's profile, or else localhost:7233.

The first signal lets requests in flight finish. The second stops at once.`,
		Args: noArgs,
		RunE: func(*cobra.Command, []string) error {
			return gracefully(func(ctx context.Context) error { return a.work(ctx, options) })
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Listen, "listen", "", "serve the console, /metrics and /healthz on this `address`; off loopback it needs "+tokenVariable)
	flags.BoolVar(&options.Share, "share", false, "let every user of this machine use the console and /metrics without a token")
	flags.StringVar(&options.TaskQueue, "task-queue", starter.DefaultTaskQueue, "the task `queue` to poll")
	flags.StringVar(&options.WebUI, "web-ui", "", "the `URL` of Temporal's Web UI, for the console's links")
	flags.StringSliceVar(&options.Hosts, "host", nil, "another host `name` by which the console is reached")
	a.fileFlags(cmd)
	return cmd
}

func (a *app) work(ctx context.Context, options worker.Options) (err error) {
	options.Plugin, options.Token, options.Logger = a.files.Plugin(), consoleToken(), a.serviceLog()
	if options.Listen != "" && options.Token == "" && !options.Share && !peer.Supported {
		return fmt.Errorf("on this system only a token keeps other users out of the console: set %s, or admit them with --share", tokenVariable)
	}
	plugin, err := llmretry.New(options.Plugin)
	if err != nil {
		return err
	}
	if err := plugin.Ready(); err != nil {
		return err
	}
	if options.Temporal, err = backend.Configured(); err != nil {
		return err
	}
	interceptors, flush := a.startTracing(options.Logger)
	defer flush()
	options.Temporal.Interceptors = interceptors
	w, err := worker.Start(ctx, options)
	if errors.Is(err, worker.ErrNeedsToken) {
		return fmt.Errorf("%w: set %s", err, tokenVariable)
	}
	if err != nil {
		return err
	}
	if w.ConsoleURL() != "" {
		options.Logger.Info("Serving the console", "url", w.ConsoleURL())
	}
	return serve(ctx, w, options.Logger)
}

func consoleToken() string { return strings.TrimSpace(os.Getenv(tokenVariable)) }

// serve stops the worker once ctx ends, or it cannot go on.
func serve(ctx context.Context, w *worker.Worker, logger *slog.Logger) error {
	defer w.Stop()
	select {
	case err := <-w.Err():
		return err
	case <-ctx.Done():
		logger.Info("Stopping once requests in flight have finished; interrupt again to stop at once")
		return nil
	}
}
