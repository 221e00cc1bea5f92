// Package visibility lists open workflows from Temporal's visibility index.
package visibility

import (
	"context"
	"fmt"
	"iter"
	"strings"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/llmretry/llmretry/internal/wire"
)

// Workflow is an open workflow, as the index has it.
type Workflow struct {
	ID      string
	Started time.Time
	// Waited is true if one of its calls has waited on a timer or been held. It
	// can be false for a call in the retry stage, which the index does not see.
	Waited bool
}

// Open yields each open workflow of the client's namespace once. If since is not
// zero, it yields only those started after it. An error ends the sequence.
func Open(ctx context.Context, temporal client.Client, since time.Time) iter.Seq2[Workflow, error] {
	query := `ExecutionStatus = "Running"`
	if !since.IsZero() {
		query += fmt.Sprintf(" AND StartTime > %q", since.UTC().Format(time.RFC3339))
	}
	return func(yield func(Workflow, error) bool) {
		seen := map[string]bool{} // The index lags, so it can show two runs of one workflow as open.
		var token []byte
		for more := true; more; more = len(token) > 0 {
			page, err := temporal.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{Query: query, PageSize: 1000, NextPageToken: token})
			if err != nil {
				yield(Workflow{}, err)
				return
			}
			for _, info := range page.GetExecutions() {
				w := Workflow{ID: info.GetExecution().GetWorkflowId(), Started: info.GetStartTime().AsTime()}
				for key := range info.GetMemo().GetFields() {
					w.Waited = w.Waited || strings.HasPrefix(key, wire.MemoPrefix)
				}
				if !seen[w.ID] && !yield(w, nil) {
					return
				}
				seen[w.ID] = true
			}
			token = page.GetNextPageToken()
		}
	}
}
