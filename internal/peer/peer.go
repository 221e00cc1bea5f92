// Package peer keeps other users of the machine from using a loopback port, on systems
// that can tell which user owns a connection.
package peer

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"sync"
)

const shareHint = "start llmretry with --share to admit every user of this machine"

var errOtherUser = errors.New("this port serves only the user who opened it; " + shareHint)

// Check returns nil if an accepted TCP connection comes from this process's user or
// from root, and otherwise an error to show to the client. If [Supported] is false, it
// admits everyone.
func Check(conn net.Conn) error {
	return check(conn.RemoteAddr().(*net.TCPAddr), conn.LocalAddr().(*net.TCPAddr))
}

// CheckRequest is [Check] for a handler on someone else's server, which has no connection to
// remember its verdict by. It admits a request that did not come over TCP.
func CheckRequest(r *http.Request) error {
	server, overTCP := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	if !overTCP {
		return nil
	}
	client, err := netip.ParseAddrPort(r.RemoteAddr)
	if err != nil {
		return err
	}
	return check(net.TCPAddrFromAddrPort(client), server)
}

func check(client, server *net.TCPAddr) error {
	if !Supported {
		return nil
	}
	uid, err := clientUID(client, server)
	if err != nil {
		return fmt.Errorf("cannot tell which user is connecting (%w); %s", err, shareHint)
	}
	if uid != 0 && uid != os.Geteuid() {
		return errOtherUser
	}
	return nil
}

type checkKey struct{}

// Guard returns a handler for server that answers 403 to the connections that
// [Check] refuses. It sets server.ConnContext, to check each connection once.
func Guard(server *http.Server, next http.Handler) http.Handler {
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		// The check runs at the first request, because here it would block the accept loop.
		return context.WithValue(ctx, checkKey{}, sync.OnceValue(func() error { return Check(conn) }))
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := r.Context().Value(checkKey{}).(func() error)(); err != nil {
			w.Header().Set("Connection", "close")
			http.Error(w, err.Error(), http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}
