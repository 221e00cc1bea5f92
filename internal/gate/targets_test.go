package gate

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// seeds is how many runs make up a figure. They take turns with the kinds of hint.
const seeds = 10

// figure is a multiple of the ideal time, and the refusals for every 100 calls.
type figure struct{ time, refusals float64 }

func (f figure) String() string { return fmt.Sprintf("%.2f × %3.0f", f.time, f.refusals) }

func (r tally) figure(calls int) figure {
	return figure{float64(r.took) / float64(r.ideal), 100 * float64(r.refused) / float64(calls)}
}

// worst runs the world under every seed, and returns the worst time and the most refusals.
func (w world) worst(t *testing.T, hints ...hinting) (worst figure) {
	t.Helper()
	worst, _ = w.worstOf(t, seeds, hints)
	return worst
}

// worstOf also returns the most refusals in 100 calls that the first burst made unavoidable.
func (w world) worstOf(t *testing.T, seeds int, hints []hinting) (worst figure, unavoidable int) {
	t.Helper()
	for seed := range seeds {
		w.hinting = hints[seed%len(hints)]
		r := w.run(t, uint64(seed))
		assert.Zero(t, r.lost)
		f := r.figure(w.calls)
		worst = figure{max(worst.time, f.time), max(worst.refusals, f.refusals)}
		unavoidable = max(unavoidable, 100*r.unavoidable/w.calls)
	}
	return worst, unavoidable
}

func (f figure) assertWithin(t *testing.T, bound figure, name string) {
	t.Helper()
	assert.LessOrEqual(t, f.time, bound.time, "%s: multiple of the ideal time", name)
	assert.LessOrEqual(t, f.refusals, bound.refusals, "%s: refusals in 100 calls", name)
}

var everyHint = []hinting{silent, alwaysOne, wholeSeconds, exact, withHeaders}

// TestLimits prints the worst seed's figures under -v: without true hints, with
// them, and the refusals that the first burst makes unavoidable. Answers take 2 to 30 s.
// The aims are 1.05 and 3 for one worker, and 1.15 and 15 for eight. Where a
// bound is looser, it is the measured figure with a margin.
func TestLimits(t *testing.T) {
	const tokens = 30 * meanSize
	batches := []struct{ workers, calls int }{{1, 100}, {1, 400}, {8, 100}, {8, 400}}
	table := fmt.Sprintf("\n%-26s%-32s%-32s%-32s%s\n", "workers, calls", "1, 100", "1, 400", "8, 100", "8, 400")
	for _, c := range []struct {
		name   string
		world  world
		bounds [4]figure
	}{
		{"bucket 20/s", world{limit: buckets(20, 20)}, [4]figure{{1.04, 11}, {1.04, 6}, {1.28, 84}, {1.24, 49}}},
		{"bucket 20/s, far away", world{limit: buckets(20, 20), trip: 80 * ms}, [4]figure{{1.09, 24}, {1.08, 9}, {1.26, 112}, {1.30, 79}}},
		{"bucket 5/s", world{limit: buckets(5, 10)}, [4]figure{{1.04, 15}, {1.04, 34}, {1.49, 123}, {1.46, 71}}},
		{"bucket 60/min", world{limit: buckets(1, 60)}, [4]figure{{1.06, 17}, {1.04, 7}, {1.66, 126}, {1.36, 82}}},
		{"bucket 20/min", world{limit: buckets(1.0/3, 20)}, [4]figure{{1.06, 21}, {1.04, 9}, {1.37, 229}, {1.21, 130}}},
		{"bucket of tokens/min", world{limit: buckets(tokens/60, tokens), byTokens: true}, [4]figure{{1.12, 69}, {1.09, 47}, {1.45, 222}, {1.23, 167}}},
		{"fixed 5/s", world{limit: fixed(5, time.Second)}, [4]figure{{1.08, 27}, {1.06, 40}, {1.77, 132}, {1.64, 81}}},
		{"sliding 5/s", world{limit: sliding(5, time.Second)}, [4]figure{{1.11, 25}, {1.28, 51}, {2.24, 129}, {2.06, 83}}},
		{"fixed 30/min", world{limit: fixed(30, time.Minute)}, [4]figure{{1.10, 35}, {1.09, 23}, {1.56, 205}, {1.33, 111}}},
		{"sliding 30/min", world{limit: sliding(30, time.Minute)}, [4]figure{{1.31, 35}, {1.20, 30}, {1.72, 223}, {1.37, 129}}},
		{"fixed tokens/min", world{limit: fixed(tokens, time.Minute), byTokens: true}, [4]figure{{1.24, 41}, {1.22, 23}, {1.44, 221}, {1.31, 115}}},
		{"sliding tokens/min", world{limit: sliding(tokens, time.Minute), byTokens: true}, [4]figure{{1.39, 71}, {1.38, 88}, {1.48, 198}, {1.31, 141}}},
		{"12 at once", world{concurrency: 12}, [4]figure{{1.05, 15}, {1.05, 7}, {1.97, 160}, {1.56, 93}}},
	} {
		table += fmt.Sprintf("%-26s", c.name)
		for i, batch := range batches {
			c.world.workers, c.world.calls = batch.workers, batch.calls
			vague, unavoidable := c.world.worstOf(t, seeds/2+1, everyHint[:2])
			told, _ := c.world.worstOf(t, seeds/2+1, everyHint[2:])
			vague.assertWithin(t, c.bounds[i], fmt.Sprint(c.name, batch))
			told.assertWithin(t, c.bounds[i], fmt.Sprint(c.name, batch, " with true hints"))
			table += fmt.Sprintf("%-32s", fmt.Sprintf("%v, %v (%d)", vague, told, unavoidable))
		}
		table = strings.TrimRight(table, " ") + "\n"
	}
	t.Log(table)
}

