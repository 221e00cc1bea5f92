package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/llmretry/llmretry/cmd/llmretry/internal/backend"
	"github.com/llmretry/llmretry/cmd/llmretry/internal/screen"
	"github.com/llmretry/llmretry/internal/attempts"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/starter"
)

const (
	// maxCause keeps a list's rows short. The call's own status has the whole message.
	maxCause = 80
	// The list ends with the latest maxFailures failures of the last failureWindow.
	maxFailures, failureWindow = 10, 15 * time.Minute
)

func (a *app) statusCommand() *cobra.Command {
	selected := &selection{}
	cmd := &cobra.Command{
		Use:   "status [flags] [ID]",
		Short: "List the calls that are stuck, or show one call's attempts",
		Args:  selected.parse,
		RunE: func(_ *cobra.Command, ids []string) error {
			if len(ids) > 1 {
				return fmt.Errorf("status takes one ID, and got %d", len(ids))
			}
			return a.connected(func(ctx context.Context, server *backend.Server) error {
				if len(ids) == 0 {
					return a.list(ctx, server, selected)
				}
				return a.show(ctx, server, ids[0], selected)
			})
		},
	}
	selected.addFlags(cmd, "")
	a.dataDirFlag(cmd)
	a.jsonFlag(cmd)
	return cmd
}

// connected runs work with a connection to the server, and no worker.
func (a *app) connected(work func(context.Context, *backend.Server) error) error {
	server, err := backend.Choose(a.files)
	if err != nil {
		return err
	}
	return gracefully(func(ctx context.Context) error {
		return server.Connect(ctx, a.quietLog(), func() error { return work(ctx, server) })
	})
}

// stuckCalls only warns of a workflow that it cannot decode, since the others are still useful.
func (a *app) stuckCalls(ctx context.Context, server *backend.Server, selected *selection) ([]starter.Call, error) {
	found, err := server.Starter("").List(ctx, selected.filter)
	if errors.Is(err, starter.ErrUndecodable) {
		a.errOut.Linef(screen.Yellow, "Warning: a workflow is left out: %v", err)
		err = nil
	}
	return selected.keep(found), err
}

func (a *app) list(ctx context.Context, server *backend.Server, selected *selection) error {
	found, err := a.stuckCalls(ctx, server, selected)
	if err != nil {
		return err
	}
	failures, err := server.Starter("").Failures(ctx, time.Now().Add(-failureWindow))
	if err != nil && !errors.Is(err, starter.ErrUndecodable) {
		a.errOut.Linef(screen.Yellow, "Warning: cannot list the recent failures: %v", err)
	}
	switch failures = selected.keepFailures(failures); {
	case a.json:
		return a.out.JSON(struct {
			Calls    []starter.Call    `json:"calls"`
			Failures []starter.Failure `json:"failures,omitempty"`
		}{found, failures})
	case len(found) == 0:
		a.out.Linef(screen.Plain, "No call is waiting, queued, held or retrying.")
	default:
		a.printCalls(found)
	}
	a.printFailures(failures)
	return nil
}

func (a *app) printFailures(failures []starter.Failure) {
	if len(failures) == 0 {
		return
	}
	rows := [][]string{{"ID", "TIME", "TARGET", "CAUSE"}}
	for _, f := range failures[:min(len(failures), maxFailures)] {
		rows = append(rows, []string{f.WorkflowID, f.Cause.Time.Local().Format(time.TimeOnly), f.Cause.Target.String(), wire.Clip(attemptResult(f.Cause), maxCause)})
	}
	a.out.Linef(screen.Plain, "")
	a.out.Linef(screen.Bold, "Workflows with a call that failed in the last %s: %d", policy.Duration(failureWindow), len(failures))
	a.out.Table("", rows)
}

func (a *app) show(ctx context.Context, server *backend.Server, id string, selected *selection) error {
	status, err := server.Starter("").Status(ctx, id)
	if err != nil {
		return server.LookupError(id, err)
	}
	status.Calls = selected.keep(status.Calls)
	status.NoWorker = status.NoWorker && !server.DevPolls(status.TaskQueue)
	if a.json {
		return a.out.JSON(status)
	}
	if len(status.Calls) == 0 {
		a.out.Linef(screen.Bold, "%s is %s, with no open call", status.WorkflowID, status.Status)
		a.printAttempts(status.Attempts)
	}
	for i, call := range status.Calls {
		if i > 0 {
			a.out.Linef(screen.Plain, "")
		}
		a.printCalls([]starter.Call{call})
		if resumesElsewhere(call) {
			a.out.Linef(screen.Plain, "It resumes on %s, unless you name another target.", call.ResumesOn)
		}
		a.printAttempts(call.Attempts)
	}
	if status.NoWorker {
		a.warnNoWorker(server, "the call goes on")
	}
	return nil
}

func (a *app) warnNoWorker(server *backend.Server, what string) {
	remedy := "repeat its llmretry run with the same --id"
	if server.Outside() {
		remedy = "start one on its task queue"
	}
	a.errOut.Linef(screen.Yellow, "No worker is running, and %s only once one does: %s.", what, remedy)
}

func (a *app) printCalls(open []starter.Call) {
	rows := [][]string{{"ID", "CALL", "TARGET", "STATE", "STAGE", "LEFT", "CAUSE"}}
	for _, call := range open {
		cause := "-"
		if call.Cause != nil {
			cause = wire.Clip(attemptResult(*call.Cause), maxCause)
		}
		rows = append(rows, []string{
			call.WorkflowID, strconv.Itoa(call.Number), cmp.Or(call.Target.String(), "-"), string(call.State),
			call.Position(), cmp.Or(timeLeft(call), "-"), cause,
		})
	}
	a.out.Table("", rows)
}

func (a *app) printAttempts(log []policy.Attempt) {
	if len(log) == 0 {
		return
	}
	rows := [][]string{{"TIME", "TARGET", "ATTEMPT", "TOOK", "THEN", "RESULT"}}
	for _, at := range log {
		rows = append(rows, []string{
			at.Time.Local().Format(time.DateTime), at.Target.String(), attempts.Name(at),
			attempts.Rounded(at.Duration.Std()), cmp.Or(attempts.Then(at), "-"), attemptResult(at),
		})
	}
	a.out.Linef(screen.Plain, "")
	a.out.Table("  ", rows)
}
