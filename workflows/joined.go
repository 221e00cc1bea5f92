package workflows

import (
	"encoding/json"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/vectors"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

// partsResult is the result of [EmbeddingsWorkflow] for a client that joins the parts itself.
type partsResult struct {
	Parts    wire.Parts       `json:"parts"`
	Target   policy.Target    `json:"target"`
	Attempts []policy.Attempt `json:"attempts"`
}

// embeddingsRun is a run of [EmbeddingsWorkflow], whose joined answer must fit the workflow's result.
type embeddingsRun struct {
	embedding
	// storable is the largest size that Temporal is known to store.
	storable int
	// refused is true once Temporal has refused a size.
	refused bool
}

func llmretryEmbeddings(ctx workflow.Context, input json.RawMessage) (any, error) {
	var in Input
	if err := withoutDeadlockDetection(ctx, func() error { return decodeInput(input, &in) }); err != nil {
		return nil, err
	}
	r := &embeddingsRun{storable: wire.AlwaysFits}
	r.admit = func(ctx workflow.Context, request *vectors.Request) error {
		return r.checkSize(ctx, request.AnswerSize(0))
	}
	if err := r.send(ctx, in.Request, in.options()); err != nil {
		return nil, err
	}
	result := undecoded[struct{}](r.sent)
	if len(r.parts) == 0 {
		return result, nil
	}
	if result.Attempts = r.log(); !r.refused {
		slowStep(ctx, func() { result.Raw = r.join(r.Base64) })
		if err := r.checkSize(ctx, len(result.Raw)); err != nil {
			return nil, err
		}
	}
	if r.refused {
		return partsResult{wire.Parts{Calls: len(r.parts), Base64: r.Base64}, result.Target, result.Attempts}, nil
	}
	return encodedIfLarge(ctx, result)
}

// checkSize fails if a result of this size can reach the client neither whole nor in parts.
func (r *embeddingsRun) checkSize(ctx workflow.Context, size int) error {
	if size <= r.storable || r.refused {
		return nil
	}
	info := workflow.GetInfo(ctx)
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		TaskQueue:           info.TaskQueueName,
		Summary:             "can Temporal store the result?",
		StartToCloseTimeout: 2 * quickTimeout,
		RetryPolicy:         &temporal.RetryPolicy{MaximumInterval: quickTimeout},
	})
	var fits bool
	if err := workflow.ExecuteActivity(ctx, wire.CanStoreActivity, size).Get(ctx, &fits); err != nil {
		return err
	}
	if fits {
		r.storable = size
		return nil
	}
	if _, r.refused = info.Memo.GetFields()[wire.JoinsMemo]; r.refused {
		return nil
	}
	return refuse(classify.RequestTooLarge, "%d vectors of %d floats are about %d bytes, which is too large for Temporal to store "+
		"as a workflow's result; send fewer inputs at a time, or set ExternalStorage on the Temporal clients of the caller and the workers",
		r.Inputs, r.Dimensions, size)
}
