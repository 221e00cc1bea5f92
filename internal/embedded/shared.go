package embedded

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
)

const (
	// pollInterval is how often a process looks for the server, or tries to take it
	// over.
	pollInterval = 50 * time.Millisecond
	// takeoverRetry is the delay after a takeover has failed.
	takeoverRetry = time.Second
)

// Shared is one process's handle to the server of a data directory. The process
// that holds the database's lock runs the server. The others connect to it, and
// one of them takes over when that process ends.
type Shared struct {
	dir dataDir
	// These are used if this process runs the server.
	server     Options
	credential []byte
	tls        *tls.Config

	stop       context.CancelFunc
	background sync.WaitGroup
	// stopServer is nil unless this process runs the server. Between Join and Close,
	// only the awaitTakeover goroutine uses it.
	stopServer func() error
	close      func() error
}

// Join returns once the server of the data directory dir answers, and starts it
// if no other process has. The context bounds only the joining.
//
// The server admits only those who can read its credential in dir; see
// [Shared.StartRelay] for other clients. Options.File and Options.Port are ignored.
func Join(ctx context.Context, dir string, opts Options) (*Shared, error) {
	data, err := openDataDir(dir)
	if err != nil {
		return nil, err
	}
	if err := data.checkSpace(); err != nil {
		return nil, err
	}
	credential, err := newCredential()
	if err != nil {
		return nil, err
	}
	secure, err := mutualTLS(credential)
	if err != nil {
		return nil, err
	}
	opts.File, opts.Port = data.database(), 0
	running, stop := context.WithCancel(context.Background())
	s := &Shared{dir: data, server: opts, credential: credential, tls: secure, stop: stop}
	s.close = sync.OnceValue(s.shutDown)

	if err := s.findOrStartIfRoom(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.background.Go(func() { s.sweepPayloads(running) })
	if s.stopServer != nil {
		return s, nil
	}
	s.background.Go(func() { s.awaitTakeover(running) })
	if err := awaitReady(ctx, s.ClientOptions()); err != nil {
		return nil, errors.Join(s.noAnswerError(ctx, err), s.Close())
	}
	return s, nil
}

// ClientOptions returns options for a client that goes straight to the server
// and follows it promptly through a takeover. It logs to Options.Logger.
func (s *Shared) ClientOptions() client.Options {
	return client.Options{
		HostPort:        "passthrough:///embedded", // only a name: the dialer finds the server, and adds TLS
		Namespace:       namespace,
		ExternalStorage: Storage(string(s.dir)),
		Logger:          log.NewStructuredLogger(s.server.logger()),
		ConnectionOptions: client.ConnectionOptions{
			GrpcCompression: &client.GrpcCompressionNone{}, // on loopback it only costs CPU
			DialOptions: []grpc.DialOption{
				grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return s.dial(ctx) }),
				grpc.WithConnectParams(grpc.ConnectParams{
					Backoff:           backoff.Config{BaseDelay: pollInterval, Multiplier: 1, MaxDelay: pollInterval},
					MinConnectTimeout: readyTimeout,
				}),
			},
		},
	}
}

// Close stops using the data directory. If this process runs the server, the
// server stops and another process takes over. Close may be called more than once.
func (s *Shared) Close() error { return s.close() }

func (s *Shared) shutDown() error {
	s.stop()
	s.background.Wait()
	if s.stopServer == nil {
		return nil
	}
	return s.stopServer()
}

// findOrStartIfRoom gives up if the start fills the disk, when the server would never get ready.
func (s *Shared) findOrStartIfRoom(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer s.WatchSpace(cancel)()
	err := s.findOrStart(ctx)
	if err != nil && (isOutOfSpace(err) || errors.Is(context.Cause(ctx), ErrDiskFull) || s.CheckSpace() != nil) {
		return s.dir.fullError()
	}
	return err
}

// findOrStart returns once some process, perhaps this one, runs the server.
func (s *Shared) findOrStart(ctx context.Context) error {
	waiting, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	for {
		if err := s.takeOver(ctx); !errors.Is(err, errInUse) {
			return err
		}
		switch _, _, err := s.dir.published(); {
		case err == nil:
			return nil
		case errors.Is(err, errOldServer):
			return fmt.Errorf("cannot use %s: %w", s.dir, err)
		}
		if !sleep(waiting, pollInterval) {
			return s.noAnswerError(ctx, waiting.Err())
		}
	}
}

// awaitTakeover returns once this process runs the server, or ctx ends.
func (s *Shared) awaitTakeover(ctx context.Context) {
	for wait := pollInterval; sleep(ctx, wait); {
		switch err := s.takeOver(ctx); {
		case err == nil || ctx.Err() != nil:
			return
		case errors.Is(err, errInUse):
			wait = pollInterval
		default:
			s.server.logger().Error("cannot take over the Temporal server", "error", err)
			wait = takeoverRetry
		}
	}
}

// takeOver starts the server in this process, or fails with errInUse.
func (s *Shared) takeOver(ctx context.Context) error {
	server, err := startWithTLS(ctx, s.server, s.tls)
	if err != nil {
		return err
	}
	unpublish, err := s.dir.publish(ctx, server.Addr(), s.credential)
	if err != nil {
		return errors.Join(fmt.Errorf("publish the server's address: %w", err), server.Close())
	}
	s.stopServer = func() error {
		unpublish() // first, while the port is still the server's
		return server.Close()
	}
	return nil
}

// dial waits for a takeover to finish instead of failing, so that a client's
// requests queue for the new server and its backoff does not grow.
func (s *Shared) dial(ctx context.Context) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	for {
		conn, err := s.dir.dial(ctx)
		if err == nil || errors.Is(err, errOldServer) || !sleep(ctx, pollInterval) {
			return conn, err
		}
	}
}

func (s *Shared) noAnswerError(ctx context.Context, cause error) error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	return fmt.Errorf("another llmretry command is using %s but does not answer; if it is suspended, resume or end it: %w", s.dir, cause)
}

// sleep waits for d, and reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
