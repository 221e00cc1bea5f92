package embedded

import (
	"context"
	"time"

	"github.com/gofrs/flock"
)

// A lockFile tells other processes that something is true for as long as one
// process has it locked. Unlike a file's contents, the lock cannot outlive that
// process.
type lockFile string

// acquire takes the exclusive lock. It retries, because isLocked briefly takes a
// shared one.
func (f lockFile) acquire(ctx context.Context) (release func(), err error) {
	lock := f.open()
	if _, err := lock.TryLockContext(ctx, time.Millisecond); err != nil {
		return nil, err
	}
	return func() { _ = lock.Unlock() }, nil
}

// isLocked tests with a shared lock, so that two callers do not block each other.
func (f lockFile) isLocked() bool {
	lock := f.open()
	defer lock.Close()
	free, err := lock.TryRLock()
	return err == nil && !free
}

func (f lockFile) open() *flock.Flock {
	return flock.New(string(f), flock.SetPermissions(ownerOnly))
}
