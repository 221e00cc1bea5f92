package provider

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
)

// keysPerSource is how many of a source's keys stay redacted. Counting by source
// keeps one that changes often from pushing out another's.
const keysPerSource = 8

// Keyring remembers the keys that files and token sources have given. It outlives
// the sets that it makes, so a config reload forgets none. Its zero value is
// empty, and it is safe for concurrent use.
type Keyring struct {
	recent  atomic.Pointer[recentKeys]
	writing sync.Mutex
}

// sourceID names a key file by its path, or a token source by its provider.
type sourceID struct{ path, provider string }

// recentKeys has each source's keys, newest first. It does not change once it is made.
type recentKeys struct{ bySource map[sourceID][]string }

// newest returns the last key that a source gave, or "".
func (r *recentKeys) newest(id sourceID) string {
	if r == nil || len(r.bySource[id]) == 0 {
		return ""
	}
	return r.bySource[id][0]
}

func (r *recentKeys) all() []string {
	if r == nil {
		return nil
	}
	return slices.Concat(slices.Collect(maps.Values(r.bySource))...)
}

// remember returns the recent keys, with key as the newest of its source.
func (k *Keyring) remember(id sourceID, key string) *recentKeys {
	if recent := k.recent.Load(); recent.newest(id) == key {
		return recent
	}
	k.writing.Lock()
	defer k.writing.Unlock()
	next := &recentKeys{bySource: map[sourceID][]string{}}
	if recent := k.recent.Load(); recent != nil {
		maps.Copy(next.bySource, recent.bySource)
	}
	keys := []string{key}
	for _, older := range next.bySource[id] {
		if older != key && len(keys) < keysPerSource {
			keys = append(keys, older)
		}
	}
	next.bySource[id] = keys
	k.recent.Store(next)
	return next
}
