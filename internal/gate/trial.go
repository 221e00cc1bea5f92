package gate

const (
	// A trial is confirmed while it has confirmCredit, and can save up to maxCredit.
	confirmCredit, maxCredit = 3, 8
	// maxSkip bounds the chances to start that are passed over after failed trials.
	maxSkip = 8
)

// trial is a sequential probability ratio test of one explanation for refusals.
// While it is on, the gate sends the requests that the explanation says will be
// admitted. Those that are add to its credit, and each refusal takes one away.
type trial struct {
	on            bool
	credit        float64
	skip, skipped float64
}

// start begins the trial, unless this chance is to be skipped, and reports whether it did.
func (t *trial) start(credit float64) bool {
	if t.skipped++; t.skipped > t.skip {
		t.on, t.credit, t.skipped = true, credit, 0
	}
	return t.on
}

func (t *trial) confirmed() bool { return t.on && t.credit >= confirmCredit }

// admitted adds credit, and reports whether the trial has all that it can get.
func (t *trial) admitted(credit float64) bool {
	if t.credit = min(t.credit+credit, maxCredit); t.credit == maxCredit {
		t.skip = 0
	}
	return t.credit == maxCredit
}

// refused reports whether the trial goes on. One that fails has cost refusals,
// so the next comes after twice as many chances, plus skip.
func (t *trial) refused(skip float64) bool {
	if t.credit--; t.credit <= -1 {
		t.on, t.skip = false, min(2*t.skip+skip, maxSkip)
	}
	return t.on
}
