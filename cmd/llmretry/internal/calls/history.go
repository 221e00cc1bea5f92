package calls

import (
	"context"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/converter"

	"github.com/llmretry/llmretry/cmd/llmretry/internal/backend"
	"github.com/llmretry/llmretry/internal/attempts"
	"github.com/llmretry/llmretry/starter"
)

// completeLogs reads from history the earlier attempts of one run's open calls,
// which otherwise only a worker can tell.
func completeLogs(ctx context.Context, server *backend.Backend, open []starter.Call) error {
	decoder := server.Temporal.DataConverter
	if decoder == nil {
		decoder = converter.GetDefaultDataConverter()
	}
	logs, err := attempts.FromHistory(server.Client.GetWorkflowHistory(ctx, open[0].WorkflowID, open[0].RunID, false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT), decoder)
	for i, call := range open {
		open[i].Attempts = attempts.Merge(logs[call.Number], call.Attempts)
	}
	return err
}
