package activities

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"

	"go.temporal.io/sdk/temporal"

	"github.com/llmretry/llmretry/internal/host"
	"github.com/llmretry/llmretry/internal/wire"
)

// A result that the server refuses fails its activity with no word of its size, and one that
// gRPC refuses is bought again. So what may be too large is tried on the server first.

// canStore reports whether an answer fits a payload, with the longest log beside it. In doubt, it does.
func (e *execution) canStore(ctx context.Context, answer json.RawMessage) bool {
	if len(answer) <= wire.AlwaysFits {
		return true
	}
	err := e.env.CheckSize(ctx, []any{answer, incompressible(wire.LogRoom * 3 / 4)}) // JSON has bytes in base64
	return err == nil || !wire.IsTooLarge(err)
}

// checkToolResult fails, for good, if Temporal cannot store a tool's result. The error's details are its size.
func checkToolResult(ctx context.Context, result any) error {
	encoded, isBytes := result.([]byte)
	if !isBytes {
		encoded, _ = json.Marshal(result) // what is not JSON is left to the SDK
	}
	if len(encoded) <= wire.AlwaysFits {
		return nil
	}
	if err := host.EnvironmentOf(ctx).CheckSize(ctx, result); err == nil || !wire.IsTooLarge(err) {
		return nil
	}
	return temporal.NewNonRetryableApplicationError(
		fmt.Sprintf("the result is %d bytes, which is too large for Temporal to store", len(encoded)), wire.SizeErrorType, nil, len(encoded))
}

// llmretryCanStore is the activity that tells a workflow whether it could return a result of this size.
func llmretryCanStore(ctx context.Context, size int) (bool, error) {
	const maxMessage = 4 << 20 // only external storage takes more, and that takes any size
	err := host.EnvironmentOf(ctx).CheckSize(ctx, incompressible(min(size+wire.LogRoom, maxMessage)))
	if err != nil && wire.IsTooLarge(err) {
		return false, nil
	}
	return err == nil, err
}

func incompressible(size int) []byte {
	filler := make([]byte, size)
	_, _ = rand.Read(filler) // it never fails
	return filler
}
