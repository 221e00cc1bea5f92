package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/llmretry/llmretry/cmd/llmretry/internal/backend"
	"github.com/llmretry/llmretry/cmd/llmretry/internal/screen"
	"github.com/llmretry/llmretry/starter"
)

func (a *app) retryCommand() *cobra.Command {
	return a.steerCommand(starter.RetryNow, "End the wait of calls, and try them now")
}

func (a *app) resumeCommand() *cobra.Command {
	return a.steerCommand(starter.Resume, "Start held calls again, with fresh budgets")
}

func (a *app) cancelCommand() *cobra.Command {
	return a.steerCommand(starter.Cancel, "Fail calls with ABORTED")
}

var actionDone = map[starter.Action]string{starter.RetryNow: "retrying now", starter.Resume: "resumed", starter.Cancel: "canceled"}

func (a *app) steerCommand(action starter.Action, short string) *cobra.Command {
	var (
		selected = &selection{}
		options  starter.SteerOptions
		all      bool
	)
	cmd := &cobra.Command{
		Use:   string(action) + " [flags] (ID... | --all)",
		Short: short,
		Args:  selected.parse,
		RunE: func(_ *cobra.Command, ids []string) error {
			switch {
			case all && len(ids) > 0:
				return errors.New("give either IDs or --all, not both")
			case !all && len(ids) == 0:
				return fmt.Errorf("%s needs an ID, or --all", action)
			}
			return a.connected(func(ctx context.Context, server *backend.Server) error {
				calls, err := a.callsToSteer(ctx, server, action, ids, selected)
				if err != nil {
					return err
				}
				return a.printSteered(server, action, server.Steer(ctx, action, calls, options))
			})
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "every call that status lists, as far as the filters allow")
	if action == starter.Resume {
		cmd.Flags().StringVar(&options.Target.Provider, "provider", "", "resume on the provider of this `name`")
		cmd.Flags().StringVar(&options.Target.Model, "model", "", "resume on this `model`")
		selected.addFlags(cmd, "from-")
	} else {
		selected.addFlags(cmd, "")
	}
	a.dataDirFlag(cmd)
	a.jsonFlag(cmd)
	return cmd
}

// callsToSteer returns the selected calls of these workflows, and an error if one has
// none. With no ids, it returns every selected call that the action applies to.
func (a *app) callsToSteer(ctx context.Context, server *backend.Server, action starter.Action, ids []string, selected *selection) (calls []starter.Call, err error) {
	if len(ids) == 0 {
		calls, err = a.stuckCalls(ctx, server, selected)
		return slices.DeleteFunc(calls, func(c starter.Call) bool { return !action.AppliesTo(c.State) }), err
	}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		open, err := server.Starter("").Inspect(ctx, id)
		if err != nil {
			return nil, server.LookupError(id, err)
		}
		if len(open) == 0 {
			return nil, fmt.Errorf("%s has no open call", id)
		}
		if open = selected.keep(open); len(open) == 0 {
			return nil, fmt.Errorf("%s has no open call that matches", id)
		}
		calls = append(calls, open...)
	}
	return calls, nil
}

// steeredJSON is what --json prints for each call.
type steeredJSON struct {
	WorkflowID string `json:"workflow_id"`
	Number     int    `json:"call"`
	Error      string `json:"error,omitempty"`
	NoWorker   bool   `json:"no_worker,omitempty"`
}

// printSteered returns an error if the action failed on any call.
func (a *app) printSteered(server *backend.Server, action starter.Action, results []starter.SteerResult) (failed error) {
	rows := make([]steeredJSON, len(results))
	for i, r := range results {
		rows[i] = steeredJSON{WorkflowID: r.Call.WorkflowID, Number: r.Call.Number, NoWorker: r.NoWorker}
		if r.Err != nil {
			rows[i].Error, failed = r.Err.Error(), errReported
		}
	}
	switch {
	case a.json:
		failed = cmp.Or(a.out.JSON(map[string][]steeredJSON{"calls": rows}), failed)
	case len(rows) == 0:
		a.out.Linef(screen.Plain, "There is no call to %s.", action)
	default:
		for _, row := range rows {
			a.printSteeredCall(action, row)
		}
	}
	if slices.ContainsFunc(rows, func(row steeredJSON) bool { return row.NoWorker }) {
		a.warnNoWorker(server, "this takes effect")
	}
	return failed
}

func (a *app) printSteeredCall(action starter.Action, row steeredJSON) {
	switch {
	case row.Error != "":
		a.errOut.Linef(screen.Plain, "llmretry: %s call %d: %s", row.WorkflowID, row.Number, row.Error)
	case row.NoWorker:
		a.out.Linef(screen.Plain, "%s call %d: %s stored for its next worker", row.WorkflowID, row.Number, action)
	default:
		a.out.Linef(screen.Plain, "%s call %d: %s", row.WorkflowID, row.Number, actionDone[action])
	}
}