// TestLimitsOfTheBenchmark has the benchmark's providers, whose quick answers hide no delay.
func TestLimitsOfTheBenchmark(t *testing.T) {
	charging := func(float64) limiter { return &bucket{rate: 20, burst: 20, charge: 0.25} }
	for _, c := range []struct {
		name  string
		world world
		bound figure
	}{
		{"one worker", world{limit: buckets(20, 20), answer: 200 * ms}, figure{1.04, 6}},
		{"charged refusals", world{limit: charging, answer: 200 * ms}, figure{1.09, 6}},
		{"three workers", world{limit: buckets(20, 20), answer: 200 * ms, workers: 3}, figure{1.17, 30}},
		{"tokens", world{limit: buckets(20*meanSize, 20*meanSize), byTokens: true, answer: 200 * ms}, figure{1.12, 21}},
		{"concurrency", world{concurrency: 8, answer: 400 * ms}, figure{1.04, 6}},
		{"short burst", world{limit: buckets(20, 5), answer: 200 * ms}, figure{1.09, 9}},
		{"fixed window", world{limit: fixed(20, time.Second), answer: 200 * ms}, figure{1.15, 11}},
		{"sliding window", world{limit: sliding(20, time.Second), answer: 200 * ms}, figure{1.22, 10}},
	} {
		c.world.calls = 400
		got := c.world.worst(t, silent, alwaysOne)
		got.assertWithin(t, c.bound, c.name)
		t.Logf("%-18s %v", c.name, got)
	}
}

// The constants were not chosen on these providers.
func TestLimitsDrawnAtRandom(t *testing.T) {
	for _, c := range []struct {
		workers     int
		mean, worst figure
	}{{1, figure{1.05, 13}, figure{1.7, 70}}, {8, figure{1.22, 58}, figure{2.3, 130}}} {
		workers := c.workers
		const providers = 60
		var mean, worst figure
		for seed := range uint64(providers) {
			w := randomWorld(rand.New(rand.NewPCG(seed, 77)))
			w.workers = workers
			r := w.run(t, seed)
			assert.Zero(t, r.lost)
			f := r.figure(w.calls)
			mean = figure{mean.time + f.time/providers, mean.refusals + f.refusals/providers}
			worst = figure{max(worst.time, f.time), max(worst.refusals, f.refusals)}
		}
		mean.assertWithin(t, c.mean, "mean")
		worst.assertWithin(t, c.worst, "worst")
		t.Logf("%d workers: mean %v, worst %v", workers, mean, worst)
	}
}

