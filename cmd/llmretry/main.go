// Command llmretry makes durable LLM calls, runs their workers, and shows and
// steers their retries. docs/cli.md is its manual.
package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"go.temporal.io/sdk/worker"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/cmd/llmretry/internal/backend"
	"github.com/llmretry/llmretry/cmd/llmretry/internal/screen"
	"github.com/llmretry/llmretry/cmd/llmretry/internal/tracing"
)

const exitFailed, exitInterrupted = 1, 130

var (
	errInterrupted = backend.WithCode(classify.Aborted, errors.New("interrupted"))
	// errReported fails a command whose output has already said why.
	errReported = errors.New("already reported")
)

func main() {
	// Left unset, the SDK hashes the whole executable, which is half the work of a run.
	worker.SetBinaryChecksum("llmretry " + version())
	a := &app{out: screen.New(os.Stdout), errOut: screen.New(os.Stderr), tracing: tracing.TakeSettings()}
	err := a.rootCommand().Execute()
	if err == nil {
		err = a.out.Err()
	}
	if err != nil {
		os.Exit(a.report(err))
	}
}

// report prints the one message of a failed command, and returns its exit status.
func (a *app) report(err error) int {
	switch {
	case errors.Is(err, errReported):
		return exitFailed
	case (a.json || asksForJSON(os.Args)) && a.out.JSON(describeFailure(err)) == nil:
		return exitFailed
	}
	a.errOut.EndLine()
	a.errOut.Text(screen.Plain, "llmretry: "+strings.TrimSpace(err.Error())+"\n")
	if errors.Is(err, errInterrupted) {
		return exitInterrupted
	}
	return exitFailed
}

// asksForJSON reads the arguments itself, since parsing stops at the first bad flag.
func asksForJSON(args []string) bool {
	if end := slices.Index(args, "--"); end >= 0 {
		args = args[:end]
	}
	return slices.Contains(args, "--json") || slices.Contains(args, "--json=true")
}

// gracefully runs work with a context that the first signal ends. The second ends the process.
func gracefully(work func(context.Context) error) error {
	ctx, interrupt := context.WithCancelCause(context.Background())
	defer interrupt(nil)
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		interrupt(errInterrupted)
		<-signals
		os.Exit(exitInterrupted)
	}()
	err := work(ctx)
	if err != nil && ctx.Err() != nil {
		return errInterrupted // The work may have wrapped the cause in any other error.
	}
	return err
}
