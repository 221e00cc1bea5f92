package gate

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	model   = Key{"provider", "model"}
	success = Feedback{Kind: Success}
	down    = Feedback{Kind: Down}
)

func throttled(wait time.Duration) Feedback { return Feedback{Kind: Throttled, Wait: wait} }

// driver drives a set by hand, on a fake clock.
type driver struct {
	*testing.T
	*Set
}

func drive(t *testing.T, room int, test func(driver)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(driver{t, NewSet(room)}) })
}

// newCall begins a call, a moment after the one before.
func newCall(changes ...func(*Ticket)) Ticket {
	time.Sleep(time.Microsecond)
	t := Ticket{Tokens: 100, Since: time.Now(), Patience: 30 * time.Second, MaxStatedWait: 30 * time.Second, AvoidOutage: true}
	for _, change := range changes {
		change(&t)
	}
	return t
}

func oneAtATime(t *Ticket)   { t.Limits.MaxConcurrent = 1 }
func tenPerMinute(t *Ticket) { t.Limits.RequestsPerMinute = 10 }
func urgent(t *Ticket)       { t.Priority = 1 }
func retryNow(t *Ticket)     { t.Probe = true }
func oversized(t *Ticket)    { t.Tokens = 100_000 }

// send makes a request that ends in f, and returns how long it waited to leave.
func (d driver) send(t Ticket, f Feedback) time.Duration {
	d.Helper()
	start := time.Now()
	pass := d.pass(t)
	waited := time.Since(start)
	time.Sleep(2 * ms)
	pass.Done(f)
	return waited
}

func (d driver) pass(t Ticket) *Pass {
	d.Helper()
	pass, err := d.Enter(d.Context(), model, t)
	require.NoError(d, err)
	return pass
}

func (d driver) deferral(t Ticket) *Deferred {
	d.Helper()
	_, err := d.Enter(d.Context(), model, t)
	return d.asDeferral(err)
}

func (d driver) asDeferral(err error) (deferred *Deferred) {
	d.Helper()
	require.ErrorAs(d, err, &deferred)
	return deferred
}

// queue starts a call that waits in the background, and succeeds if let through.
func (d driver) queue(key Key, t Ticket) <-chan error {
	result := make(chan error, 1)
	go func() {
		pass, err := d.Enter(d.Context(), key, t)
		result <- err
		if err == nil {
			pass.Done(success)
		}
	}()
	synctest.Wait()
	return result
}

func (d driver) state() State { return d.States()[0] }

// shut has two calls told to wait, which shows the wait to be meant for all.
func (d driver) shut(wait time.Duration) {
	d.send(newCall(), throttled(wait))
	d.send(newCall(), throttled(wait))
}

func (d driver) failUntilOutage() {
	for range minRun {
		d.send(newCall(), down)
	}
	require.Equal(d, Outage, d.state().Mode)
}

func TestHealthyCallsNeverWait(t *testing.T) {
	drive(t, 0, func(d driver) {
		call := newCall()
		for range 1000 {
			assert.Zero(d, d.pass(call).Rate())
		}
		assert.Equal(d, call.Since, time.Now())
		assert.Equal(d, []State{{Provider: "provider", Model: "model", Mode: Open, InFlight: 1000}}, d.States())
	})
}

func TestALoneCallerWaitsOnlyWhatWasStated(t *testing.T) {
	for _, stated := range []time.Duration{0, 150 * ms, time.Second, 3 * time.Second, time.Minute} {
		t.Run(stated.String(), func(t *testing.T) {
			drive(t, 10, func(d driver) {
				for turn := range 40 {
					call := newCall()
					for range turn % 6 {
						require.Zero(d, d.send(call, throttled(stated)))
						time.Sleep(stated)
					}
					require.Zero(d, d.send(call, success))
				}
			})
		})
	}
}

func TestOthersWaitOutAStatedWaitInOrder(t *testing.T) {
	drive(t, 10, func(d driver) {
		older, younger := newCall(), newCall()
		d.send(newCall(), throttled(3*time.Second))
		end := time.Now().Add(3 * time.Second)
		first, second := make(chan time.Time, 1), make(chan time.Time, 1)
		go func() { d.pass(younger); second <- time.Now() }()
		synctest.Wait()
		go func() { d.pass(older); first <- time.Now() }()
		synctest.Wait()
		assert.Equal(d, State{Provider: "provider", Model: "model", Mode: Shut, Waiting: 2, ShutUntil: end}, d.state())

		assert.Equal(d, end, <-first)
		assert.True(d, (<-second).After(end))
	})
}

