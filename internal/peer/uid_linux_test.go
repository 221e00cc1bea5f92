package peer

import (
	"net"
	"net/netip"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The tests with a second user are in e2e/cli.

func listen(tb testing.TB, host string) net.Listener {
	listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	if err != nil {
		tb.Skipf("this machine has no %s: %v", host, err)
	}
	tb.Cleanup(func() { _ = listener.Close() })
	return listener
}

func accept(tb testing.TB, listener net.Listener) net.Conn {
	conn, err := listener.Accept()
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = conn.Close() })
	return conn
}

func connect(tb testing.TB, host string) (client *net.TCPConn, accepted net.Conn) {
	listener := listen(tb, host)
	client, err := net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = client.Close() })
	return client, accept(tb, listener)
}

func TestOwnUserIsAdmitted(t *testing.T) {
	for _, host := range []string{"127.0.0.1", "::1"} {
		t.Run(host, func(t *testing.T) {
			client, accepted := connect(t, host)
			uid, err := clientUID(client.LocalAddr().(*net.TCPAddr), client.RemoteAddr().(*net.TCPAddr))
			require.NoError(t, err)
			assert.Equal(t, os.Geteuid(), uid)

			require.NoError(t, client.CloseWrite())
			assert.NoError(t, Check(accepted), "a client may finish sending before it is checked")
		})
	}
}

func TestIPv6SocketOnAnIPv4Address(t *testing.T) {
	listener := listen(t, "127.0.0.1")
	fd, err := syscall.Socket(syscall.AF_INET6, syscall.SOCK_STREAM, 0)
	if err != nil {
		t.Skipf("this machine has no IPv6: %v", err)
	}
	defer syscall.Close(fd)
	to := netip.MustParseAddrPort(listener.Addr().String())
	require.NoError(t, syscall.Connect(fd, &syscall.SockaddrInet6{Addr: to.Addr().As16(), Port: int(to.Port())}))

	assert.NoError(t, Check(accept(t, listener)))
}

// Otherwise anyone could appear to be root by sending a request and closing the socket.
func TestClosedSocketIsRefused(t *testing.T) {
	client, accepted := connect(t, "127.0.0.1")
	require.NoError(t, client.Close())

	assert.ErrorContains(t, Check(accepted), "cannot tell which user")
}

func BenchmarkCheck(b *testing.B) {
	_, accepted := connect(b, "127.0.0.1")
	for b.Loop() {
		require.NoError(b, Check(accepted))
	}
}
