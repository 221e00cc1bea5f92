package main

import (
	"fmt"

	"github.com/spf13/cobra"
	"go.temporal.io/sdk/worker"

	"github.com/llmretry/llmretry/cmd/llmretry/internal/screen"
	"github.com/llmretry/llmretry/internal/embedded"
	"github.com/llmretry/llmretry/llmtest"
)

func (a *app) replayCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replay FILE...",
		Short: "Check that this version replays exported histories",
		Long: `Check that this version replays histories of llmretry's workflows, as the Web UI
and "temporal workflow show -o json" export them. A folder stands for its .json files.
Payloads that were too large for the embedded server's database are read from the data directory.`,
		Args: needsFiles,
		RunE: func(_ *cobra.Command, paths []string) error { return a.replay(paths) },
	}
	a.dataDirFlag(cmd)
	return cmd
}

func (a *app) replay(paths []string) error {
	var options worker.WorkflowReplayerOptions
	if dir, err := a.files.Dir(); err == nil { // without one, only a history that refers to its files fails
		options.ExternalStorage = embedded.Storage(dir)
	}
	replayer, err := llmtest.NewReplayer(options)
	if err != nil {
		return err
	}
	var total, failed int
	for _, path := range paths {
		for file, err := range replayer.Each(path) {
			if total++; err != nil {
				failed++
				a.out.Linef(screen.Red, "FAIL %v", err)
			} else {
				a.out.Linef(screen.Plain, "ok   %s", file)
			}
		}
	}
	if failed > 0 {
		return fmt.Errorf("%d of %d did not replay", failed, total)
	}
	return nil
}