func TestAnOversizedRequestDoesNotShutOutTheOthers(t *testing.T) {
	for name, tt := range map[string]struct {
		refused []func(*Ticket)
	}{
		"one that is no larger than the rest": {[]func(*Ticket){func(*Ticket) {}}},
		"one":                                 {[]func(*Ticket){oversized}},
		"two, which look like a real wait":    {[]func(*Ticket){oversized, oversized}},
	} {
		t.Run(name, func(t *testing.T) {
			drive(t, 100, func(d driver) {
				for _, size := range tt.refused {
					d.send(newCall(size), throttled(10*time.Minute))
				}
				start := time.Now()
				var results []<-chan error
				for range 50 {
					results = append(results, d.queue(model, newCall()))
				}
				for _, result := range results {
					require.NoError(d, <-result)
				}
				assert.Less(d, time.Since(start), 2*time.Second)
				assert.Equal(d, Open, d.state().Mode)
			})
		})
	}
}

func TestALongStatedWaitDefersAtOnce(t *testing.T) {
	drive(t, 10, func(d driver) {
		d.send(newCall(), throttled(10*time.Minute))
		probe, behind := newCall(), newCall()
		waiting := d.queue(model, behind)
		d.send(probe, throttled(10*time.Minute))
		assert.Equal(d, 10*time.Minute, d.asDeferral(<-waiting).StatedWait)

		call := newCall()
		deferred := d.deferral(call)
		assert.Equal(d, call.Since, time.Now())
		assert.InDelta(d, 600, deferred.StatedWait.Seconds(), 1)
		assert.False(d, deferred.Outage)
	})
}

func TestAnOperatorsProbeReopens(t *testing.T) {
	for name, block := range map[string]func(driver){
		"a shut gate":     func(d driver) { d.shut(10 * time.Minute) },
		"an open breaker": driver.failUntilOutage,
	} {
		t.Run(name, func(t *testing.T) {
			drive(t, 10, func(d driver) {
				block(d)
				assert.Zero(d, d.send(newCall(retryNow), success))
				assert.Equal(d, Open, d.state().Mode)
				assert.Zero(d, d.send(newCall(), success))
			})
		})
	}
}

func TestAnUrgentCallTakesTheNextTurn(t *testing.T) {
	drive(t, 5, func(d driver) {
		var last <-chan error
		for range 6 {
			last = d.queue(model, newCall(tenPerMinute))
		}
		assert.LessOrEqual(d, d.send(newCall(tenPerMinute, urgent), success), 6*time.Second)
		assert.Zero(d, d.asDeferral(<-last).Spare, "the last in line made room for it")
	})
}

func TestTheFrontOfTheQueueIsKept(t *testing.T) {
	drive(t, 100, func(d driver) {
		assert.Equal(d, 100, d.Spare(model))
		d.send(newCall(tenPerMinute), success)
		spare := d.Spare(model)
		assert.Equal(d, 7, spare)

		var results []<-chan error
		for range 30 {
			results = append(results, d.queue(model, newCall(tenPerMinute)))
		}
		assert.Zero(d, d.Spare(model))
		time.Sleep(31 * time.Second)
		assert.InDelta(d, 10, d.state().Waiting, 1)
		for _, result := range results[:14] {
			require.NoError(d, <-result)
		}
		for _, result := range results[16:] {
			assert.Equal(d, &Deferred{}, <-result)
		}
	})
}

func TestWaitingEnds(t *testing.T) {
	t.Run("on cancellation", func(t *testing.T) {
		drive(t, 10, func(d driver) {
			d.pass(newCall(oneAtATime))
			ctx, cancel := context.WithTimeout(d.Context(), time.Hour)
			defer cancel()
			_, err := d.Enter(ctx, model, newCall(oneAtATime))
			require.ErrorIs(d, err, context.DeadlineExceeded)
			assert.Zero(d, d.state().Waiting)
		})
	})
	t.Run("when a kept call is overtaken", func(t *testing.T) {
		drive(t, 10, func(d driver) {
			d.pass(newCall(oneAtATime))
			kept := d.queue(model, newCall(oneAtATime))
			time.Sleep(time.Hour)
			require.Empty(d, kept)
			for range minKept {
				d.queue(model, newCall(oneAtATime, urgent))
			}
			assert.False(d, d.asDeferral(<-kept).Outage)
		})
	})
	t.Run("when the limit is taken out of the config", func(t *testing.T) {
		drive(t, 10, func(d driver) {
			d.pass(newCall(oneAtATime))
			waiting := d.queue(model, newCall(oneAtATime))
			d.pass(newCall())
			require.NoError(d, <-waiting)
		})
	})
	t.Run("when another gate needs the room, unless the call is urgent", func(t *testing.T) {
		drive(t, 4, func(d driver) {
			fill := func(key Key, changes ...func(*Ticket)) {
				_, err := d.Enter(d.Context(), key, newCall(oneAtATime))
				require.NoError(d, err)
				for range 10 {
					d.queue(key, newCall(append(changes, oneAtATime)...))
				}
			}
			waiting := func() (counts []int) {
				for _, state := range d.States() {
					counts = append(counts, state.Waiting)
				}
				return counts
			}
			fill(Key{Model: "a"})
			fill(Key{Model: "b"})
			assert.Equal(d, []int{2, 2}, waiting())
			fill(Key{Model: "c"}, urgent)
			fill(Key{Model: "d"})
			assert.Equal(d, []int{0, 0, 4, 0}, waiting())
		})
	})
}

