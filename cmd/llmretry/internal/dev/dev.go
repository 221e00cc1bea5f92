// Package dev puts together everything that `llmretry dev` runs.
package dev

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strconv"

	"github.com/llmretry/llmretry/cmd/llmretry/internal/backend"
	"github.com/llmretry/llmretry/internal/embedded"
	"github.com/llmretry/llmretry/worker"
)

// Port is a loopback port. Number 0 is a free one.
type Port struct {
	Number uint16
	// Required makes a port that is taken an error. Otherwise a free one stands in.
	Required bool
}

// Options configure a [Stack].
type Options struct {
	Files                  backend.Files
	Server, WebUI, Console Port
	Token                  string
	Logger                 *slog.Logger
	// Share admits every user of the machine to the three ports.
	Share bool
}

// Stack is a running server, Web UI, worker and console.
type Stack struct {
	Address, WebUI string
	Worker         *worker.Worker

	cleanups []func()
}

// Start returns once the worker polls. The context bounds only the start.
func Start(ctx context.Context, options Options) (*Stack, error) {
	s := &Stack{}
	if err := s.start(ctx, options); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close lets requests in flight finish, and stops everything.
func (s *Stack) Close() {
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
}

func (s *Stack) start(ctx context.Context, options Options) error {
	dir, err := options.Files.Dir()
	if err = errors.Join(err, options.Server.settle(), options.WebUI.settle(), options.Console.settle()); err != nil {
		return err
	}
	server, err := embedded.Join(ctx, dir, embedded.Options{})
	if err != nil {
		return err
	}
	s.cleanups = append(s.cleanups, func() { _ = server.Close() })
	release, err := server.Announce()
	if err != nil {
		return err
	}
	s.cleanups = append(s.cleanups, release)

	relay, err := server.StartRelay(int(options.Server.Number), options.Share)
	if err != nil {
		return err
	}
	s.Address, s.cleanups = relay.Addr(), append(s.cleanups, relay.Close)

	ui, err := relay.StartUI(int(options.WebUI.Number))
	if err != nil {
		return err
	}
	s.WebUI, s.cleanups = ui.URL(), append(s.cleanups, func() { _ = ui.Close() })

	s.Worker, err = worker.Start(ctx, worker.Options{
		Plugin: options.Files.Plugin(), Temporal: backend.ForAnyID(server.ClientOptions()),
		Listen: options.Console.address(), Token: options.Token, Share: options.Share, WebUI: s.WebUI, Logger: options.Logger,
	})
	if err == nil {
		s.cleanups = append(s.cleanups, s.Worker.Stop)
	}
	return err
}

func (p *Port) address() string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(int(p.Number))) }

// settle gives up a port that is taken, if it may.
func (p *Port) settle() error {
	listener, err := net.Listen("tcp", p.address())
	switch {
	case err == nil:
		return listener.Close()
	case p.Required:
		return fmt.Errorf("cannot use port %d: %w", p.Number, err)
	default:
		p.Number = 0
		return nil
	}
}
