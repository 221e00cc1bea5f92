package gate

const (
	// An admitted request outweighs a refused one, since a limit admits almost none.
	admitWeight = 2
	// With a credit of likelyRandom the refusals are probably random, and with
	// maxCredit they are taken to be.
	likelyRandom, maxCredit = 4, 8
	// cleanRun is the run of admitted requests that shows random refusals to be over.
	cleanRun = 60
	// Each test that finds a limit costs a refusal, so the next ones grow rarer.
	testBackoff = 2
	testStep    = 0.5
	maxSkip     = 3
)

// lossTest tells a limit from refusals that strike at random, against which
// slowing down is useless. At a limit, the requests that follow a refusal are
// refused too. So after a refusal that came unexpectedly the gate keeps sending,
// and a sequential probability ratio test decides which it was.
type lossTest struct {
	on            bool
	credit        float64 // the lead of admitted requests over refused ones
	run           int     // the requests admitted since the last refusal
	admits        int     // in this test
	sentBefore    uint64  // the last request that left before this test
	skip, skipped float64
}

// start begins a test, unless this one is to be skipped.
func (t *lossTest) start(credit float64) bool {
	if t.skipped++; t.skipped > t.skip {
		t.on, t.credit, t.run, t.admits, t.skipped = true, credit, 0, 0, 0
	}
	return t.on
}

// refused counts a refusal, and reports whether it can still be chance.
func (t *lossTest) refused() bool {
	if t.credit, t.run = t.credit-1, 0; t.credit <= -1 {
		// A test that several requests passed was no clear result.
		if t.on = false; t.admits < 2 {
			t.skip = min(testBackoff*t.skip+testStep, maxSkip)
		}
	}
	return t.on
}

// admitted counts a request, with a weight of about 1, and reports whether the refusals are random.
func (t *lossTest) admitted(weight float64) bool {
	t.run++
	t.admits++
	if t.credit = min(t.credit+admitWeight*weight, maxCredit); t.credit < maxCredit {
		return false
	}
	t.on, t.skip = t.run < cleanRun, 0
	return true
}
