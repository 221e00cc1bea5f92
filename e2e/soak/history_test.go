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
	job   job
	calls []*call
	// result is "completed", a failure's code, or empty for anything else.
	result string
	// output is a completed workflow's result as JSON, or else its failure's message.
	output string

	policy policy.Policy
	// earlierCalls counts those of the earlier runs.
	earlierCalls int
	// byNumber has this run's calls, and byEvent finds one from the event that scheduled one of its activities.
	byNumber map[int]*call
	byEvent  map[int64]*call
}

func readWorkflowLog(j job, runs []*history.History) (*workflowLog, error) {
	s := &workflowLog{job: j}
	for _, run := range runs {
		s.earlierCalls, s.byNumber, s.byEvent = len(s.calls), map[int]*call{}, map[int64]*call{}
		for _, event := range run.GetEvents() {
			if err := s.read(event); err != nil {
				return nil, err
			}
		}
	}
	return s, nil
}

func (s *workflowLog) read(event *history.HistoryEvent) error {
	data, failures := converter.GetDefaultDataConverter(), temporal.GetDefaultFailureConverter()
	at := event.GetEventTime().AsTime()
	switch e := event.GetAttributes().(type) {
	case *history.HistoryEvent_MarkerRecordedEventAttributes:
		if e.MarkerRecordedEventAttributes.GetMarkerName() != "MutableSideEffect" {
			return nil // a version marker
		}
		var name string
		var value *common.Payloads
		s.policy = policy.Default() // for any section that the marker leaves out
		err := data.FromPayloads(e.MarkerRecordedEventAttributes.GetDetails()["data"], &name, &value)
		if err = errors.Join(err, data.FromPayloads(value, &s.policy)); err == nil && s.job.policy != nil {
			s.policy, err = s.policy.Patch(s.job.policy)
		}
		return err

	case *history.HistoryEvent_ActivityTaskScheduledEventAttributes:
		scheduled := e.ActivityTaskScheduledEventAttributes
		if number, ours := wire.CallOf(scheduled.GetActivityId()); ours {
			if s.byNumber[number] == nil {
				s.byNumber[number] = &call{
					id: callID{s.job.id, s.earlierCalls + number - 1}, number: number, span: span{from: at},
					policy: s.policy, heartbeat: scheduled.GetHeartbeatTimeout().AsDuration(),
				}
				s.calls = append(s.calls, s.byNumber[number])
			}
			s.byEvent[event.GetEventId()] = s.byNumber[number]
		}

	case *history.HistoryEvent_WorkflowExecutionSignaledEventAttributes:
		var steer wire.Steer
		err := data.FromPayloads(e.WorkflowExecutionSignaledEventAttributes.GetInput(), &steer)
		if c := s.byNumber[steer.Call]; c != nil && steer.Action == wire.Deliver {
			c.to, c.delivered = at, true
		}
		return err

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
		s.result, s.output = "completed", string(e.WorkflowExecutionCompletedEventAttributes.GetResult().GetPayloads()[0].GetData())

	case *history.HistoryEvent_WorkflowExecutionFailedEventAttributes:
		err := failures.FailureToError(e.WorkflowExecutionFailedEventAttributes.GetFailure())
		s.output = err.Error()
		if failure, ok := workflows.AsError(err); ok && len(s.calls) > 0 {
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
