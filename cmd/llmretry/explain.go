package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/llmretry/llmretry"
	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/cmd/llmretry/internal/explain"
	"github.com/llmretry/llmretry/cmd/llmretry/internal/screen"
	"github.com/llmretry/llmretry/internal/host"
	"github.com/llmretry/llmretry/internal/stage"
	"github.com/llmretry/llmretry/policy"
)

func (a *app) explainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain [flags] FILE...",
		Short: "Say what a call would make of saved HTTP responses",
		Long: `Say what a call would make of each HTTP response, as curl -i saves it: the code,
the rule that fired, and the retries that would follow. A FILE of - is standard input.`,
		Args: needsFiles,
		RunE: func(_ *cobra.Command, paths []string) error { return a.explain(paths) },
	}
	a.fileFlags(cmd)
	a.jsonFlag(cmd)
	return cmd
}

func (a *app) explain(paths []string) (failed error) {
	plugin, err := llmretry.New(a.files.Plugin())
	if err != nil {
		return err
	}
	explainer := explain.Explainer{Policy: plugin.Policy(), Providers: host.Of(plugin).Config.Current().Providers}
	for _, path := range paths {
		verdict := explainer.File(path)
		if verdict.Error != "" {
			failed = errReported
		}
		if !a.json {
			a.printVerdict(verdict)
		} else if err := a.out.JSON(verdict); err != nil {
			return err
		}
	}
	return failed
}

func (a *app) printVerdict(v explain.Verdict) {
	switch {
	case v.Error != "":
		a.errOut.Linef(screen.Plain, "llmretry: %s: %s", v.File, v.Error)
		return
	case v.Code == nil:
		a.out.Linef(screen.Green, "%s: OK (HTTP %d): %s", v.File, v.Status, v.Reason)
		return
	}
	a.out.Linef(screen.Bold, "%s: %s", v.File, &classify.Failure{Code: *v.Code, Status: v.Status, Message: v.Message})
	rows := [][]string{{"rule", v.Rule + ": " + v.Reason}}
	if v.WaitMS != nil {
		rows = append(rows, []string{"stated wait", policy.Duration(time.Duration(*v.WaitMS) * time.Millisecond).String()})
	}
	retry, fallback := "no: this failure is not retried", "no: no keyword fires"
	if v.Retry {
		retry = waits(v.Schedule, policy.RetryStage)
	}
	if v.Fallback {
		fallback = fmt.Sprintf("keyword %q: %s", v.Keyword, waits(v.Schedule, policy.FallbackStage))
	}
	end := "gives up"
	switch {
	case len(v.Failover) > 0:
		end = "fails over to " + v.Failover[0].String()
	case v.Hold > 0:
		end = "holds the call for " + v.Hold.String()
	}
	a.out.Table("  ", append(rows,
		[]string{"retry stage", retry}, []string{"fallback stage", fallback}, []string{"then", fmt.Sprintf("%s (%s)", end, v.Stop)}))
}

// waits lists one stage's part of a schedule.
func waits(schedule []stage.PlannedRetry, of policy.Stage) string {
	var each []string
	for _, d := range schedule {
		if d.Stage == of {
			each = append(each, d.Wait.String())
		}
	}
	if len(each) == 0 {
		return "no retries"
	}
	return "retries after " + strings.Join(each, ", ")
}
