package soak

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"

	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/workflows"
)

// fetchRuns returns the histories of a workflow's runs, oldest first.
func fetchRuns(ctx context.Context, c client.Client, id string) ([]*history.History, error) {
	var runs []*history.History
	for runID, more := "", true; more; more = runID != "" {
		run := &history.History{}
		for events := c.GetWorkflowHistory(ctx, id, runID, false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
			event, err := events.Next()
			if err != nil {
				return nil, err
			}
			run.Events = append(run.Events, event)
		}
		runs = slices.Insert(runs, 0, run)
		runID = run.GetEvents()[0].GetWorkflowExecutionStartedEventAttributes().GetContinuedExecutionRunId()
	}
	return runs, nil
}

// workflowLog is what the histories of one workflow record.
type workflowLog struct {
	calls []*call
	// result is "completed", a failure's code, or empty for anything else.
	result string

	policy policy.Policy
	// byEvent finds a call from the event that scheduled one of its activities.
	byEvent map[int64]*call
}

func readWorkflowLog(id string, runs []*history.History) (*workflowLog, error) {
	s := &workflowLog{}
	for _, run := range runs {
		s.byEvent = map[int64]*call{}
		for _, event := range run.GetEvents() {
			if err := s.read(id, event); err != nil {
				return nil, err
			}
		}
	}
	return s, nil
}

func (s *workflowLog) read(id string, event *history.HistoryEvent) error {
	data, failures := converter.GetDefaultDataConverter(), temporal.GetDefaultFailureConverter()
	at := event.GetEventTime().AsTime()
	switch e := event.GetAttributes().(type) {
	case *history.HistoryEvent_MarkerRecordedEventAttributes:
		if e.MarkerRecordedEventAttributes.GetMarkerName() != "MutableSideEffect" {
			return nil // a version marker
		}
		var name string
		var value *common.Payloads
		s.policy = policy.Policy{}
		err := data.FromPayloads(e.MarkerRecordedEventAttributes.GetDetails()["data"], &name, &value)
		return errors.Join(err, data.FromPayloads(value, &s.policy))

	case *history.HistoryEvent_ActivityTaskScheduledEventAttributes:
		activityID := e.ActivityTaskScheduledEventAttributes.GetActivityId()
		if number, ours := wire.CallOf(activityID); ours {
			if activityID == wire.ActivityID(number, 1) {
				s.calls = append(s.calls, &call{id: callID{id, len(s.calls)}, policy: s.policy, span: span{from: at}})
			}
			c := s.calls[len(s.calls)-1]
			s.byEvent[event.GetEventId()], c.heartbeat = c, e.ActivityTaskScheduledEventAttributes.GetHeartbeatTimeout().AsDuration()
		}

	case *history.HistoryEvent_ActivityTaskCompletedEventAttributes:
		if c := s.byEvent[e.ActivityTaskCompletedEventAttributes.GetScheduledEventId()]; c != nil {
			var result wire.Result
			err := data.FromPayloads(e.ActivityTaskCompletedEventAttributes.GetResult(), &result)
			c.attempts, c.to = append(c.attempts, result.Attempts...), at
			return err
		}

	case *history.HistoryEvent_ActivityTaskFailedEventAttributes:
		failed := e.ActivityTaskFailedEventAttributes
		s.failed(s.byEvent[failed.GetScheduledEventId()], failures.FailureToError(failed.GetFailure()), at)

	case *history.HistoryEvent_ActivityTaskTimedOutEventAttributes:
		failed := e.ActivityTaskTimedOutEventAttributes
		s.failed(s.byEvent[failed.GetScheduledEventId()], failures.FailureToError(failed.GetFailure()), at)

	case *history.HistoryEvent_WorkflowExecutionCompletedEventAttributes:
		s.result = "completed"

	case *history.HistoryEvent_WorkflowExecutionFailedEventAttributes:
		if failure, ok := workflows.AsError(failures.FailureToError(e.WorkflowExecutionFailedEventAttributes.GetFailure())); ok && len(s.calls) > 0 {
			s.result, s.calls[len(s.calls)-1].to = string(failure.Code), at
		}
	}
	return nil
}

// failed adds the log of an activity that failed. c is nil for a tool.
func (s *workflowLog) failed(c *call, err error, at time.Time) {
	if c == nil {
		return
	}
	c.to = at
	if timeout, ok := errors.AsType[*temporal.TimeoutError](err); ok {
		var last wire.Progress
		_ = timeout.LastHeartbeatDetails(&last) // there may have been none
		c.attempts = append(c.attempts, last.Attempts...)
	} else if failure, ok := workflows.AsError(err); ok {
		c.attempts = append(c.attempts, failure.Attempts...)
	}
}
