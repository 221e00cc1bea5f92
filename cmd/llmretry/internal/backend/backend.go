// Package backend chooses the Temporal server that a command talks to, and
// connects to it.
package backend

import (
	"context"
	"fmt"
	"log/slog"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/log"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/dial"
	"github.com/llmretry/llmretry/internal/embedded"
	"github.com/llmretry/llmretry/starter"
)

// Server is an outside Temporal server, or the embedded one of a data directory.
type Server struct {
	// Dir is empty for an outside server.
	Dir string
	// Client is usable only inside [Server.Connect].
	Client client.Client

	// OnSpace, if set, is told when the embedded server's disk fills, and with nil when it has room again.
	OnSpace func(full error)
	// Interceptors are added to Client.
	Interceptors []interceptor.ClientInterceptor

	options client.Options
	shared  *embedded.Shared
}

// Choose returns the server that Temporal's environment variables or profile
// name, or else the embedded one.
func Choose(files Files) (*Server, error) {
	options, err := Configured()
	if err != nil || options.HostPort != "" {
		return &Server{options: options}, err
	}
	dir, err := files.Dir()
	return &Server{Dir: dir}, err
}

// Configured returns what Temporal's environment variables and profile say.
func Configured() (client.Options, error) {
	// Ignoring a profile's codec would store its owner's prompts in the clear.
	options, err := envconfig.LoadClientOptions(envconfig.LoadClientOptionsRequest{IncludeRemoteCodec: true})
	if err != nil {
		return options, fmt.Errorf("cannot read Temporal's settings: %w", err)
	}
	return options, nil
}

// Outside reports whether the server is not the embedded one.
func (s *Server) Outside() bool { return s.Dir == "" }

func (s *Server) String() string {
	if s.Outside() {
		return "the Temporal server at " + s.options.HostPort
	}
	return "the data directory " + s.Dir
}

// Connect sets Client while work runs. It starts the embedded server if no other
// process runs it, and afterwards leaves it to any process that still uses it.
func (s *Server) Connect(ctx context.Context, logger *slog.Logger, work func() error) (err error) {
	if !s.Outside() {
		shared, err := embedded.Join(ctx, s.Dir, embedded.Options{})
		if err != nil {
			return WithCode(classify.Transport, err)
		}
		defer shared.Close()
		s.shared, s.options = shared, shared.ClientOptions()
		if s.OnSpace != nil {
			defer shared.WatchSpace(s.OnSpace)()
		}
	}
	s.options.Logger = log.NewStructuredLogger(logger)
	s.options.Interceptors = append(s.options.Interceptors, s.Interceptors...)
	if s.Client, err = dial.Temporal(ctx, s.options); err != nil {
		return WithCode(classify.Transport, fmt.Errorf("cannot reach %s: %w", s, err))
	}
	defer s.Client.Close()
	return work()
}

// CheckSpace returns an error if the server is the embedded one, and its disk is full.
func (s *Server) CheckSpace() error {
	if s.Outside() {
		return nil
	}
	return WithCode(classify.Transport, s.shared.CheckSpace())
}

// Starter returns a client that starts calls on a task queue. Empty is the default queue.
func (s *Server) Starter(queue string) *starter.Client {
	return starter.New(s.Client, starter.Options{
		TaskQueue: queue, Namespace: s.options.Namespace, DataConverter: s.options.DataConverter,
		// On the embedded server a worker is often a `run` in this process, or one that was just killed.
		EagerStart: !s.Outside(), PingWorkers: !s.Outside(),
	})
}
