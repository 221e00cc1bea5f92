package embedded

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
)

var (
	errNoServer  = errors.New("no process is running the server")
	errOldServer = errors.New("an older llmretry is running the server, which is open to other users: stop that command and try again")
)

// dataDir is the directory through which processes find their shared server.
type dataDir string

func openDataDir(path string) (dataDir, error) {
	path, err := filepath.Abs(path)
	if err == nil {
		err = os.MkdirAll(path, 0o700)
	}
	if isOutOfSpace(err) {
		return "", dataDir(path).fullError()
	} else if err != nil {
		return "", fmt.Errorf("create the data directory: %w", err)
	}
	d := dataDir(path)
	if err := restrictAccess(path, d.files()); err != nil {
		return "", fmt.Errorf("cannot make the data directory %s private: %w", path, err)
	}
	return d, nil
}

func (d dataDir) file(name string) string { return filepath.Join(string(d), name) }
func (d dataDir) database() string        { return d.file("temporal.db") }

// addressFile contains the server's address on one line, and then its credential.
func (d dataDir) addressFile() string { return d.file("server.addr") }

// serverLock is locked while the address file is complete and the server has its
// port.
func (d dataDir) serverLock() lockFile { return lockFile(d.file("server.lock")) }

// devLock is locked while `llmretry dev` runs.
func (d dataDir) devLock() lockFile { return lockFile(d.file("dev.lock")) }

// files lists all that this package and SQLite may create in the directory.
func (d dataDir) files() []string {
	db := d.database()
	return []string{
		db, db + "-wal", db + "-shm", db + "-journal", db + ".lock",
		d.addressFile(), string(d.serverLock()), string(d.devLock()), string(d.payloads()),
	}
}

// publish tells other processes how to reach the server, until unpublish is
// called. The caller must hold the database's lock.
func (d dataDir) publish(ctx context.Context, addr string, credential []byte) (unpublish func(), err error) {
	// Replace the file, because another user may have opened it when its permissions
	// were wider. If it is missing, or in use on Windows, writing it is enough.
	_ = os.Remove(d.addressFile())
	if err := os.WriteFile(d.addressFile(), append([]byte(addr+"\n"), credential...), ownerOnly); err != nil {
		return nil, err
	}
	return d.serverLock().acquire(ctx)
}

// published returns the address and credential of the running server.
func (d dataDir) published() (addr string, credential []byte, err error) {
	if !d.serverLock().isLocked() {
		return "", nil, errNoServer
	}
	record, err := os.ReadFile(d.addressFile())
	if err != nil {
		return "", nil, err
	}
	addr, rest, _ := strings.Cut(string(record), "\n")
	if strings.Contains(addr, " ") { // versions without TLS wrote a random word after the address
		return "", nil, errOldServer
	}
	return addr, []byte(rest), nil
}

// dial connects to the published server. If that has just died and another program
// has its port, the TLS handshake fails.
func (d dataDir) dial(ctx context.Context) (net.Conn, error) {
	addr, credential, err := d.published()
	if err != nil {
		return nil, err
	}
	config, err := mutualTLS(credential)
	if err != nil {
		return nil, err
	}
	return (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", addr)
}
