package starter

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"

	"github.com/llmretry/llmretry/internal/vectors"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/workflows"
)

// completeResult fills in the response of an embeddings workflow that could not store it as its result.
// result is what has been decoded from that run.
func (c *Client) completeResult(ctx context.Context, run client.WorkflowRun, result any) error {
	var stored struct {
		Parts *wire.Parts `json:"parts"`
	}
	switch result := result.(type) {
	case nil, *workflows.ChatResult, *workflows.ResponsesResult, *workflows.AgentResult:
		return nil
	case *workflows.EmbeddingsResult:
		if result.Raw != nil {
			return nil
		}
	case *json.RawMessage:
		if len(*result) > wire.AlwaysFits {
			return nil // which spares fetching it again
		}
	}
	if run.Get(ctx, &stored) != nil || stored.Parts == nil || stored.Parts.Calls <= 0 {
		return ctx.Err()
	}
	started, err := c.startedEvent(ctx, run.GetID(), run.GetRunID())
	if err != nil || started.GetWorkflowType().GetName() != workflows.EmbeddingsWorkflow {
		return err
	}
	var whole workflows.Result[struct{}]
	if err := run.Get(ctx, &whole); err != nil {
		return err
	}
	parts, err := c.readParts(ctx, run, stored.Parts.Calls)
	if err != nil {
		return fmt.Errorf("cannot read the vectors of call %s from its history; does the starter have the client's data converter? %w", run.GetID(), err)
	}
	whole.Raw = vectors.Join(parts, stored.Parts.Base64)
	encoded, err := json.Marshal(whole)
	if err != nil {
		return err
	}
	return json.Unmarshal(encoded, result)
}

// readParts returns the answers of a run's calls, in order.
func (c *Client) readParts(ctx context.Context, run client.WorkflowRun, calls int) ([]json.RawMessage, error) {
	parts, scheduled := make([]json.RawMessage, calls), map[int64]*history.ActivityTaskScheduledEventAttributes{}
	for events := c.temporal.GetWorkflowHistory(ctx, run.GetID(), run.GetRunID(), false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		if err != nil {
			return nil, err
		}
		if activity := event.GetActivityTaskScheduledEventAttributes(); activity != nil {
			scheduled[event.GetEventId()] = activity
		}
		call, body, err := c.answerIn(ctx, run.GetID(), event, scheduled)
		if err != nil {
			return nil, err
		}
		if body != nil && call >= 1 && call <= calls {
			parts[call-1] = body
		}
	}
	if i := slices.IndexFunc(parts, func(part json.RawMessage) bool { return part == nil }); i >= 0 {
		return nil, fmt.Errorf("part %d of %d is missing", i+1, calls)
	}
	return parts, nil
}

// answerIn returns the answer that an event brings, if any: as an activity's result, or late, as a signal.
func (c *Client) answerIn(ctx context.Context, id string, event *history.HistoryEvent, scheduled map[int64]*history.ActivityTaskScheduledEventAttributes) (call int, body json.RawMessage, err error) {
	if signal := event.GetWorkflowExecutionSignaledEventAttributes(); signal.GetSignalName() == wire.SteerSignal {
		var steer wire.Steer
		_ = c.decodeStored(ctx, id, c.decoder(id), signal.GetInput(), &steer) // the workflow too ignores what it cannot read
		return steer.Call, steer.Answer, nil
	}
	completed := event.GetActivityTaskCompletedEventAttributes()
	activity := scheduled[completed.GetScheduledEventId()]
	call, ours := wire.CallOf(activity.GetActivityId())
	if !ours {
		return 0, nil, nil
	}
	decoder := converter.WithDataConverterSerializationContext(c.options.DataConverter, converter.ActivitySerializationContext{
		Namespace: c.options.Namespace, WorkflowID: id, WorkflowType: workflows.EmbeddingsWorkflow,
		ActivityType: activity.GetActivityType().GetName(), TaskQueue: activity.GetTaskQueue().GetName(),
	})
	var result wire.Result
	err = c.decodeStored(ctx, id, decoder, completed.GetResult(), &result)
	return call, result.Body, err
}
