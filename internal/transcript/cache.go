package transcript

import (
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// entryOverhead charges an entry for its key and bookkeeping.
const entryOverhead = 512

// Key names a transcript. It includes the workflow, so that a hash alone
// never finds another workflow's text.
type Key struct {
	Namespace, WorkflowID, Name string
}

// Cache keeps the transcripts last used, up to a size in bytes. It is safe for
// concurrent use.
type Cache struct {
	mu      sync.Mutex
	entries *simplelru.LRU[Key, entry]
	free    int
}

// View is worked out from a transcript, and can be brought up to date as that grows.
type View interface {
	// Size is in bytes, and does not change while the cache has the view.
	Size() int
}

type entry struct {
	Snapshot
	view View
}

// NewCache returns a cache that holds at most maxBytes.
func NewCache(maxBytes int) *Cache {
	c := &Cache{free: maxBytes}
	// The only error is for a size below one.
	c.entries, _ = simplelru.NewLRU(math.MaxInt, func(_ Key, e entry) { c.free += e.cost() })
	return c
}

// Put stores s in place of whatever transcript key had.
func (c *Cache) Put(key Key, s Snapshot) {
	c.mu.Lock()
	defer c.mu.Unlock()
	earlier, _ := c.entries.Peek(key)
	c.store(key, entry{s, earlier.view})
}

// SwapView keeps a view with its transcript, if the cache has that, and returns the
// one that was there. Swapping in nil borrows a view, so that nobody else updates it.
func (c *Cache) SwapView(key Key, view View) View {
	c.mu.Lock()
	defer c.mu.Unlock()
	earlier, found := c.entries.Peek(key)
	if found {
		c.store(key, entry{earlier.Snapshot, view})
	}
	return earlier.view
}

// Remove forgets a transcript that will not be needed again.
func (c *Cache) Remove(key Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(key)
}

func (c *Cache) get(key Key) Snapshot {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, _ := c.entries.Get(key)
	return e.Snapshot
}

func (c *Cache) store(key Key, e entry) {
	c.entries.Remove(key)
	c.entries.Add(key, e)
	for c.free -= e.cost(); c.free < 0 && c.entries.Len() > 0; {
		c.entries.RemoveOldest()
	}
}

func (e entry) cost() int {
	if e.view == nil {
		return len(e.Data) + entryOverhead
	}
	return len(e.Data) + entryOverhead + e.view.Size()
}
