package cli

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
)

const (
	// probeEnv turns the test binary into a client that makes one request and prints the result.
	probeEnv = "LLMRETRY_TEST_PROBE"
	// noAnswer is the result if the connection ends without a response.
	noAnswer = "no answer"

	// ownerUID is "nobody": Temporal does not start for a user who has no name.
	rootUID, ownerUID, otherUID = 0, 65534, 61002
)

func init() {
	if target := os.Getenv(probeEnv); target != "" {
		fmt.Print(request(target))
		os.Exit(0)
	}
}

// request tries an http://, grpc:// or grpcs:// URL with no credentials.
func request(target string) string {
	ctx, cancel := context.WithTimeout(context.Background(), waitLimit)
	defer cancel()
	switch scheme, address, _ := strings.Cut(target, "://"); scheme {
	case "grpc":
		return requestGRPC(ctx, address, insecure.NewCredentials())
	case "grpcs":
		return requestGRPC(ctx, address, credentials.NewTLS(&tls.Config{InsecureSkipVerify: true}))
	}
	resp, err := (&http.Client{Timeout: waitLimit}).Get(target)
	if err != nil {
		return noAnswer
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body) // the status alone is an answer
	return fmt.Sprint(resp.Status, ": ", string(body))
}

// requestGRPC asks the frontend's API. Temporal's other services answer Unimplemented.
func requestGRPC(ctx context.Context, address string, transport credentials.TransportCredentials) string {
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(transport))
	if err != nil {
		return err.Error()
	}
	defer conn.Close()
	_, err = workflowservice.NewWorkflowServiceClient(conn).ListWorkflowExecutions(ctx, &workflowservice.ListWorkflowExecutionsRequest{Namespace: "default"})
	if status.Code(err) == codes.Unavailable {
		return noAnswer
	}
	return fmt.Sprint(status.Code(err), ": ", status.Convert(err).Message())
}

func asUser(uid int) *syscall.SysProcAttr {
	if uid == os.Geteuid() {
		return nil
	}
	return &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(uid)}}
}

// probe makes the request from a process of that user.
func probe(t *testing.T, uid int, target string) string {
	t.Helper()
	// The binary's own path leads through a directory that others cannot enter.
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe")
	cmd.Dir, cmd.Env, cmd.SysProcAttr = "/", []string{probeEnv + "=" + target}, asUser(uid)
	result, err := cmd.Output()
	require.NoError(t, err)
	return string(result)
}

// ports returns the TCP addresses on which the process listens. It fails the
// test over a socket of any other kind, which probe could not try.
func (p *process) ports() (addresses []string) {
	const listening = 0x0A
	fs, err := procfs.NewDefaultFS()
	require.NoError(p.t, err)
	proc, err := fs.Proc(p.cmd.Process.Pid)
	require.NoError(p.t, err)
	open, err := proc.FileDescriptorTargets()
	require.NoError(p.t, err)
	owns := func(inode uint64) bool { return slices.Contains(open, fmt.Sprintf("socket:[%d]", inode)) }

	tcp, err := fs.NetTCP() //nolint:staticcheck // as in package peer
	require.NoError(p.t, err)
	tcp6, _ := fs.NetTCP6() //nolint:staticcheck // as above; it is missing without IPv6
	for _, s := range slices.Concat(tcp, tcp6) {
		if s.St == listening && owns(s.Inode) {
			require.True(p.t, s.LocalAddr.IsLoopback(), "it listens on %s", s.LocalAddr)
			addresses = append(addresses, net.JoinHostPort(s.LocalAddr.String(), strconv.FormatUint(s.LocalPort, 10)))
		}
	}
	udp, err := fs.NetUDP()
	require.NoError(p.t, err)
	udp6, _ := fs.NetUDP6()
	for _, s := range slices.Concat(udp, udp6) {
		require.False(p.t, owns(s.Inode), "it has UDP port %d", s.LocalPort)
	}
	unix, err := fs.NetUNIX()
	require.NoError(p.t, err)
	for _, s := range unix.Rows {
		require.False(p.t, owns(s.Inode), "it has the Unix socket %q", s.Path)
	}
	return addresses
}
