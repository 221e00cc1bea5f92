//go:build !unix

package config

import "io/fs"

// keepOwner has nothing to do where a new file inherits its directory's access.
func keepOwner(string, fs.FileInfo) {}
