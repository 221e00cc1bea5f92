package gate

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestCapIsConfirmedByReplacements(t *testing.T) {
	c := inFlightCap{trial{on: true}, 4}
	assert.False(t, c.hasRoom(4))
	assert.True(t, c.hasRoom(3))
	for range int(confirmCredit / replacementCredit) {
		assert.Zero(t, c.max())
		c.admitted(4, true)
	}
	assert.Equal(t, 4, c.max())
	c.admitted(5, false)
	assert.Equal(t, 5, c.max())
	c.lower(3)
	assert.Equal(t, 3, c.max())
}

func TestAGuessedCapIsDroppedWhenMoreIsAdmitted(t *testing.T) {
	c := inFlightCap{trial{on: true}, 4}
	c.admitted(5, false)
	assert.False(t, c.hasRoom(0))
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