func randomWorld(rng *rand.Rand) world {
	w := world{calls: 200 + rng.IntN(300), hinting: everyHint[rng.IntN(len(everyHint))], trip: ms << rng.IntN(8)}
	n, period := float64(3+rng.IntN(30)), time.Second
	if rng.IntN(2) == 0 {
		n, period = float64(15+rng.IntN(120)), []time.Duration{10 * time.Second, time.Minute, time.Minute}[rng.IntN(3)]
	}
	if w.byTokens = n > 8 && rng.IntN(3) == 0; w.byTokens {
		n *= meanSize
	}
	switch rng.IntN(5) {
	case 0:
		w.limit = fixed(n, period)
	case 1:
		w.limit = sliding(n, period)
	case 2:
		w.concurrency = 2 + rng.IntN(40)
	default:
		w.limit = buckets(n/period.Seconds(), n*(0.5+rng.Float64()))
	}
	return w
}

// The aim is 1.2 times the time without a gate.
func TestLimitsThatAreOnlyRandomFailures(t *testing.T) {
	for _, c := range []struct {
		name    string
		failure Feedback
		bounds  [2]float64 // for eight workers, with answers of 2 to 30 s and of half a second
	}{
		{"429", throttled(0), [2]float64{1.20, 1.20}},
		{"429, Retry-After: 1", throttled(time.Second), [2]float64{1.20, 1.20}},
		{"500", down, [2]float64{1.20, 1.20}},
	} {
		line := fmt.Sprintf("%-20s", c.name)
		for i, answer := range []time.Duration{0, 500 * ms} {
			for _, workers := range []int{1, 8} {
				var worst float64
				for seed := range uint64(seeds) {
					w := world{calls: 100 + 300*int(seed%2), workers: workers, answer: answer, fault: func(_ time.Duration, _ int, luck float64) (Feedback, bool) {
						return c.failure, luck < 0.3
					}}
					gated := w.run(t, seed).took
					w.ungated = true
					worst = max(worst, float64(gated)/float64(w.run(t, seed).took))
				}
				bound := c.bounds[i]
				if workers == 1 {
					bound = 1.2
				}
				assert.LessOrEqual(t, worst, bound, "%s on %d workers", c.name, workers)
				line += fmt.Sprintf("  %s answers, %d workers: %.2f ×", []string{"slow", "quick"}[i], workers, worst)
			}
		}
		t.Log(line)
	}
}

func until(end time.Duration, failure Feedback) func(time.Duration, int, float64) (Feedback, bool) {
	return func(now time.Duration, _ int, _ float64) (Feedback, bool) { return failure, now < end }
}

func TestNoCallIsLost(t *testing.T) {
	const length = 2 * time.Minute
	for _, c := range []struct {
		name    string
		failure Feedback
	}{{"503", down}, {"429", throttled(0)}, {"429, Retry-After: 1", throttled(time.Second)}} {
		for _, workers := range []int{1, 8} {
			line := fmt.Sprintf("%-20s %d workers:", c.name, workers)
			for _, calls := range []int{1, 5, 20, 200} {
				var took time.Duration
				var failed int
				for seed := range uint64(4) {
					r := world{calls: calls, workers: workers, answer: time.Second, fault: until(length, c.failure)}.run(t, seed)
					assert.Zero(t, r.lost)
					took, failed = max(took, r.took), max(failed, r.refused)
				}
				assert.Less(t, took, length+70*time.Second, "%s, %d calls", line, calls)
				assert.Less(t, failed, 50*workers, "%s, %d calls", line, calls)
				line += fmt.Sprintf("  %d calls %3.0f s, %3d failed;", calls, took.Seconds(), failed)
			}
			t.Log(line)
		}
	}
}

