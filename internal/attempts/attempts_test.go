package attempts_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/llmretry/llmretry/internal/attempts"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

// spell gives each record as ID/Number, and its Why.
func spell(log []policy.Attempt) string {
	var parts []string
	for _, a := range log {
		parts = append(parts, fmt.Sprintf("%d/%d%s", a.ID, a.Number, a.Why))
	}
	return strings.Join(parts, " ")
}

func TestLost(t *testing.T) {
	start := (&wire.Call{Stage: policy.RetryStage, Made: 2, FirstID: 8}).Progress()
	after := func(state wire.State) wire.Progress {
		p := start
		p.Attempts, p.Execution, p.State = []policy.Attempt{attempts.Next(start, time.Now(), wire.Lost())}, 1, state
		return p
	}
	for name, tc := range map[string]struct {
		last      wire.Progress
		execution int32
		want      string
	}{
		"a first execution":                 {start, 1, ""},
		"two died before any heartbeat":     {start, 3, "8/3 9/4"},
		"the last one failed properly":      {after(wire.Waiting), 2, ""},
		"the last one died in a request":    {after(wire.Running), 2, "9/4"},
		"one failed, and the next one died": {after(wire.Waiting), 3, "9/4"},
		"it is still running":               {after(wire.Running), 1, ""},
		"a fallback retry":                  {(&wire.Call{Stage: policy.FallbackStage, Made: 1, FirstID: 8}).Progress(), 2, "8/2"},
		"polling loses nothing":             {(&wire.Call{Pending: &wire.Pending{}}).Progress(), 5, ""},
	} {
		assert.Equal(t, tc.want, spell(attempts.Lost(tc.last, tc.execution, time.Now())), name)
	}
}

func TestMergeGoesByIDWhateverTheClocksSay(t *testing.T) {
	now := time.Now()
	heartbeat := []policy.Attempt{{ID: 2, Number: 2, Time: now}, {ID: 3, Number: 3, Time: now.Add(-time.Hour)}}
	workflow := []policy.Attempt{{ID: 1, Number: 1, Time: now}, {ID: 2, Number: 2, Time: now.Add(time.Hour), Why: "!"}}
	assert.Equal(t, "1/1 2/2! 3/3", spell(attempts.Merge(heartbeat, workflow)))
	assert.Equal(t, "1/1 2/2! 3/3", spell(attempts.Append(workflow, heartbeat)))
}

func TestRecordsWithoutIDs(t *testing.T) {
	now := time.Now()
	stored := []policy.Attempt{{Number: 1, Time: now}, {Number: 2, Time: now}}
	assert.Equal(t, "0/1 0/2!", spell(attempts.Merge(stored, []policy.Attempt{{Number: 2, Time: now, Why: "!"}})))
	assert.Equal(t, "1/1 2/2 3/1 4/2", spell(attempts.Append(attempts.Append(nil, stored), stored)))
}

func TestLongLogKeepsItsEndsAndItsCount(t *testing.T) {
	log := attempts.Append(nil, make([]policy.Attempt, 300))
	assert.Len(t, log, 200)
	assert.Equal(t, "50/0 151/0", spell(log[49:51]))
	assert.Equal(t, 301, attempts.NextID(log))
}
