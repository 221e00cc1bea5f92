package peer

import (
	"errors"
	"io/fs"
	"net"

	"github.com/prometheus/procfs"
)

// Supported reports whether this system can tell which user owns a connection.
const Supported = true

// tableReads is how many times to search, because a read can skip a row while other sockets close.
const tableReads = 3

// clientUID finds the client's end of a connection in the kernel's socket tables.
func clientUID(client, server *net.TCPAddr) (int, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return 0, err
	}
	for range tableReads {
		// An IPv6 socket can connect to an IPv4 address, as Java's do.
		for _, table := range []func() (procfs.NetTCP, error){proc.NetTCP, proc.NetTCP6} { //nolint:staticcheck // its successor, netlink, needs a kernel module
			sockets, err := table()
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return 0, err
			}
			for _, s := range sockets {
				// A socket that its process has closed has no inode, and may be listed as root's.
				if s.Inode != 0 && isAt(client, s.LocalAddr, s.LocalPort) && isAt(server, s.RemAddr, s.RemPort) {
					return int(s.UID), nil
				}
			}
		}
	}
	return 0, errors.New("its socket is not in /proc/net")
}

func isAt(addr *net.TCPAddr, ip net.IP, port uint64) bool {
	return uint64(addr.Port) == port && addr.IP.Equal(ip)
}
