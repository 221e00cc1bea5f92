// Package visibility lists workflows from Temporal's visibility index.
package visibility

import (
	"context"
	"fmt"
	"iter"
	"math"
	"strings"
	"time"

	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/llmretry/llmretry/internal/wire"
)

const (
	pageSize = 1000
	// closedPages bounds a list of closed workflows, of which a busy namespace has any number.
	closedPages = 5
)

// Workflow is a workflow as the index has it.
type Workflow struct {
	ID, TaskQueue string
	Started       time.Time
	// Waited is true if one of its calls has waited on a timer or been held. It
	// can be false for a call in the retry stage, which the index does not see.
	Waited bool
	// Failure is its [wire.FailureMemo], if it has one.
	Failure *common.Payload
}

// Workflows yields each workflow once, with its latest run. An error ends the sequence.
type Workflows = iter.Seq2[Workflow, error]

// Open lists the open workflows of the client's namespace. If since is not
// zero, it lists only those started after it.
func Open(ctx context.Context, temporal client.Client, since time.Time) Workflows {
	query := `ExecutionStatus = "Running"`
	if !since.IsZero() {
		query += fmt.Sprintf(" AND StartTime > %q", since.UTC().Format(time.RFC3339))
	}
	return list(ctx, temporal, query, math.MaxInt)
}

// Closed lists the workflows that have closed since a time, latest first.
func Closed(ctx context.Context, temporal client.Client, since time.Time) Workflows {
	return list(ctx, temporal, fmt.Sprintf(`ExecutionStatus != "Running" AND CloseTime > %q`, since.UTC().Format(time.RFC3339)), closedPages)
}

func list(ctx context.Context, temporal client.Client, query string, pages int) Workflows {
	return func(yield func(Workflow, error) bool) {
		seen := map[string]bool{}
		var token []byte
		for range pages {
			page, err := temporal.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{Query: query, PageSize: pageSize, NextPageToken: token})
			if err != nil {
				yield(Workflow{}, err)
				return
			}
			for _, info := range page.GetExecutions() {
				memo := info.GetMemo().GetFields()
				w := Workflow{ID: info.GetExecution().GetWorkflowId(), TaskQueue: info.GetTaskQueue(), Started: info.GetStartTime().AsTime(), Failure: memo[wire.FailureMemo]}
				for key := range memo {
					w.Waited = w.Waited || strings.HasPrefix(key, wire.MemoPrefix)
				}
				if !seen[w.ID] && !yield(w, nil) {
					return
				}
				seen[w.ID] = true
			}
			if token = page.GetNextPageToken(); len(token) == 0 {
				return
			}
		}
	}
}
