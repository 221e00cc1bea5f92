package main

import (
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"
	"go.temporal.io/sdk/interceptor"

	"github.com/llmretry/llmretry/cmd/llmretry/internal/backend"
	"github.com/llmretry/llmretry/cmd/llmretry/internal/screen"
	"github.com/llmretry/llmretry/cmd/llmretry/internal/tracing"
)

// app is what the commands share: the outputs, and the flags that several have.
type app struct {
	tracing       tracing.Settings
	out, errOut   *screen.Screen
	files         backend.Files
	json, verbose bool
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "llmretry",
		Short: "Durable LLM calls with classified retries, on Temporal",
		Long: `llmretry makes an LLM call finish whenever it can, and stop at once when it cannot.

Start with: llmretry demo`,
		Version:       version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetVersionTemplate("llmretry {{.Version}}\n")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.PersistentFlags().BoolVar(&a.verbose, "verbose", false, "show the log, down to debug level")
	cobra.EnableCommandSorting = false
	root.AddCommand(
		a.demoCommand(), a.runCommand(), a.devCommand(), a.workerCommand(),
		a.statusCommand(), a.retryCommand(), a.resumeCommand(), a.cancelCommand(),
		a.explainCommand(), a.replayCommand(),
	)
	return root
}

// version is what the go command recorded: a tag, or else the commit's time and hash.
func version() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return "unknown"
	}
	return fmt.Sprintf("%s (%s)", info.Main.Version, info.GoVersion)
}

func (a *app) dataDirFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&a.files.DataDir, "data-dir", "", "the data `directory` (default: llmretry in the user's config directory)")
}

func (a *app) fileFlags(cmd *cobra.Command) {
	a.dataDirFlag(cmd)
	cmd.Flags().StringVar(&a.files.Config, "config", "", "the config `file` (default: llmretry.yaml in the data directory)")
}

func (a *app) jsonFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&a.json, "json", false, "print JSON, also for a failure")
}

// quietLog is for commands that say what happens in their own words.
func (a *app) quietLog() *slog.Logger {
	if !a.verbose {
		return slog.New(slog.DiscardHandler)
	}
	return a.serviceLog()
}

// serviceLog is for commands that run until they are stopped.
func (a *app) serviceLog() *slog.Logger {
	level := slog.LevelInfo
	if a.verbose {
		level = slog.LevelDebug
	}
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
}

// startTracing returns a client's interceptors, and what to call before exiting.
// A bad setting is only a warning, since other programs share these variables.
func (a *app) startTracing(logger *slog.Logger) (_ []interceptor.ClientInterceptor, flush func()) {
	interceptors, flush, err := a.tracing.Start(version(), logger)
	if err != nil {
		a.errOut.Linef(screen.Yellow, "Warning: no traces are exported: %v.", err)
	}
	return interceptors, flush
}

func noArgs(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes no arguments, and got %q", cmd.Name(), args[0])
	}
	return nil
}

func needsFiles(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return fmt.Errorf("%s needs a file; see %s --help", cmd.Name(), cmd.CommandPath())
	}
	return nil
}
