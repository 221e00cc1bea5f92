package embedded

import (
	"context"
	"io"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	"github.com/llmretry/llmretry/internal/peer"
)

// refusalTime is how long a refused client may keep its connection.
const refusalTime = 10 * time.Second

// Relay is a loopback port for clients that have no credential, such as the
// Temporal CLI. It forwards to the server, whichever process runs it.
type Relay struct {
	addr  string
	share bool
	dial  func(context.Context) (net.Conn, error)

	stop    context.CancelFunc
	running sync.WaitGroup
}

// StartRelay listens on port, or on a free one if that is zero or taken. Unless
// share is set, it admits only the connections that pass [peer.Check].
func (s *Shared) StartRelay(port int, share bool) (*Relay, error) {
	listener, err := listenPreferring(port)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	r := &Relay{addr: listener.Addr().String(), share: share, dial: s.dial, stop: stop}
	r.running.Go(func() { r.accept(ctx, listener) })
	return r, nil
}

// Addr returns the host and port that clients connect to.
func (r *Relay) Addr() string { return r.addr }

// Close closes the port and its connections.
func (r *Relay) Close() {
	r.stop()
	r.running.Wait()
}

// listenPreferring listens on port, or on a free one if that fails.
func listenPreferring(port int) (net.Listener, error) {
	if listener, err := net.Listen("tcp", loopbackAddr(port)); err == nil {
		return listener, nil
	}
	return net.Listen("tcp", loopbackAddr(0))
}

func (r *Relay) accept(ctx context.Context, listener net.Listener) {
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	for {
		conn, err := listener.Accept()
		if err == nil {
			r.running.Go(func() { r.forward(ctx, conn) })
		} else if !sleep(ctx, pollInterval) { // out of descriptors, or closed
			return
		}
	}
}

func (r *Relay) forward(ctx context.Context, client net.Conn) {
	defer client.Close()
	ctx, disconnect := context.WithCancel(ctx)
	defer disconnect()
	server, err := r.serverFor(ctx, client)
	if err != nil {
		return
	}
	defer server.Close()

	// When either side ends, for whatever reason, the other is closed.
	pipe := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		disconnect()
	}
	go pipe(server, client)
	go pipe(client, server)
	<-ctx.Done()
}

func (r *Relay) serverFor(ctx context.Context, client net.Conn) (net.Conn, error) {
	if !r.share {
		if reason := peer.Check(client); reason != nil {
			return dialRefusal(ctx, reason)
		}
	}
	return r.dial(ctx)
}

// dialRefusal connects to a gRPC server in memory that fails every request, so
// that a refused client can say why. It stops with ctx, or after refusalTime.
func dialRefusal(ctx context.Context, reason error) (net.Conn, error) {
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(any, grpc.ServerStream) error {
		return status.Error(codes.PermissionDenied, reason.Error())
	}))
	listener := bufconn.Listen(4 << 10)
	go func() { _ = server.Serve(listener) }() // returns at Stop
	go func() {
		sleep(ctx, refusalTime)
		server.Stop()
	}()
	return listener.DialContext(ctx)
}
