package gate

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestCapIsConfirmedByReplacements(t *testing.T) {
	c := inFlightCap{limit: 4}
	assert.Equal(t, never, c.due(4))
	assert.Zero(t, c.due(3))
	for range confirmRun {
		assert.Zero(t, c.max())
		c.admitted(3)
	}
	assert.Equal(t, 4, c.max())

	assert.True(t, c.refused(4, true))
	assert.Equal(t, 4, c.max(), "a failed probe changes nothing")
	c.admitted(4)
	assert.Equal(t, 5, c.max())
	assert.True(t, c.refused(3, false))
	assert.Equal(t, 3, c.max())
}

func TestCapIsDroppedWhenItIsWrong(t *testing.T) {
	guess := inFlightCap{limit: 4}
	assert.False(t, guess.refused(3, false))
	assert.Equal(t, never, guess.due(0))

	confirmed := inFlightCap{quota{confirmRun, true}, 9}
	assert.True(t, confirmed.refused(8, false))
	assert.True(t, confirmed.refused(7, false))
	assert.False(t, confirmed.refused(6, false))
}

func TestCapFollowsARefusalThatSpeaksOfConcurrency(t *testing.T) {
	drive(t, 10, func(d driver) {
		first := d.pass(newCall())
		d.pass(newCall())
		time.Sleep(time.Second)
		d.send(newCall(), Feedback{Kind: Throttled, Wait: time.Minute, Message: "Too many concurrent requests"})
		assert.Equal(d, 2, d.state().MaxConcurrent)

		waiting := d.queue(model, newCall())
		time.Sleep(10 * time.Second)
		assert.Empty(d, waiting)
		first.Done(success)
		ended := time.Now()
		assert.NoError(d, <-waiting)
		assert.Equal(d, ended, time.Now())
	})
}
