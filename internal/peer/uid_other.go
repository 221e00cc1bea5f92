//go:build !linux

package peer

import (
	"errors"
	"net"
)

// Supported reports whether this system can tell which user owns a connection.
const Supported = false

func clientUID(_, _ *net.TCPAddr) (int, error) { return 0, errors.ErrUnsupported }
