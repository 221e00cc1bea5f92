package host_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/llmretry/llmretry/internal/gate"
	"github.com/llmretry/llmretry/internal/host"
)

func TestGatesOfEveryWorkerAreListedUntilItStops(t *testing.T) {
	var h host.Host
	use := func(model string) (release func()) {
		gates, release := h.NewGates(1)
		_, err := gates.Enter(t.Context(), gate.Key{Model: model}, gate.Ticket{Since: time.Now()})
		require.NoError(t, err)
		return release
	}
	models := func() (names []string) {
		for _, state := range h.Gates() {
			names = append(names, state.Model)
		}
		return names
	}
	stopFirst, _ := use("b"), use("a")
	assert.Equal(t, []string{"a", "b"}, models())
	stopFirst()
	assert.Equal(t, []string{"a"}, models())
}
