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
// number. Unlike a query, it needs no worker.
func FromHistory(events client.HistoryEventIterator, decoder converter.DataConverter) (map[int][]policy.Attempt, error) {
	logs, callOf := map[int][]policy.Attempt{}, map[int64]int{}
	for events.HasNext() {
		event, err := events.Next()
		if err != nil {
			return nil, err
		}
		if call, ours := wire.CallOf(event.GetActivityTaskScheduledEventAttributes().GetActivityId()); ours {
			callOf[event.GetEventId()] = call
		}
		// A result, a failure's details and a heartbeat all have the log under one key.
		var closed struct {
			Attempts []policy.Attempt `json:"attempts"`
		}
		if scheduled, payloads := closing(event); callOf[scheduled] != 0 && decoder.FromPayloads(payloads, &closed) == nil {
			logs[callOf[scheduled]] = Merge(logs[callOf[scheduled]], closed.Attempts)
		}
		// A call that starts to wait publishes its last attempt again, with what the workflow decided.
		for _, memo := range event.GetWorkflowPropertiesModifiedEventAttributes().GetUpsertedMemo().GetFields() {
			var waiting wire.Progress
			if decoder.FromPayload(memo, &waiting) == nil && waiting.Call != 0 {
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
