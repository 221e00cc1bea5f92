package attempts

import (
	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"

	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

// FromHistory returns what a run's history has of each call's log, by call
// number. Unlike a query, it needs no worker. run names the workflow to a codec that asks.
func FromHistory(events client.HistoryEventIterator, run converter.ActivitySerializationContext, decoder converter.DataConverter) (map[int][]policy.Attempt, error) {
	logs, scheduled := map[int][]policy.Attempt{}, map[int64]*history.ActivityTaskScheduledEventAttributes{}
	memoDecoder := converter.WithDataConverterSerializationContext(decoder,
		converter.WorkflowSerializationContext{Namespace: run.Namespace, WorkflowID: run.WorkflowID})
	for events.HasNext() {
		event, err := events.Next()
		if err != nil {
			return nil, err
		}
		if activity := event.GetActivityTaskScheduledEventAttributes(); activity != nil {
			scheduled[event.GetEventId()] = activity
		}
		id, payloads := closing(event)
		if call, ours := wire.CallOf(scheduled[id].GetActivityId()); ours {
			// A result, a failure's details and a heartbeat all have the log under one key.
			var closed struct {
				Attempts []policy.Attempt `json:"attempts"`
			}
			run.ActivityType, run.TaskQueue = scheduled[id].GetActivityType().GetName(), scheduled[id].GetTaskQueue().GetName()
			if converter.WithDataConverterSerializationContext(decoder, run).FromPayloads(payloads, &closed) == nil {
				logs[call] = Merge(logs[call], closed.Attempts)
			}
			delete(scheduled, id)
		}
		// A call that starts to wait publishes its last attempt again, with what the workflow decided.
		for _, memo := range event.GetWorkflowPropertiesModifiedEventAttributes().GetUpsertedMemo().GetFields() {
			var waiting wire.Progress
			if memoDecoder.FromPayload(memo, &waiting) == nil && waiting.Call != 0 {
				logs[waiting.Call] = Merge(logs[waiting.Call], waiting.Attempts)
			}
		}
	}
	return logs, nil
}

// closing returns the activity that an event closes, if any, and the payloads that have its log.
func closing(event *history.HistoryEvent) (scheduledEventID int64, log *common.Payloads) {
	if completed := event.GetActivityTaskCompletedEventAttributes(); completed != nil {
		return completed.GetScheduledEventId(), completed.GetResult()
	}
	if failed := event.GetActivityTaskFailedEventAttributes(); failed != nil {
		return failed.GetScheduledEventId(), failed.GetFailure().GetApplicationFailureInfo().GetDetails()
	}
	timedOut := event.GetActivityTaskTimedOutEventAttributes()
	return timedOut.GetScheduledEventId(), timedOut.GetFailure().GetTimeoutFailureInfo().GetLastHeartbeatDetails()
}
