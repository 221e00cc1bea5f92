package starter

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/transcript"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/workflows"
)

// MaxRequestSize is the size in bytes of the largest request. Past Temporal's limit on
// a payload, usually 2 MiB, the Temporal client and the workers need external storage.
const MaxRequestSize = transcript.MaxSize - 1 // a transcript ends its line

// ErrDifferentRequest means that an ID already belongs to another call.
var ErrDifferentRequest = errors.New("the id already belongs to a different request")

// Start starts one of the workflows that package workflows names, or joins the
// one with the options' ID, and returns its ID for [Client.Wait].
func (c *Client) Start(ctx context.Context, workflowType string, request any, options CallOptions) (id string, err error) {
	run, err := c.start(ctx, workflowType, request, options)
	if err != nil {
		return "", err
	}
	return run.GetID(), nil
}

func (c *Client) start(ctx context.Context, workflowType string, request any, options CallOptions) (client.WorkflowRun, error) {
	body, _, err := wire.EncodeRequest(request, wire.Fields(options.Fields))
	if err != nil {
		return nil, refuse(classify.InvalidRequest, "%v", err)
	}
	if len(body) > MaxRequestSize {
		return nil, refuse(classify.RequestTooLarge, "the request is %d bytes, over the limit of %d MiB; send files by URL or by id", len(body), transcript.MaxSize>>20)
	}
	input := workflows.AgentInput{Input: workflows.Input{Request: body, Provider: options.Provider, Policy: options.Policy}}
	if workflowType == workflows.AgentWorkflow {
		input.AgentOptions = options.Agent
	}
	encoded, err := json.Marshal(input)
	if err != nil {
		return nil, refuse(classify.InvalidRequest, "the policy is not valid JSON: %v", err)
	}

	var memo map[string]any
	if workflowType == workflows.EmbeddingsWorkflow {
		memo = map[string]any{wire.JoinsMemo: true}
	}
	run, err := c.temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID:                                       options.ID,
		TaskQueue:                                c.options.TaskQueue,
		WorkflowIDReusePolicy:                    enums.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
		WorkflowExecutionErrorWhenAlreadyStarted: true,
		Memo:                                     memo,
		EnableEagerStart:                         c.options.EagerStart,
	}, workflowType, json.RawMessage(encoded))
	if _, taken := errors.AsType[*serviceerror.WorkflowExecutionAlreadyStarted](err); taken {
		return c.temporal.GetWorkflow(ctx, options.ID, ""), c.checkSame(ctx, options.ID, workflowType, encoded)
	}
	if err != nil && wire.IsTooLarge(err) {
		return nil, &workflows.Error{Failure: *wire.Unstorable("the request", len(body)), Stop: policy.NotRetried}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot start the call: %w", err)
	}
	return run, nil
}

func refuse(code classify.Code, format string, args ...any) error {
	return &workflows.Error{Failure: *wire.Refused(code, format, args...), Stop: policy.NotRetried}
}

func (c *Client) checkSame(ctx context.Context, id, workflowType string, input json.RawMessage) error {
	started, err := c.startedEvent(ctx, id, "")
	if err == nil && started.GetContinuedExecutionRunId() != "" && started.GetWorkflowType().GetName() == workflowType {
		started, err = c.startedEvent(ctx, id, started.GetFirstExecutionRunId())
		if isNotFound(err) {
			return nil // The first run is past retention, so there is no request to compare.
		}
	}
	if err != nil {
		return fmt.Errorf("cannot join call %s: %w", id, err)
	}
	var stored json.RawMessage
	if err := c.decodeStored(ctx, id, c.decoder(id), started.GetInput(), &stored); err != nil {
		return fmt.Errorf("cannot read the request of call %s; does the starter have the client's data converter and storage? %w", id, err)
	}
	if started.GetWorkflowType().GetName() != workflowType || !reflect.DeepEqual(normalize(stored), normalize(input)) {
		return fmt.Errorf("%s: %w", id, ErrDifferentRequest)
	}
	return nil
}

func (c *Client) startedEvent(ctx context.Context, id, runID string) (*history.WorkflowExecutionStartedEventAttributes, error) {
	events := c.temporal.GetWorkflowHistory(ctx, id, runID, false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	if !events.HasNext() {
		return nil, errors.New("its history is empty")
	}
	first, err := events.Next()
	return first.GetWorkflowExecutionStartedEventAttributes(), err
}

// normalize decodes an input and drops what does not change the answer: key order,
// spacing, and whether it is streamed.
func normalize(input json.RawMessage) (fields map[string]any) {
	decoder := json.NewDecoder(bytes.NewReader(input))
	decoder.UseNumber()
	_ = decoder.Decode(&fields) // Anything but an object stays nil, and so equals no call's input.
	if request, ok := fields["request"].(map[string]any); ok {
		delete(request, "stream")
		delete(request, "stream_options")
	}
	return fields
}

func isNotFound(err error) bool {
	_, ok := errors.AsType[*serviceerror.NotFound](err)
	return ok
}
