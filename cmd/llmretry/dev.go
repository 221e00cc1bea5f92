package main

import (
	"context"
	"fmt"
	"net"

	"github.com/spf13/cobra"

	"github.com/llmretry/llmretry/cmd/llmretry/internal/backend"
	"github.com/llmretry/llmretry/cmd/llmretry/internal/screen"
	"github.com/llmretry/llmretry/internal/embedded"
	"github.com/llmretry/llmretry/internal/peer"
	"github.com/llmretry/llmretry/starter"
	"github.com/llmretry/llmretry/worker"
)

type devFlags struct {
	server, webUI, console uint16
	share                  bool
}

func (a *app) devCommand() *cobra.Command {
	var f devFlags
	ports := []struct {
		flag, of string
		number   *uint16
		usual    uint16
	}{
		{"port", "the Temporal server", &f.server, 7233},
		{"ui-port", "the Web UI", &f.webUI, 8233},
		{"console-port", "the console", &f.console, 8234},
	}
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a Temporal server, its Web UI, a worker and the console, on loopback",
		Long: `Run a Temporal server, its Web UI, a worker and the console on loopback, until
interrupted. A default port that is taken is replaced by a free one.

On Linux only you and root can connect, unless --share is given. Other systems
cannot tell users apart, so there every user of the machine can.`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			for _, p := range ports {
				if err := checkFree(*p.number); err != nil {
					if cmd.Flags().Changed(p.flag) {
						return fmt.Errorf("cannot use port %d: %w", *p.number, err)
					}
					*p.number = 0
				}
			}
			return gracefully(func(ctx context.Context) error { return a.dev(ctx, f) })
		},
	}
	for _, p := range ports {
		cmd.Flags().Uint16Var(p.number, p.flag, p.usual, "the `port` of "+p.of+"; 0 is a free one")
	}
	cmd.Flags().BoolVar(&f.share, "share", false, "let every user of this machine read, start and steer calls")
	a.fileFlags(cmd)
	return cmd
}

func (a *app) dev(ctx context.Context, f devFlags) error {
	dir, err := a.files.Dir()
	if err != nil {
		return err
	}
	server, err := embedded.Join(ctx, dir, embedded.Options{})
	if err != nil {
		return err
	}
	defer server.Close()
	defer server.WatchSpace(a.showSpace)()
	release, err := server.Announce()
	if err != nil {
		return err
	}
	defer release()
	relay, err := server.StartRelay(int(f.server), f.share)
	if err != nil {
		return err
	}
	defer relay.Close()
	ui, err := relay.StartUI(int(f.webUI))
	if err != nil {
		return err
	}
	defer ui.Close()
	logger := a.serviceLog()
	interceptors, flush := a.startTracing(logger)
	defer flush()
	temporal := server.ClientOptions()
	temporal.Interceptors = append(temporal.Interceptors, interceptors...)
	w, err := worker.Start(ctx, worker.Options{
		Plugin: a.files.Plugin(), Temporal: temporal,
		Listen: loopback(f.console), Token: consoleToken(), Share: f.share, WebUI: ui.URL(), Logger: logger,
	})
	if err != nil {
		return err
	}
	if err := w.Plugin().Ready(); err != nil {
		a.errOut.Linef(screen.Yellow, "Warning: %v. Its calls will fail with AUTH.", err)
	}
	if !f.share && !peer.Supported {
		a.errOut.Linef(screen.Yellow, "Warning: on this system, other users of the machine can connect to these ports.")
	}
	a.out.Table("", [][]string{
		{"Temporal", relay.Addr()},
		{"Web UI", ui.URL()},
		{"Console", w.ConsoleURL()},
		{"Config", a.files.Plugin().ConfigFile},
	})
	defer context.AfterFunc(ctx, func() {
		if full := server.CheckSpace(); full != nil {
			a.errOut.Linef(screen.Yellow, "Warning: %v. Answers that are not yet stored delay the stop, and are lost unless you free some space.", full)
		}
	})()
	go backend.TimeOutOrphansOn(ctx, w.Client(), starter.DefaultTaskQueue)
	return serve(ctx, w, logger)
}

func loopback(port uint16) string { return fmt.Sprintf("127.0.0.1:%d", port) }

func checkFree(port uint16) error {
	listener, err := net.Listen("tcp", loopback(port))
	if err != nil {
		return err
	}
	return listener.Close()
}
