package workflows_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/temporal"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/workflows"
)

func TestAsErrorOnAUsersOwnErrors(t *testing.T) {
	converter := temporal.GetDefaultFailureConverter()
	for _, details := range [][]any{{"detail"}, {nil}, {map[string]int{"status": 404}}, {1, 2}, nil} {
		for _, travel := range []func(error) error{
			func(err error) error { return err },
			func(err error) error { return converter.FailureToError(converter.ErrorToFailure(err)) },
		} {
			_, found := workflows.AsError(travel(temporal.NewApplicationError("x", "NOT_FOUND", details...)))
			assert.False(t, found, "%v", details)

			failure, found := workflows.AsError(travel(temporal.NewCanceledError(details...)))
			require.True(t, found, "%v", details)
			assert.Equal(t, classify.Aborted, failure.Code)
		}
	}
}
