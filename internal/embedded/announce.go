package embedded

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// announceWait is longer than [Announced] keeps the lock, so a lock that stays
// taken for this long belongs to another `llmretry dev`.
const announceWait = 500 * time.Millisecond

// Announce tells other commands, through [Announced], that `llmretry dev` is
// running on this data directory. That lasts until release is called or the
// process ends, and meanwhile a second Announce fails.
func (s *Shared) Announce() (release func(), err error) {
	ctx, cancel := context.WithTimeout(context.Background(), announceWait)
	defer cancel()
	release, err = s.dir.devLock().acquire(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("llmretry dev is already running on %s: stop it, or use another data directory", s.dir)
	}
	return release, err
}

// Announced reports whether a live process has called [Shared.Announce] on dir.
func Announced(dir string) bool { return dataDir(dir).devLock().isLocked() }
