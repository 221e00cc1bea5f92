//go:build !linux

package peer

import (
	"errors"
	"net"
)

// Supported reports whether this system can tell which user owns a connection.
const Supported = false

func clientUID(net.Conn) (int, error) { return 0, errors.ErrUnsupported }
