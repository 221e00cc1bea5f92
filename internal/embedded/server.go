// Package embedded runs the real Temporal server and its Web UI inside this
// process, on loopback, with SQLite for storage.
//
// [Join] gives the one server that all the processes using a data directory
// share, and that only they can reach. [Start] gives tests and benchmarks a
// server of their own.
package embedded

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"sync"
	"time"

	"go.temporal.io/server/common/authorization"
	"go.temporal.io/server/common/metrics"
	"go.temporal.io/server/temporal"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	loopback  = "127.0.0.1"
	namespace = "default"

	// drainTime is how long Close lets requests finish. Long polls do not finish, and
	// would otherwise delay the stop by a second.
	drainTime = 100 * time.Millisecond
)

// Options configure a server. The zero value is a silent server in memory.
type Options struct {
	// File is the SQLite file, created if its directory exists. Empty keeps
	// everything in memory.
	File string
	// Port is the loopback port that clients connect to. Zero picks a free one.
	Port int
	// Logger receives the server's log. Nil discards it.
	Logger *slog.Logger
	// StockTimers keeps a stock server's timer granularity, under which a wait
	// shorter than a second may take a second, and its 20 s history polls. It is
	// meant for benchmarks.
	StockTimers bool
}

func (o Options) logger() *slog.Logger {
	if o.Logger == nil {
		return slog.New(slog.DiscardHandler)
	}
	return o.Logger
}

// Server is a running Temporal server.
type Server struct {
	addr  string
	tls   *tls.Config // nil for a server that is open to all
	close func() error
}

// Start runs a server and returns once its namespace "default" accepts workflows.
// The context bounds only the start. Only one server can use a file at a time. Any
// user of the machine can connect, so use [Join] for real prompts.
func Start(ctx context.Context, opts Options) (*Server, error) {
	return startWithTLS(ctx, opts, nil)
}

// startWithTLS applies secure to every port of the server, unless it is nil.
func startWithTLS(ctx context.Context, opts Options, secure *tls.Config) (*Server, error) {
	store, err := openStore(ctx, opts.File)
	if err != nil {
		return nil, err
	}
	requests, abortRequests := context.WithCancel(context.Background())
	services, addr, err := startServices(store, opts, secure, abortWhenDone(requests))
	if err != nil {
		abortRequests()
		return nil, errors.Join(fmt.Errorf("start the Temporal server: %w", err), store.close())
	}
	server := &Server{addr: addr, tls: secure, close: sync.OnceValue(func() error {
		time.AfterFunc(drainTime, abortRequests)
		return errors.Join(services.Stop(), store.close())
	})}
	if err := awaitReady(ctx, server.clientOptions()); err != nil {
		return nil, errors.Join(fmt.Errorf("wait for the Temporal server: %w", err), server.Close())
	}
	return server, nil
}

// Addr returns the host and port that clients connect to.
func (s *Server) Addr() string { return s.addr }

// Close stops the server and frees its file. It may be called more than once.
func (s *Server) Close() error { return s.close() }

func startServices(store *store, opts Options, secure *tls.Config, interceptor grpc.UnaryServerInterceptor) (_ temporal.Server, addr string, err error) {
	// Temporal reports some faults, a taken port among them, by a fatal log.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	ports, err := choosePorts(opts.Port)
	if err != nil {
		return nil, "", err
	}
	services, err := temporal.NewServer(
		temporal.WithConfig(staticConfig(store.config, ports)),
		temporal.WithDynamicConfigClient(dynamicConfig(opts)),
		temporal.ForServices(ports.services()),
		temporal.WithStaticHosts(ports.hosts()),
		temporal.WithTLSConfigFactory(tlsProvider{secure}),
		temporal.WithLogger(serverLogger{opts.logger()}),
		temporal.WithCustomMetricsHandler(metrics.NoopMetricsHandler),
		temporal.WithAuthorizer(authorization.NewNoopAuthorizer()),
		temporal.WithChainedFrontendGrpcInterceptors(interceptor),
	)
	if err != nil {
		return nil, "", err
	}
	return services, ports.frontend(), services.Start()
}

// abortWhenDone ends every request once serving is done, with a status that
// tells the client to send it again.
func abortWhenDone(serving context.Context) grpc.UnaryServerInterceptor {
	return func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(serving, cancel)()

		response, err := handle(ctx, request)
		if err != nil && serving.Err() != nil {
			return nil, status.Error(codes.Unavailable, "the server is stopping")
		}
		return response, err
	}
}

func loopbackAddr(port int) string {
	return net.JoinHostPort(loopback, strconv.Itoa(port))
}
