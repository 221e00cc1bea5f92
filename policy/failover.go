package policy

import (
	"slices"

	"github.com/llmretry/llmretry/classify"
)

// ServedElsewhere lists the codes that say more about the target than the
// request. A call that has another target goes to it without a retry.
func ServedElsewhere() Codes {
	return Codes{classify.Quota, classify.Auth, classify.NotFound, classify.ContextWindowExceeded, classify.RequestTooLarge}
}

// FailsOver reports whether the next target is tried after one that was given up
// in the given stage. It is not when the request itself is at fault, unless a
// keyword said otherwise.
func FailsOver(f *classify.Failure, reached Stage) bool {
	if f.Final || f.Code == classify.Aborted {
		return false
	}
	return reached == FallbackStage || !slices.Contains(Codes{classify.InvalidRequest, classify.ContentFilter, classify.OutputLimit}, f.Code)
}

// Holds reports whether a call that would fail with f is held instead.
func (h Hold) Holds(f *classify.Failure) bool {
	return !f.Final && f.Code != classify.Aborted && slices.Contains(h.Codes, f.Code)
}
