//go:build unix

package config

import (
	"io/fs"
	"os"
	"syscall"
)

// keepOwner gives the file at path as much of old's ownership as this user may give.
func keepOwner(path string, old fs.FileInfo) {
	if stat, ok := old.Sys().(*syscall.Stat_t); ok {
		_ = os.Lchown(path, -1, int(stat.Gid))
		_ = os.Lchown(path, int(stat.Uid), -1)
	}
}
