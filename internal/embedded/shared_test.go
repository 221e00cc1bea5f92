package embedded

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
)

func TestTakeover(t *testing.T) {
	for name, end := range map[string]func(*child, testing.TB){
		"the owner exits":     (*child).exit,
		"the owner is killed": func(c *child, _ testing.TB) { c.kill() },
	} {
		t.Run(name, func(t *testing.T) {
			ctx, dir := testContext(t), t.TempDir()
			owner := spawn(t, dir)
			owner.joined(t)
			shared := join(t, dir, Options{})
			direct := connect(t, shared.ClientOptions())
			relay := startRelay(t, shared, 0)
			relayed := connect(t, client.Options{HostPort: relay.Addr()})
			ui := startUI(t, relay.Addr())

			const wait = 500 * time.Millisecond
			startWorker(t, direct)
			run := startSleep(t, direct, "sleeper", wait)
			eventually(t, "the timer starts", func() bool {
				state, err := relayed.DescribeWorkflowExecution(ctx, "sleeper", "")
				return err == nil && state.GetWorkflowExecutionInfo().GetHistoryLength() >= 5
			})
			end(owner, t)

			var slept time.Duration
			require.NoError(t, run.Get(ctx, &slept))
			assert.GreaterOrEqual(t, slept, wait)
			requireStored(t, relayed, "sleeper")
			status, body := fetch(t, newRequest(t, http.MethodGet, ui.URL()+"/api/v1/namespaces/default/workflows/sleeper"))
			assert.Equal(t, http.StatusOK, status)
			assert.Contains(t, body, "WORKFLOW_EXECUTION_STATUS_COMPLETED")
		})
	}
}

func TestSimultaneousStartersShareOneServer(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new data?#")
	children := make([]*child, 8)
	for i := range children {
		children[i] = spawn(t, dir)
	}
	clients := make([]client.Client, len(children))
	for i, c := range children {
		clients[i] = connect(t, client.Options{HostPort: c.joined(t)})
	}
	// Whichever of them owns the server, it dies at some point in this loop.
	for i, c := range children {
		startSleep(t, clients[i], fmt.Sprint(i), time.Hour)
		requireStored(t, clients[len(clients)-1], fmt.Sprint(i))
		c.kill()
	}

	c := connect(t, join(t, dir, Options{}).ClientOptions())
	for i := range children {
		requireStored(t, c, fmt.Sprint(i))
	}
}

func TestKillDuringFirstStart(t *testing.T) {
	for _, delay := range []time.Duration{0, 2 * time.Millisecond, 5 * time.Millisecond, 10 * time.Millisecond, 25 * time.Millisecond} {
		t.Run(delay.String(), func(t *testing.T) {
			dir := t.TempDir()
			first := spawn(t, dir)
			require.Eventually(t, func() bool {
				_, err := os.Stat(dataDir(dir).database())
				return err == nil
			}, testTimeout, time.Millisecond)
			time.Sleep(delay)
			first.kill()

			startSleep(t, connect(t, join(t, dir, Options{}).ClientOptions()), "after", time.Hour)
		})
	}
}

func TestStaleAddressIsNeverDialled(t *testing.T) {
	otherListener, port := occupyPort(t)
	dir := dataDir(t.TempDir())
	require.NoError(t, os.WriteFile(dir.addressFile(), []byte(loopbackAddr(port)+" old\n"), ownerOnly))

	// A process that is taking over locks the database before it has an address.
	starting := flock.New(dir.database() + ".lock")
	require.NoError(t, starting.Lock())
	_, err := dir.dial(testContext(t))
	require.ErrorIs(t, err, errNoServer)

	ctx, cancel := context.WithTimeout(t.Context(), 3*pollInterval)
	defer cancel()
	_, err = Join(ctx, string(dir), Options{})
	require.ErrorContains(t, err, "does not answer")

	require.NoError(t, starting.Unlock())
	startSleep(t, connect(t, join(t, string(dir), Options{}).ClientOptions()), "mine", time.Hour)

	require.NoError(t, otherListener.SetDeadline(time.Now().Add(10*time.Millisecond)))
	_, err = otherListener.Accept()
	assert.ErrorIs(t, err, os.ErrDeadlineExceeded)
}

func TestTwoDirectoriesPreferringOnePort(t *testing.T) {
	listener, port := occupyPort(t)
	require.NoError(t, listener.Close())
	first := startRelay(t, join(t, t.TempDir(), Options{}), port)
	second := startRelay(t, join(t, t.TempDir(), Options{}), port)
	assert.Equal(t, loopbackAddr(port), first.Addr())

	startSleep(t, connect(t, client.Options{HostPort: first.Addr()}), "first", time.Hour)
	_, err := connect(t, client.Options{HostPort: second.Addr()}).DescribeWorkflowExecution(testContext(t), "first", "")
	assert.True(t, isNotFound(err), "got %v", err)
}

func TestOlderVersionsServerIsRefused(t *testing.T) {
	_, port := occupyPort(t)
	dir := dataDir(t.TempDir())
	database := flock.New(dir.database() + ".lock")
	require.NoError(t, database.Lock())
	require.NoError(t, os.WriteFile(dir.addressFile(), []byte(loopbackAddr(port)+" RANDOM\n"), ownerOnly))
	unpublish, err := dir.serverLock().acquire(testContext(t))
	require.NoError(t, err)

	_, err = Join(testContext(t), string(dir), Options{})
	require.ErrorIs(t, err, errOldServer)

	unpublish()
	require.NoError(t, database.Unlock())
	startSleep(t, connect(t, join(t, string(dir), Options{}).ClientOptions()), "after", time.Hour)
}

func TestAnnounce(t *testing.T) {
	dir := t.TempDir()
	assert.False(t, Announced(filepath.Join(dir, "missing")))
	shared := join(t, dir, Options{})
	assert.False(t, Announced(dir))

	dev := spawn(t, dir, "announce")
	dev.joined(t)
	assert.True(t, Announced(dir))
	_, err := shared.Announce()
	require.ErrorContains(t, err, "llmretry dev is already running")

	dev.kill()
	assert.False(t, Announced(dir))
	release, err := shared.Announce()
	require.NoError(t, err)
	assert.True(t, Announced(dir))
	release()
	assert.False(t, Announced(dir))
}
