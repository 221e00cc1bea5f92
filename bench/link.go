package main

import (
	"io"
	"net"
	"sync"
	"time"
)

// link relays connections to a server, except while it is cut.
type link struct {
	listener net.Listener

	mu       sync.Mutex
	open     []net.Conn
	cutUntil time.Time
}

func newLink(server string) (*link, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	l := &link{listener: listener}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			go l.relay(near, server)
		}
	}()
	return l, nil
}

func (l *link) relay(near net.Conn, server string) {
	defer near.Close()
	l.mu.Lock()
	isCut := time.Now().Before(l.cutUntil)
	l.open = append(l.open, near)
	l.mu.Unlock()
	if isCut {
		return
	}
	far, err := net.Dial("tcp", server)
	if err != nil {
		return
	}
	defer far.Close()
	go func() { _, _ = io.Copy(near, far) }()
	_, _ = io.Copy(far, near)
}

func (l *link) cutFor(length time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cutUntil = time.Now().Add(length)
	for _, conn := range l.open {
		_ = conn.Close()
	}
}