func TestAFewCallsThatAlwaysFailDoNotSlowTheRest(t *testing.T) {
	for _, gap := range []time.Duration{20 * ms, time.Second} {
		for seed := range uint64(4) {
			w := world{calls: 200, gap: gap, answer: time.Second, fault: func(_ time.Duration, call int, _ float64) (Feedback, bool) {
				return down, call >= 10 && call < 14
			}}
			r := w.run(t, seed)
			assert.Equal(t, 4, r.lost)
			assert.Less(t, r.took-r.ideal, time.Second)
		}
	}
}

func TestSpeedsUpWhenALimitLifts(t *testing.T) {
	for name, before := range map[string]limit{"bucket": buckets(20, 20), "window": sliding(20, time.Second)} {
		w := world{calls: 1000, room: 1000, answer: 50 * ms, limit: func(phase float64) limiter { return lifting{before(phase), 8 * time.Second} }}
		for seed := range uint64(4) {
			w.hinting = hinting(seed % 2)
			assert.Less(t, w.run(t, seed).took, 20*time.Second, "%s: 49 s at the old limit", name)
		}
	}
}

func TestLongLinesKeepTheProviderBusy(t *testing.T) {
	for _, room := range []int{500, 50} {
		w := world{calls: 1500, room: room, answer: time.Second, hinting: alwaysOne, limit: buckets(10, 10)}
		r := w.run(t, 1)
		r.figure(w.calls).assertWithin(t, figure{1.05, 5}, fmt.Sprint("room for ", room))
		t.Logf("room for %d: %.1f deferrals a call", room, float64(r.deferred)/float64(w.calls))
	}
}

func TestConfiguredLimitsCostNoRefusals(t *testing.T) {
	for name, w := range map[string]world{
		"requests":    {limits: Limits{RequestsPerMinute: 1200}, limit: buckets(20, 2)},
		"tokens":      {limits: Limits{TokensPerMinute: 600_000}, limit: buckets(10_000, 4000), byTokens: true},
		"concurrency": {limits: Limits{MaxConcurrent: 8}, concurrency: 8},
	} {
		w.calls = 400
		w.worst(t, silent).assertWithin(t, figure{1.02, 0}, name)
	}
}

// Whatever a provider says while it refuses everything, the gate neither hammers it nor stays shut.
func TestRidesOutRefusalsOfEveryWording(t *testing.T) {
	const length = 40 * time.Second
	for _, wait := range []time.Duration{0, ms, 150 * ms, time.Second, 2 * time.Second, 7 * time.Second} {
		for _, message := range []string{"", "too many concurrent requests", "tokens per min"} {
			w := world{calls: 200, answer: 50 * ms, fault: func(now time.Duration, _ int, _ float64) (Feedback, bool) {
				return Feedback{Kind: Throttled, Wait: wait, Message: message}, now > 200*ms && now < length
			}}
			r := w.run(t, 1)
			assert.Less(t, r.refused, 30, "%v %s", wait, message)
			assert.Less(t, r.took, 2*length, "%v %s", wait, message)
		}
	}
}

func TestFewSendDuringARealStatedWait(t *testing.T) {
	for _, length := range []time.Duration{3 * time.Second, 20 * time.Second, 10 * time.Minute} {
		for seed := range uint64(4) {
			r := world{calls: 400, answer: 50 * ms, fault: func(now time.Duration, _ int, _ float64) (Feedback, bool) {
				return throttled(wholeSeconds.stated(length - now)), now < length
			}}.run(t, seed)
			assert.LessOrEqual(t, r.refused, 6, length)
			assert.Less(t, r.took, length+4*time.Second)
		}
	}
}
