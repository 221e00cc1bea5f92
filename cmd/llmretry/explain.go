package main

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/llmretry/llmretry"
	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/cmd/llmretry/internal/screen"
	"github.com/llmretry/llmretry/internal/explain"
	"github.com/llmretry/llmretry/internal/host"
	"github.com/llmretry/llmretry/internal/stage"
	"github.com/llmretry/llmretry/policy"
)

func (a *app) explainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain [flags] FILE...",
		Short: "Say what a call would make of saved HTTP responses",
		Long: `Say what a call would make of each HTTP response, as curl -i saves it: the code,
the rule that fired, and the retries that would follow. A FILE of - is standard input.
A FILE may also hold a line from a log, if that gives a status or a network error.`,
		Args: needsFiles,
		RunE: func(_ *cobra.Command, paths []string) error { return a.explain(paths) },
	}
	a.fileFlags(cmd)
	a.jsonFlag(cmd)
	return cmd
}

// verdictJSON is the line that --json prints for one file. docs/cli.md describes its fields.
type verdictJSON struct {
	File     string         `json:"file"`
	Code     *classify.Code `json:"code"`
	Retry    bool           `json:"retry"`
	WaitMS   *int64         `json:"wait_ms"`
	Fallback bool           `json:"fallback"`
	Reason   string         `json:"reason"`

	Status   int                  `json:"status,omitempty"`
	Message  string               `json:"message,omitempty"`
	Rule     string               `json:"rule,omitempty"`
	Keyword  string               `json:"keyword,omitempty"`
	Schedule []stage.PlannedRetry `json:"schedule,omitempty"`
	Stop     policy.Stop          `json:"stop,omitempty"`
	Failover []policy.Target      `json:"failover,omitempty"`
	Outage   policy.Duration      `json:"outage,omitempty"`
	Hold     policy.Duration      `json:"hold,omitempty"`
	Caveats  []string             `json:"caveats,omitempty"`
	Error    string               `json:"error,omitempty"`
}

const usableAnswer = "The response is a whole, usable answer."

func (a *app) explain(paths []string) (failed error) {
	plugin, err := llmretry.New(a.files.Plugin())
	if err != nil {
		return err
	}
	explainer := explain.Explainer{Policy: plugin.Policy(), Providers: host.Of(plugin).Config.Current().Providers}
	for _, path := range paths {
		verdict, err := explainFile(explainer, path)
		if err != nil {
			failed = errReported
		}
		switch {
		case a.json:
			if err := a.out.JSON(newVerdictJSON(path, verdict, err)); err != nil {
				return err
			}
		case err != nil:
			a.errOut.Linef(screen.Plain, "llmretry: %s: %v", path, err)
		case verdict.Code == "":
			a.out.Linef(screen.Green, "%s: OK (HTTP %d): %s", path, verdict.Status, usableAnswer)
		default:
			a.printVerdict(path, verdict)
		}
	}
	return failed
}

func explainFile(explainer explain.Explainer, path string) (explain.Verdict, error) {
	if path == "-" {
		return explainer.Saved(os.Stdin)
	}
	file, err := os.Open(path)
	if err != nil {
		return explain.Verdict{}, err
	}
	defer file.Close()
	return explainer.Saved(file)
}

func newVerdictJSON(path string, v explain.Verdict, err error) verdictJSON {
	line := verdictJSON{
		File: path, Retry: v.Retried, Fallback: v.Keyword != "", Reason: usableAnswer,
		Status: v.Status, Message: v.Message, Rule: v.Rule, Keyword: v.Keyword,
		Schedule: v.Retries, Stop: v.Stop, Failover: v.Failover, Outage: v.Outage, Hold: v.Hold, Caveats: v.Caveats,
	}
	if err != nil {
		line.Error, line.Reason = err.Error(), err.Error()
	}
	if v.Code != "" {
		line.Code, line.Reason = &v.Code, v.Reason
	}
	if v.Wait > 0 {
		line.WaitMS = new(roundUp(v.Wait, time.Millisecond).Milliseconds())
	}
	return line
}

func (a *app) printVerdict(path string, v explain.Verdict) {
	a.out.Linef(screen.Bold, "%s: %s", path, &v.Failure)
	rows := [][]string{{"rule", v.Rule + ": " + v.Reason}}
	if v.Wait > 0 {
		rows = append(rows, []string{"stated wait", policy.Duration(roundUp(v.Wait, time.Millisecond)).String()})
	}
	retry, fallback := "no: this failure is not retried", "no: no keyword fires"
	if v.Retried {
		retry = waits(v.Retries, policy.RetryStage)
	}
	if v.Keyword != "" {
		fallback = fmt.Sprintf("keyword %q: %s", v.Keyword, waits(v.Retries, policy.FallbackStage))
	}
	end := "gives up"
	switch {
	case len(v.Failover) > 0:
		end = "fails over to " + v.Failover[0].String()
	case v.Outage > 0:
		end = "waits for the provider to come back"
	case v.Hold > 0:
		end = "holds the call for " + v.Hold.String()
	}
	rows = append(rows, []string{"retry stage", retry}, []string{"fallback stage", fallback}, []string{"then", fmt.Sprintf("%s (%s)", end, v.Stop)})
	if v.Outage > 0 {
		rows = append(rows, []string{"outage wait", fmt.Sprintf("up to %s, with about %d more requests", v.Outage, v.OutageRequests)})
	}
	for _, caveat := range v.Caveats {
		rows = append(rows, []string{"note", caveat})
	}
	a.out.Table("  ", rows)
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
