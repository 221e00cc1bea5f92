package transcript

import (
	"encoding/json"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func line(t *testing.T, value any) json.RawMessage {
	t.Helper()
	encoded, err := Line(value)
	require.NoError(t, err)
	return encoded
}

func logOf(t *testing.T, lines ...json.RawMessage) *Log {
	t.Helper()
	var log Log
	require.NoError(t, log.Append(lines...))
	return &log
}

func TestBodyPutsMessagesWhereTheCallerHadThem(t *testing.T) {
	head := line(t, json.RawMessage("{\"z\": 1,\n\"messages\": [], \"a\": 1.50}"))
	body, err := NewBody(Split(logOf(t, head, line(t, "one\ntwo"), line(t, 3)).Snapshot().Data))
	require.NoError(t, err)
	const want = `{"z":1,"messages":["one\ntwo",3],"a":1.50}`
	assert.NoError(t, iotest.TestReader(body.Reader(), []byte(want)))
	assert.Equal(t, len(want), body.Len())
}

// Three workers take turns at a conversation that is sometimes edited.
func TestEveryWorkerLoadsTheSameBytes(t *testing.T) {
	for seed := range uint64(10) {
		r := rand.New(rand.NewPCG(seed, 0))
		caches := []*Cache{NewCache(1), NewCache(1 << 20), NewCache(64 << 20)}
		log, sent := logOf(t, line(t, "head")), 0
		for turn := range 20 {
			if r.IntN(6) == 0 {
				log = logOf(t, append(Lines(log.Snapshot().Data)[1:], line(t, turn))...)
				sent = len(log.Snapshot().Data)
			}
			require.NoError(t, log.Append(line(t, strings.Repeat("<é", r.IntN(40_000)))))
			want := log.Snapshot()

			var ref Ref
			require.NoError(t, json.Unmarshal(line(t, want.Ref("c", len(want.Data)-sent)), &ref))
			sent = len(want.Data)
			got, err := caches[r.IntN(3)].Load(Key{}, ref, func(offset int) ([]byte, error) { return want.Page(offset), nil })
			require.NoError(t, err)
			require.True(t, string(want.Data) == string(got.Data), "seed %d, turn %d", seed, turn)
			require.Equal(t, want.Hash, got.Hash)
		}
	}
}

var errAsked = errors.New("asked the workflow")

func refuse(int) ([]byte, error) { return nil, errAsked }

func TestCacheServesOnlyItsOwnWorkflow(t *testing.T) {
	cache, log := NewCache(1<<20), logOf(t, line(t, "secret"))
	mine := Key{Namespace: "n", WorkflowID: "mine", Name: "c"}
	cache.Put(mine, log.Snapshot())
	require.NoError(t, log.Append(line(t, "next")))
	ref := log.Snapshot().Ref("c", len(`"next"`)+1)

	got, err := cache.Load(mine, ref, refuse)
	require.NoError(t, err)
	assert.Equal(t, "\"secret\"\n\"next\"\n", string(got.Data))
	for _, other := range []Key{{Namespace: "n", WorkflowID: "theirs", Name: "c"}, {Namespace: "other", WorkflowID: "mine", Name: "c"}} {
		_, err = cache.Load(other, ref, refuse)
		require.ErrorIs(t, err, errAsked)
	}
}

func TestCacheEvictsTheLeastRecentlyUsed(t *testing.T) {
	s := logOf(t, line(t, strings.Repeat("x", 10_000))).Snapshot()
	cache := NewCache(2 * entry{Snapshot: s}.cost())
	for _, name := range []string{"a", "b", "a", "c"} {
		cache.Put(Key{Name: name}, s)
	}
	assert.Equal(t, []Key{{Name: "a"}, {Name: "c"}}, cache.entries.Keys())
	assert.Zero(t, cache.free)
}

func TestWorkflowHasTheLastWordAfterADeploy(t *testing.T) {
	recorded, reworded := logOf(t, line(t, "old prompt")).Snapshot(), logOf(t, line(t, "a newer prompt")).Snapshot()
	got, err := NewCache(1).Load(Key{}, recorded.Ref("c", 0), func(offset int) ([]byte, error) { return reworded.Page(offset), nil })
	require.NoError(t, err)
	assert.Equal(t, reworded, got)
}

func TestAppendPastTheLimitChangesNothing(t *testing.T) {
	log := logOf(t, line(t, "head"))
	before := log.Snapshot()
	require.ErrorContains(t, log.Append(line(t, 1), make([]byte, MaxSize)), "limit of 32 MiB")
	assert.Equal(t, before, log.Snapshot())
}
