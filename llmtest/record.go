package llmtest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/api/temporalproto"
	"go.temporal.io/sdk/client"
)

// Record saves the history of a workflow's latest run at path, for [Replay].
// The runs that it continued from go beside it: "agent.json" is preceded by
// "agent.before-1.json", and that by "agent.before-2.json".
//
// Payloads in external storage stay there, so give that storage to [NewReplayer].
func Record(ctx context.Context, c client.Client, workflowID, path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	extension := filepath.Ext(path)
	for runID, name, back := "", path, 1; ; back++ {
		recorded, err := fetchHistory(ctx, c, workflowID, runID)
		if err != nil {
			return fmt.Errorf("cannot record workflow %s: %w", workflowID, err)
		}
		text, err := temporalproto.CustomJSONMarshalOptions{Indent: " "}.Marshal(recorded)
		if err != nil {
			return err
		}
		if err := os.WriteFile(name, append(text, '\n'), 0o644); err != nil {
			return err
		}
		if runID = recorded.GetEvents()[0].GetWorkflowExecutionStartedEventAttributes().GetContinuedExecutionRunId(); runID == "" {
			return nil
		}
		name = fmt.Sprintf("%s.before-%d%s", path[:len(path)-len(extension)], back, extension)
	}
}

func fetchHistory(ctx context.Context, c client.Client, workflowID, runID string) (*history.History, error) {
	var fetched history.History
	for events := c.GetWorkflowHistory(ctx, workflowID, runID, false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		if err != nil {
			return nil, err
		}
		fetched.Events = append(fetched.Events, event)
	}
	return &fetched, nil
}
