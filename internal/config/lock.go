package config

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	"github.com/moby/sys/atomicwriter"
)

const lockTimeout = 3 * time.Second

// lockedFile is a file that no other saver, in any process, can replace meanwhile.
type lockedFile struct {
	path string
	mode fs.FileMode
	lock *flock.Flock
}

// lockFile locks FILE.lock, since FILE itself is renamed over. The lock file
// stays: if it were deleted, two savers could each lock a different one.
func lockFile(path string) (*lockedFile, error) {
	path = followLinks(path)
	mode, err := writableMode(path)
	if err != nil {
		return nil, asReadOnly(err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), lockTimeout)
	defer cancel()
	lock := flock.New(path+".lock", flock.SetPermissions(mode))
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("another save holds %s; try again", lock.Path())
	} else if err != nil {
		return nil, asReadOnly(err)
	}
	if config, err := os.Stat(path); err == nil {
		keepOwner(lock.Path(), config) // or a save by root would lock the owner out
	}
	return &lockedFile{path, mode, lock}, nil
}

// replace writes text atomically, with the old file's mode and owner, if unchanged is still true.
func (f *lockedFile) replace(text []byte, unchanged func() bool) error {
	if !unchanged() {
		return ErrChanged
	}
	old, missing := os.Stat(f.path)
	err := atomicwriter.WriteFile(f.path, text, f.mode)
	if err == nil && missing == nil {
		keepOwner(f.path, old)
	}
	return asReadOnly(err)
}

func (f *lockedFile) unlock() { _ = f.lock.Unlock() }

// followLinks is [filepath.EvalSymlinks] for a file that may not exist yet.
func followLinks(path string) string {
	for range 40 {
		if dir, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
			path = filepath.Join(dir, filepath.Base(path))
		}
		next, err := os.Readlink(path)
		if err != nil {
			break
		}
		if !filepath.IsAbs(next) {
			next = filepath.Join(filepath.Dir(path), next)
		}
		path = next
	}
	return path
}

// writableMode respects the file's own permissions, which a rename would ignore.
func writableMode(path string) (fs.FileMode, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return 0o600, os.MkdirAll(filepath.Dir(path), 0o700)
	case err != nil:
		return 0, err
	case info.Mode().Perm()&0o222 == 0: // root could write it, but its owner meant otherwise
		return 0, &fs.PathError{Op: "write", Path: path, Err: fs.ErrPermission}
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return 0, err
	}
	return info.Mode().Perm(), file.Close()
}

func asReadOnly(err error) error {
	switch {
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS):
		return fmt.Errorf("%w: %w", ErrReadOnly, err)
	case errors.Is(err, syscall.EBUSY):
		return fmt.Errorf("%w: a file that is mounted alone cannot be replaced; mount its directory", ErrReadOnly)
	default:
		return err
	}
}
