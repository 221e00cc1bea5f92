package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCheckingProviderRejectsAWrongTranscript(t *testing.T) {
	const pageBytes = 40
	turn := func(n int) string {
		p := page{n, pageBytes}
		return fmt.Sprintf(`,{"tool_calls":[{"id":"c","function":{"arguments":%q}}]},{"tool_call_id":"c","content":%q}`, p.arguments(), p.text())
	}
	request := func(turns string) []byte {
		return []byte(`{"messages":[{"content":"question"}` + turns + `],"tools":[]}`)
	}
	for _, tc := range []struct {
		name, turns string
		// turn is 0 for a refusal.
		turn int
	}{
		{"the next turn", turn(1) + turn(2), 3},
		{"a retry", turn(1), 2},
		{"a lost turn", turn(2), 0},
		{"a doubled turn", turn(1) + turn(1), 0},
		{"an edited earlier turn", strings.ToLower(turn(1)) + turn(2), 0},
		{"a wrong result", turn(1) + strings.Replace(turn(2), `"content":"`, `"content":"x`, 1), 0},
	} {
		t.Run(tc.name, func(t *testing.T) {
			checked := &checkedTranscript{pageBytes: pageBytes}
			for _, turns := range []string{"", turn(1)} {
				_, err := checked.extend(request(turns))
				require.NoError(t, err)
			}
			got, err := checked.extend(request(tc.turns))
			if tc.turn == 0 {
				assert.Error(t, err)
				return
			}
			require.NoError(t, err)
			assert.Equal(t, tc.turn, got)
		})
	}
}
