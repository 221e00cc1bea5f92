//go:build unix

package embedded

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
)

// restrictAccess keeps other users from reading or replacing the named files in
// dir. They can still list dir, which may contain files of other programs.
func restrictAccess(dir string, files []string) error {
	info, err := os.Stat(dir)
	if err != nil {
		return err
	}
	user, owner := os.Geteuid(), ownerOf(info)
	if user != owner && user != 0 {
		return errors.New("it belongs to another user; choose a directory of your own")
	}
	if info.Mode()&fs.ModeSticky != 0 && info.Mode()&0o022 != 0 {
		return errors.New("it is shared with other users; choose a directory inside it")
	}
	if err := clearMode(dir, info, 0o022); err != nil {
		return err
	}
	for _, file := range files {
		info, err := os.Lstat(file)
		if err == nil && ownerOf(info) != user && ownerOf(info) != owner {
			return fmt.Errorf("%s belongs to another user", file)
		}
		if err == nil && (info.Mode().IsRegular() || info.IsDir()) {
			err = clearMode(file, info, 0o077)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func ownerOf(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Uid) }

func clearMode(path string, info fs.FileInfo, bits fs.FileMode) error {
	if info.Mode()&bits == 0 {
		return nil
	}
	return os.Chmod(path, info.Mode()&^bits)
}
