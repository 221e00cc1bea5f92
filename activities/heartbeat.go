package activities

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"github.com/llmretry/llmretry/internal/host"
)

const (
	// firstHeartbeat shows what a slow call is doing. Most quick ones end before it, and send none.
	firstHeartbeat = 2500 * time.Millisecond
	// beatsPerTimeout leaves four fifths of the heartbeat timeout for Temporal to be away.
	beatsPerTimeout = 5
	// soon is the interval after a heartbeat has failed, and while a cancellation is expected.
	soon = 250 * time.Millisecond
	// cancelLag is how long a workflow's cancellation may take to reach the server.
	cancelLag = 5 * time.Second
)

// heartbeats keeps an activity alive. Temporal Cloud bills each one, so they are few.
type heartbeats struct {
	info activity.Info
	// beat sends one heartbeat, and returns the server's answer.
	beat func() error
	news <-chan host.News
}

func (h heartbeats) interval() time.Duration {
	return max(h.info.HeartbeatTimeout/beatsPerTimeout, soon)
}

// start sends heartbeats until stop, which waits for one that is under way.
func (h heartbeats) start() (stop func()) {
	quit, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		var cancelExpected time.Time
		for next := time.NewTimer(min(firstHeartbeat, h.interval())); ; {
			select {
			case <-quit:
				next.Stop()
				return
			case <-h.news:
				cancelExpected = time.Now().Add(cancelLag)
				next.Reset(soon / 5)
			case <-next.C:
				next.Reset(h.interval())
				if err := h.beat(); isUnanswered(err) || err == nil && time.Now().Before(cancelExpected) {
					next.Reset(soon)
				}
			}
		}
	}()
	return func() {
		close(quit)
		<-done
	}
}

// keepAlive sends an activity's heartbeats, which have no details, and calls abandoned if nobody waits for it any more.
func (r *runner) keepAlive(ctx context.Context, abandoned func()) (stop func()) {
	info := activity.GetInfo(ctx)
	news, stopListening := r.host.Listeners.Listen(keyOf(info))
	stopBeating := heartbeats{info: info, news: news, beat: func() error {
		err := host.EnvironmentOf(ctx).Heartbeat(ctx)
		if isAbandoned(err) {
			abandoned()
		}
		return err
	}}.start()
	return func() {
		stopBeating()
		stopListening()
	}
}

func keyOf(info activity.Info) host.ActivityKey {
	return host.ActivityKey{RunID: info.WorkflowExecution.RunID, ActivityID: info.ActivityID}
}

// isGone is true if the server no longer knows the execution: it has ended or timed out.
func isGone(err error) bool {
	_, gone := errors.AsType[*serviceerror.NotFound](err)
	return gone
}

func isAbandoned(err error) bool { return isGone(err) || temporal.IsCanceledError(err) }

func isPaused(err error) bool {
	return errors.Is(err, activity.ErrActivityPaused) || errors.Is(err, activity.ErrActivityReset)
}

// isUnanswered is true for an error that says nothing about the activity.
func isUnanswered(err error) bool { return err != nil && !isAbandoned(err) && !isPaused(err) }
