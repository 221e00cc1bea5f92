package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/llmretry/llmretry/cmd/llmretry/internal/dev"
	"github.com/llmretry/llmretry/cmd/llmretry/internal/screen"
	"github.com/llmretry/llmretry/internal/peer"
)

func (a *app) devCommand() *cobra.Command {
	var options dev.Options
	ports := []struct {
		flag, of string
		port     *dev.Port
		usual    uint16
	}{
		{"port", "the Temporal server", &options.Server, 7233},
		{"ui-port", "the Web UI", &options.WebUI, 8233},
		{"console-port", "the console", &options.Console, 8234},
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
				p.port.Required = cmd.Flags().Changed(p.flag)
			}
			return gracefully(func(ctx context.Context) error { return a.dev(ctx, options) })
		},
	}
	for _, p := range ports {
		cmd.Flags().Uint16Var(&p.port.Number, p.flag, p.usual, "the `port` of "+p.of+"; 0 is a free one")
	}
	cmd.Flags().BoolVar(&options.Share, "share", false, "let every user of this machine read, start and steer calls")
	a.fileFlags(cmd)
	return cmd
}

func (a *app) dev(ctx context.Context, options dev.Options) error {
	options.Files, options.Token, options.Logger = a.files, consoleToken(), a.serviceLog()
	stack, err := dev.Start(ctx, options)
	if err != nil {
		return err
	}
	defer stack.Close()
	if err := stack.Worker.Plugin().Ready(); err != nil {
		a.errOut.Linef(screen.Yellow, "Warning: %v. Its calls will fail with AUTH.", err)
	}
	if !options.Share && !peer.Supported {
		a.errOut.Linef(screen.Yellow, "Warning: on this system, other users of the machine can connect to these ports.")
	}
	a.out.Table("", [][]string{
		{"Temporal", stack.Address},
		{"Web UI", stack.WebUI},
		{"Console", stack.Worker.ConsoleURL()},
		{"Config", a.files.Plugin().ConfigFile},
	})
	return serve(ctx, stack.Worker, options.Logger)
}
