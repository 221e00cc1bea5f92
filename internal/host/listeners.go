package host

import "sync"

// ActivityKey names one activity of a workflow run.
type ActivityKey struct{ RunID, ActivityID string }

// News is what a workflow tells an activity of its own that runs on the same worker.
type News int

// The news only saves the activity time or a request: the server has the last word.
const (
	// Canceling means that the workflow is about to cancel the activity.
	Canceling News = iota
	// Received means that the workflow has the activity's result.
	Received
)

// Listeners are the activities on this plugin's workers. The zero value has none.
type Listeners struct{ byKey sync.Map }

// Listen returns the news for an activity, until stop is called.
func (l *Listeners) Listen(key ActivityKey) (news <-chan News, stop func()) {
	inbox := make(chan News, 2)
	l.byKey.Store(key, inbox)
	return inbox, func() { l.byKey.CompareAndDelete(key, inbox) }
}

// Tell never blocks, so workflow code can call it.
func (l *Listeners) Tell(key ActivityKey, news News) {
	if inbox, found := l.byKey.Load(key); found {
		select {
		case inbox.(chan News) <- news:
		default:
		}
	}
}
