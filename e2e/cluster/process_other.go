//go:build !linux

package cluster

import (
	"errors"
	"os"
	"os/exec"
)

var errNeedsLinux = errors.New("the cluster needs Linux")

// EndWithParent does nothing on this system.
func EndWithParent(*exec.Cmd) {}

// Stall fails on this system.
func Stall(*os.Process, func()) error { return errNeedsLinux }

func dropRoot(*exec.Cmd) error { return errNeedsLinux }
func kill(*os.Process) error   { return errNeedsLinux }
