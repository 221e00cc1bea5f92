// Package dial connects the CLI and the standalone worker to Temporal.
package dial

import (
	"context"
	"net/url"
	"slices"
	"time"

	"go.temporal.io/sdk/client"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/llmretry/llmretry/internal/wire"
)

const timeout = 5 * time.Second

// Temporal returns a client that works with any workflow id. The SDK copies the
// id into a gRPC header, so its plain client fails on an id that is not ASCII.
func Temporal(ctx context.Context, options client.Options) (client.Client, error) {
	grpcOptions := &options.ConnectionOptions.DialOptions
	*grpcOptions = append(slices.Clip(*grpcOptions), grpc.WithChainUnaryInterceptor(escapeRoutingHeader))
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return client.DialContext(ctx, options)
}

func escapeRoutingHeader(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	headers, _ := metadata.FromOutgoingContext(ctx)
	if hint := headers.Get(wire.RoutingHeader); len(hint) == 1 && !wire.FitsHeader(hint[0]) {
		headers.Set(wire.RoutingHeader, url.PathEscape(hint[0]))
		ctx = metadata.NewOutgoingContext(ctx, headers)
	}
	return invoke(ctx, method, request, reply, conn, opts...)
}
