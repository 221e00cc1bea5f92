package embedded

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"syscall"
	"time"
)

const (
	// minSpace is room for a few writes. One that fails has used up all that there was.
	minSpace      = 256 << 10
	spaceInterval = time.Second
)

// ErrDiskFull matches the error for a data directory that has no room left.
var ErrDiskFull = errors.New("is full")

var filler [minSpace]byte

// CheckSpace returns [ErrDiskFull], with the directory's path, if the server has no room to write.
func (s *Shared) CheckSpace() error { return s.dir.checkSpace() }

// WatchSpace calls changed with the result of [Shared.CheckSpace] when the disk fills,
// and when it has room again. The server itself only fails requests, and does not say why.
func (s *Shared) WatchSpace(changed func(full error)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		for wasFull := false; sleep(ctx, spaceInterval); {
			if err := s.CheckSpace(); wasFull != (err != nil) {
				wasFull = !wasFull
				changed(err)
			}
		}
	}()
	return func() {
		cancel()
		<-done
	}
}

// checkSpace writes, since a count of free blocks misses quotas. The data is gone before it is synced.
func (d dataDir) checkSpace() error {
	f, err := os.CreateTemp(string(d), "space-*")
	if err == nil {
		// Removed while it is open, the file cannot outlive a kill. Windows does not allow that.
		if os.Remove(f.Name()) != nil {
			defer os.Remove(f.Name())
		}
		_, err = f.Write(filler[:])
		err = errors.Join(err, f.Close())
	}
	if isOutOfSpace(err) {
		return d.fullError()
	}
	return nil
}

func (d dataDir) fullError() error {
	return fmt.Errorf("the disk under the data directory %s %w", d, ErrDiskFull)
}

func isOutOfSpace(err error) bool {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		const handleDiskFull, diskFull = 39, 112
		if runtime.GOOS == "windows" {
			return errno == handleDiskFull || errno == diskFull
		}
		return errno == syscall.ENOSPC || errno == syscall.EDQUOT || errno == syscall.EFBIG
	}
	// The server passes on only the text of SQLite's errors.
	return err != nil && strings.Contains(err.Error(), "database or disk is full")
}