func TestRealUsageCorrectsATokenEstimate(t *testing.T) {
	drive(t, 10, func(d driver) {
		call := newCall()
		call.Limits.TokensPerMinute = 6000
		d.send(call, Feedback{Kind: Success, Tokens: 1000})
		assert.InDelta(d, 10, d.send(call, success).Seconds(), 0.1)
	})
}

func TestARejectedRequestOwesNoTokens(t *testing.T) {
	drive(t, 10, func(d driver) {
		call := newCall()
		call.Limits.TokensPerMinute, call.Tokens = 6000, 1_000_000
		d.send(call, Feedback{Kind: Neutral})
		assert.Zero(d, d.send(call, success))
		assert.LessOrEqual(d, d.send(call, success), time.Minute)
	})
}

func TestAnOpenBreaker(t *testing.T) {
	t.Run("defers at once, until a probe's headers arrive", func(t *testing.T) {
		drive(t, 10, func(d driver) {
			d.failUntilOutage()
			call := newCall()
			assert.Equal(d, &Deferred{Outage: true}, d.deferral(call))
			assert.Equal(d, call.Since, time.Now())
			assert.Zero(d, d.Spare(model))

			time.Sleep(minProbeGap)
			d.pass(call).Answered()
			assert.Equal(d, Open, d.state().Mode)
			assert.Equal(d, 10, d.Spare(model))
		})
	})
	t.Run("defers the calls that were waiting", func(t *testing.T) {
		drive(t, 10, func(d driver) {
			for range minRun - 1 {
				d.send(newCall(tenPerMinute), down)
			}
			pass := d.pass(newCall(tenPerMinute))
			waiting := d.queue(model, newCall(tenPerMinute))
			pass.Done(down)
			assert.True(d, d.asDeferral(<-waiting).Outage)
		})
	})
	t.Run("does not apply without AvoidOutage", func(t *testing.T) {
		drive(t, 10, func(d driver) {
			d.failUntilOutage()
			assert.Zero(d, d.send(newCall(func(t *Ticket) { t.AvoidOutage = false }), down))
		})
	})
	t.Run("is followed by a slow start", func(t *testing.T) {
		drive(t, 500, func(d driver) {
			d.failUntilOutage()
			time.Sleep(time.Second)
			d.send(newCall(), success)
			for range 200 {
				go func() { d.pass(newCall()) }()
			}
			time.Sleep(ms)
			assert.Less(d, d.state().InFlight, 20)
			time.Sleep(3 * time.Second)
			assert.Equal(d, 200, d.state().InFlight)
		})
	})
}

func TestGetsOutOfTheWay(t *testing.T) {
	drive(t, 10, func(d driver) {
		for call := newCall(); len(d.States()) == 0 || d.state().Mode != Paced; {
			d.send(call, throttled(0))
		}
		time.Sleep(memory + time.Second)
		assert.Equal(d, Open, d.state().Mode)
		time.Sleep(maxIdle)
		assert.Empty(d, d.States())
	})
}

func TestTheSetIsBounded(t *testing.T) {
	drive(t, 10, func(d driver) {
		busy := d.pass(newCall())
		for i := range 2 * maxGates {
			pass, err := d.Enter(d.Context(), Key{"provider", fmt.Sprint("typo-", i)}, newCall())
			require.NoError(d, err)
			pass.Done(Feedback{})
		}
		states := d.States()
		assert.Len(d, states, maxGates)
		assert.Equal(d, 1, states[0].InFlight, "a gate in use is kept")
		busy.Done(success)
		busy.Done(success)
		assert.Zero(d, d.state().InFlight)
	})
}

func BenchmarkHealthy(b *testing.B) {
	set := NewSet(500)
	ticket := Ticket{Tokens: 100, Since: time.Now(), Patience: time.Second}
	b.ReportAllocs()
	for b.Loop() {
		pass, err := set.Enter(b.Context(), model, ticket)
		if err != nil {
			b.Fatal(err)
		}
		pass.Done(success)
	}
}
