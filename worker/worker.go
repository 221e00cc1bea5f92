// Package worker is the standalone worker: a Temporal client and worker with the
// llmretry plugin and, if asked for, the console, /metrics and /healthz.
//
// A program that has a worker of its own needs only the plugin in the root package.
package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	sdk "go.temporal.io/sdk/worker"

	"github.com/llmretry/llmretry"
	"github.com/llmretry/llmretry/internal/dial"
	"github.com/llmretry/llmretry/internal/host"
	"github.com/llmretry/llmretry/starter"
)

// Options configure a [Worker]. The zero value polls the default task queue of
// a server on localhost, and opens no port.
type Options struct {
	Plugin llmretry.Options
	// Temporal says where the server is. With a MetricsHandler of your own in it,
	// /metrics has only the Go runtime's.
	Temporal client.Options
	// TaskQueue is empty for [starter.DefaultTaskQueue].
	TaskQueue string

	// Listen is the address of the console, /metrics and /healthz. A port alone,
	// as in "8080", is on loopback, and ":8080" on every interface. Empty opens no port.
	Listen string
	// Token guards the console and /metrics. Any address but loopback needs one.
	Token string
	// Share lets every user of this machine use the console and /metrics when
	// there is no Token. Otherwise only this process's user and root may, on
	// Linux. Other systems cannot tell users apart, and admit them all.
	Share bool
	// Hosts are the names by which the console is reached, besides localhost,
	// this machine's name and the one in Listen.
	Hosts []string
	// WebUI is the address of Temporal's Web UI, for the console's links.
	WebUI string

	// Logger also receives the Temporal SDK's log. Nil is [slog.Default].
	Logger *slog.Logger
}

// Worker is a running worker.
type Worker struct {
	client client.Client
	plugin *llmretry.Plugin
	http   *httpServer // This is nil without Listen.
	fatal  chan error

	// cleanups undo the start, last first.
	cleanups []func()
	stopOnce sync.Once
}

// Start connects to Temporal and starts polling. The context bounds only the start.
func Start(ctx context.Context, options Options) (*Worker, error) {
	w := &Worker{fatal: make(chan error, 1)}
	if err := w.start(ctx, options.withDefaults()); err != nil {
		w.Stop()
		return nil, err
	}
	return w, nil
}

// Client returns the worker's Temporal client, which Stop closes.
func (w *Worker) Client() client.Client { return w.client }

// Plugin returns the worker's plugin.
func (w *Worker) Plugin() *llmretry.Plugin { return w.plugin }

// ConsoleURL returns the address to open in a browser, without a trailing
// slash, or "" if the worker does not listen.
func (w *Worker) ConsoleURL() string {
	if w.http == nil {
		return ""
	}
	return w.http.url
}

// Err delivers an error that the worker cannot go on from, such as a deleted
// namespace. A lost connection is not one: the worker keeps trying. Call Stop after it.
func (w *Worker) Err() <-chan error { return w.fatal }

// Stop stops polling, lets requests in flight finish within the plugin's
// StopTimeout, and closes the port and the client. It may be called more than once.
func (w *Worker) Stop() {
	w.stopOnce.Do(func() {
		for _, cleanup := range slices.Backward(w.cleanups) {
			cleanup()
		}
	})
}

func (o Options) withDefaults() Options {
	if o.Logger != nil || o.Temporal.Logger == nil {
		o.Temporal.Logger = log.NewStructuredLogger(cmp.Or(o.Logger, slog.Default()))
	}
	o.Logger = cmp.Or(o.Logger, slog.Default())
	o.Plugin.Logger = cmp.Or(o.Plugin.Logger, o.Logger)
	o.TaskQueue = cmp.Or(o.TaskQueue, starter.DefaultTaskQueue)
	o.Temporal.HostPort = cmp.Or(o.Temporal.HostPort, client.DefaultHostPort)
	o.Temporal.Namespace = cmp.Or(o.Temporal.Namespace, client.DefaultNamespace)
	return o
}

// start checks what is local first, so that a typo is not reported as a network error.
func (w *Worker) start(ctx context.Context, options Options) (err error) {
	if w.plugin, err = llmretry.New(options.Plugin); err != nil {
		return err
	}
	if options.Listen != "" {
		if w.http, err = listen(options); err != nil {
			return err
		}
		w.onStop(w.http.close)
		if options.Temporal.MetricsHandler == nil {
			options.Temporal.MetricsHandler = w.http.metrics.handler
		}
	}
	if w.client, err = dial.Temporal(ctx, options.Temporal); err != nil {
		return fmt.Errorf("cannot reach a Temporal server at %s: %w", options.Temporal.HostPort, err)
	}
	w.onStop(w.client.Close)
	if err := w.poll(options); err != nil {
		return err
	}
	if w.http != nil {
		w.http.serve(w, options)
		w.onStop(func() { w.http.down.Store(true) })
	}
	return nil
}

func (w *Worker) poll(options Options) error {
	poller := sdk.New(w.client, options.TaskQueue, sdk.Options{
		Plugins: []sdk.Plugin{w.plugin}, OnFatalError: w.fail, DeadlockDetectionTimeout: host.DecodeTime,
	})
	err := poller.Start()
	if _, missing := errors.AsType[*serviceerror.NamespaceNotFound](err); missing {
		return fmt.Errorf("the Temporal server at %s has no namespace %q: %w", options.Temporal.HostPort, options.Temporal.Namespace, err)
	}
	if err != nil {
		return fmt.Errorf("cannot poll task queue %q: %w", options.TaskQueue, err)
	}
	w.onStop(poller.Stop)
	return nil
}

func (w *Worker) fail(err error) {
	if w.http != nil {
		w.http.down.Store(true)
	}
	select {
	case w.fatal <- err:
	default:
	}
}

func (w *Worker) onStop(cleanup func()) { w.cleanups = append(w.cleanups, cleanup) }
