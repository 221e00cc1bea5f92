package attempts

import (
	"fmt"
	"time"

	"github.com/llmretry/llmretry/policy"
)

// Name names an attempt as a waiting call is named, such as "retry 2".
func Name(a policy.Attempt) string {
	switch {
	case a.Stage == policy.FallbackStage:
		return fmt.Sprintf("fallback retry %d", a.Number)
	case a.Stage == policy.OutageStage:
		return fmt.Sprintf("outage retry %d", a.Number)
	case a.Number == 1:
		return "first attempt"
	default:
		return fmt.Sprintf("retry %d", a.Number-1)
	}
}

// Then says what followed an attempt, if anything.
func Then(a policy.Attempt) string {
	if a.Wait > 0 {
		return fmt.Sprintf("wait %s (%s)", Rounded(a.Wait.Std()), a.Why)
	}
	return a.Why
}

// Rounded formats a duration with no more digits than a person wants.
func Rounded(d time.Duration) string {
	unit := time.Second
	switch {
	case d < time.Second:
		unit = time.Millisecond
	case d < 10*time.Second:
		unit = 100 * time.Millisecond
	}
	return policy.Duration(d.Round(unit)).String()
}
