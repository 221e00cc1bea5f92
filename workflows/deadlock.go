package workflows

import (
	"go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/internal/wire"
)

// withoutDeadlockDetection runs encode with the deadlock detector paused. A transcript at the
// limit can take a busy worker over the second that the detector allows, at
// every try. The SDK pauses it only for data converters, so encode poses as one.
func withoutDeadlockDetection(ctx workflow.Context, encode func() error) error {
	paused := workflow.DataConverterWithoutDeadlockDetection(encoder{encode: encode})
	_, err := paused.(workflow.ContextAware).WithWorkflowContext(ctx).ToPayload(nil)
	return err
}

// slowStep is [withoutDeadlockDetection] for work that cannot fail.
func slowStep(ctx workflow.Context, work func()) {
	_ = withoutDeadlockDetection(ctx, func() error {
		work()
		return nil
	})
}

// encodedIfLarge encodes a large result itself, since the SDK would do so under the deadlock detector.
func encodedIfLarge(ctx workflow.Context, result *rawResult) (any, error) {
	if len(result.Raw) <= wire.AlwaysFits {
		return result, nil
	}
	var payload *common.Payload
	err := withoutDeadlockDetection(ctx, func() (err error) {
		payload, err = converter.NewJSONPayloadConverter().ToPayload(result)
		return err
	})
	return converter.NewRawValue(payload), err
}

type encoder struct {
	converter.DataConverter
	encode func() error
}

func (e encoder) ToPayload(any) (*common.Payload, error) { return nil, e.encode() }
