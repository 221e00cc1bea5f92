package gate

const (
	// confirmRun admitted requests confirm a quota, and each refusal cancels penalty of them.
	confirmRun = 16
	penalty    = 6
	// A request above a quota is tried once the quota has been used so many times
	// over, or after maxProbeRun requests if that is sooner. A small quota may be
	// one worker's share, which grows when the others finish.
	windowRounds = 2
	capRounds    = 6
	maxProbeRun  = 50
)

// quota tracks the confidence in a learned bound on what may be in use at once:
// requests in flight, or requests within a window. A bound begins as the guess
// that the use at a refusal was the provider's limit. A wrong guess costs one
// refusal and is dropped. One that keeps being right is confirmed, and then it
// alone decides what is sent.
type quota struct {
	credit    float64 // the admitted requests that speak for it
	confirmed bool
}

// admitted counts a request that the quota allowed.
func (q *quota) admitted(needed float64) {
	q.credit = min(q.credit+1, confirmRun)
	q.confirmed = q.confirmed || q.credit >= needed
}

// refused counts a request that the quota allowed, and reports whether it is
// still confirmed. It survives a few, since other workers share the limit.
func (q *quota) refused() bool {
	q.credit -= penalty
	q.confirmed = q.confirmed && q.credit >= 0
	return q.confirmed
}
