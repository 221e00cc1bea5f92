package main

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/llmretry/llmretry/cmd/llmretry/internal/run"
	"github.com/llmretry/llmretry/cmd/llmretry/internal/screen"
	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/workflows"
)

type runFlags struct {
	id, model, request, api, provider, taskQueue string
	stream                                       bool
}

func (a *app) runCommand() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run [flags] (--model M PROMPT | --request FILE)",
		Short: "Make one call, or join it again",
		Long: `Make one call and print its answer. Progress goes to standard error.

The call is stored: after Ctrl-C or a crash, the same command with the same --id
goes on where it was. With a Temporal address configured, or llmretry dev running,
the workers there make the call.`,
		Example: `  llmretry run --model gpt-4o-mini "Say hello"
  git diff | llmretry run --id review --model gpt-4o-mini -
  llmretry run --json --request request.json`,
		RunE: func(cmd *cobra.Command, args []string) error {
			request, err := f.read(args)
			switch {
			case err != nil:
			case cmd.Flags().Changed("stream"):
				request, err = request.Streamed(f.stream)
			case f.request == "" && a.out.Terminal() && !a.json && request.API != answer.Embeddings:
				request, err = request.Streamed(true)
			}
			if err != nil {
				return err
			}
			return a.run(f, request)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.model, "model", "", "the `model` to send PROMPT to; a PROMPT of - is standard input")
	flags.StringVar(&f.request, "request", "", "a `file` with the request as the OpenAI API spells it; - is standard input")
	flags.StringVar(&f.id, "id", "", "the call's `id`; the same id joins it again (default: a random one)")
	flags.StringVar(&f.api, "api", "", "the `API`: chat, responses or embeddings (default: told from the request)")
	flags.StringVar(&f.provider, "provider", "", "the `name` of a provider in the config")
	flags.BoolVar(&f.stream, "stream", false, "stream the answer (default: as the request says; for a PROMPT, on a terminal)")
	flags.StringVar(&f.taskQueue, "task-queue", "", "the task `queue` of an outside server's workers (default: llmretry)")
	a.fileFlags(cmd)
	a.jsonFlag(cmd)
	return cmd
}

func (f runFlags) read(args []string) (run.Request, error) {
	api, err := run.ParseAPI(f.api)
	switch {
	case err != nil:
	case f.request != "" && (f.model != "" || len(args) > 0):
		err = errors.New("give either --request FILE or --model M PROMPT, not both")
	case f.request != "":
		return run.FromFile(api, f.request)
	case f.model == "" && len(args) > 0:
		err = errors.New("a PROMPT needs --model")
	case len(args) == 0:
		err = errors.New("run needs --model M PROMPT, or --request FILE")
	case len(args) > 1:
		err = fmt.Errorf("the PROMPT must be one argument, and there are %d: put it in quotes", len(args))
	default:
		return run.FromPrompt(api, f.model, args[0])
	}
	return run.Request{}, err
}

func (a *app) run(f runFlags, request run.Request) error {
	id := cmp.Or(f.id, run.NewID())
	progress := &progress{
		out: a.errOut, answerOut: a.errOut,
		heldHint: "The call is held. Fix the cause, then: llmretry resume " + a.idAndDir(id),
	}
	if a.out.Terminal() && !a.json {
		progress.answerOut = a.out
	}
	interceptors, flush := a.startTracing(a.quietLog())
	defer flush() // The answer is printed first, so that it never waits for a collector.
	call := run.Call{
		Request: request, ID: id, Provider: f.provider, TaskQueue: f.taskQueue, Files: a.files,
		OnProgress: progress.update, Sink: progress.showToken, Logger: a.quietLog(), Interceptors: interceptors,
		OnSpace: func(full error) {
			progress.noteFullDisk()
			a.showSpace(full)
		},
	}
	err := gracefully(call.Do)
	progress.finish(call.Result.Attempts, err)
	if err == nil {
		return a.printAnswer(call.Result, progress)
	}
	if call.Unstored != nil {
		return a.printUnstored(unstoredError{err, call.Unstored}, progress)
	}
	if _, ended := errors.AsType[*workflows.Error](err); call.Stored && !ended {
		a.errOut.Linef(screen.Bold, "The call is stored. To join it, run the same command with --id %s", shellWord(id))
	}
	return err
}

func (a *app) printAnswer(result run.Result, progress *progress) error {
	streamed := progress.confirmStreamed(result.Text()) && progress.answerOut == a.out
	switch {
	case a.json:
		return a.out.JSON(result.JSON)
	case !result.IsText():
		a.out.Data(string(result.Raw) + "\n")
	case !streamed:
		a.out.Data(result.Text())
	}
	if result.Truncated {
		a.errOut.Linef(screen.Yellow, "The answer is cut short: it reached the token limit.")
	}
	return nil
}

// idAndDir returns the arguments with which another command finds a call.
func (a *app) idAndDir(id string) string {
	if a.files.DataDir == "" {
		return shellWord(id)
	}
	return "--data-dir " + shellWord(a.files.DataDir) + " " + shellWord(id)
}

var plainWord = regexp.MustCompile(`^[\w./:@-]+$`)

func shellWord(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
