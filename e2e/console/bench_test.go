package console_test

import (
	"flag"
	"fmt"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"go.temporal.io/sdk/client"
	"golang.org/x/sync/errgroup"

	"github.com/llmretry/llmretry/console"
	"github.com/llmretry/llmretry/starter"
	"github.com/llmretry/llmretry/workflows"
)

var open = flag.Int("open", 5000, "how many workflows the benchmark keeps open")

// BenchmarkLargeNamespace measures a console's first look, its answers after that,
// and starter.List. Run one case at a time, with -benchtime 3x.
func BenchmarkLargeNamespace(b *testing.B) {
	for _, c := range []struct {
		name         string
		waitingOf100 int
	}{{"idle", 1}, {"waiting", 99}} {
		b.Run(c.name, func(b *testing.B) {
			r := newRig(b, "pacing: {enabled: false}")
			waiting := r.populate(c.waitingOf100)
			samples := map[string][]time.Duration{}
			for b.Loop() {
				if len(samples) > 0 {
					time.Sleep(31 * time.Second) // The last console's poller stops in this time.
				}
				start := time.Now()
				calls, err := r.List(b.Context(), starter.Filter{})
				require.NoError(b, err)
				require.Len(b, calls, waiting)
				samples["List-ms"] = append(samples["List-ms"], time.Since(start))
				r.lookAfresh(waiting, samples)
			}
			for unit, times := range samples {
				slices.Sort(times)
				b.ReportMetric(times[len(times)/2].Seconds()*1000, unit)
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

// populate opens the workflows, with the waiting ones spread evenly, each in its
// retry stage, of which the server's index gives no hint.
func (r *rig) populate(waitingOf100 int) (waiting int) {
	var group errgroup.Group
	group.SetLimit(8)
	for i := range *open {
		id := fmt.Sprint(r.t.Name(), "-", i)
		options := client.StartWorkflowOptions{ID: id, TaskQueue: "nobody polls this"}
		if i%100 < waitingOf100 {
			options.TaskQueue = r.t.Name()
			waiting++
		}
		input := workflows.Input{Request: r.script(id, "m", limited(50*time.Minute))}
		group.Go(func() error {
			_, err := r.worker.Client().ExecuteWorkflow(r.t.Context(), options, workflows.ChatWorkflow, input)
			return err
		})
	}
	require.NoError(r.t, group.Wait())
	require.Eventually(r.t, func() bool {
		calls, err := r.List(r.t.Context(), starter.Filter{State: starter.Waiting})
		return err == nil && len(calls) == waiting
	}, 10*time.Minute, 5*time.Second)
	return waiting
}

// lookAfresh polls a new console, three times as often as its page does.
func (r *rig) lookAfresh(waiting int, samples map[string][]time.Duration) {
	server := httptest.NewServer(console.New(console.Options{Plugin: r.worker.Plugin(), Client: r.worker.Client()}))
	defer server.Close()
	start := time.Now()
	until := func(name string, done func(page gjson.Result) bool) {
		require.Eventually(r.t, func() bool {
			_, page := get(r.t, server.URL+"/api/calls", "")
			return done(gjson.Parse(page))
		}, 5*time.Minute, 100*time.Millisecond)
		samples[name] = append(samples[name], time.Since(start))
	}
	until("first-rows-ms", func(page gjson.Result) bool { return page.Get("calls.#").Int() > 0 })
	until("full-list-ms", func(page gjson.Result) bool {
		return page.Get("progress.complete").Bool() && page.Get("states.waiting").Int() == int64(waiting)
	})
	for range 50 {
		start := time.Now()
		get(r.t, server.URL+"/api/calls", "")
		samples["request-ms"] = append(samples["request-ms"], time.Since(start))
		time.Sleep(20 * time.Millisecond)
	}
}
