package attempts_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"

	"github.com/llmretry/llmretry/internal/attempts"
)

type events []*history.HistoryEvent

func (e *events) HasNext() bool { return len(*e) > 0 }

func (e *events) Next() (next *history.HistoryEvent, _ error) {
	next, *e = (*e)[0], (*e)[1:]
	return next, nil
}

func TestFromHistoryHasEachAttemptOnce(t *testing.T) {
	for name, want := range map[string]int{"success": 1, "exhausted": 9, "hold": 3, "crash": 3, "background": 2} {
		file, err := os.Open("../../workflows/testdata/" + name + ".json")
		require.NoError(t, err)
		stored, err := client.HistoryFromJSON(file, client.HistoryJSONOptions{})
		require.NoError(t, err)
		require.NoError(t, file.Close())

		logs, err := attempts.FromHistory(new(events(stored.GetEvents())), converter.ActivitySerializationContext{}, converter.GetDefaultDataConverter())
		require.NoError(t, err)
		assert.Len(t, logs, 1, name)
		assert.Len(t, logs[1], want, name)
	}
}
