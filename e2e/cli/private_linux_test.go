package cli

import (
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func needsRoot(t *testing.T) {
	if os.Geteuid() != rootUID {
		t.Skip("only root can act as other users")
	}
}

// unprivileged makes u's commands run as ownerUID, so that their user is not root.
func (u *user) unprivileged() *user {
	require.NoError(u.t, os.Chmod(filepath.Dir(binary), 0o711))
	require.NoError(u.t, os.Chmod(filepath.Dir(u.home), 0o711))
	require.NoError(u.t, os.Chown(u.home, ownerUID, ownerUID))
	u.attributes = asUser(ownerUID)
	return u
}

// assertClosed checks that no protocol gets uid an answer from any of the addresses.
func assertClosed(t *testing.T, uid int, addresses []string) {
	require.NotEmpty(t, addresses, "the server's own ports were not found")
	for _, address := range addresses {
		for _, scheme := range []string{"grpc://", "grpcs://", "http://"} {
			assert.Equal(t, noAnswer, probe(t, uid, scheme+address), scheme+address)
		}
	}
}

func TestRunServesNoOtherUser(t *testing.T) {
	u := newUser(t, throttled.RetryAfter(time.Hour))
	// Without the data directory the same user is refused too, which needs no root to show.
	uid := os.Geteuid()
	if uid == rootUID {
		uid = otherUID
	}
	first := u.start(call("first")...).says("retry 1 of 5 in")
	assertClosed(t, uid, first.ports())

	second := u.start(call("second")...).says("retry 1 of 5 in")
	assert.Empty(t, second.ports(), "a command that does not run the server needs no port")

	first.kill()
	require.Eventually(t, func() bool { return len(second.ports()) > 0 }, waitLimit, 50*time.Millisecond)
	assert.Contains(t, u.ok("status").stdout.String(), "first")
	assertClosed(t, uid, second.ports())
}

func TestDevAdmitsItsUserAndRoot(t *testing.T) {
	needsRoot(t)
	for name, tc := range map[string]struct {
		flags []string
		other string
	}{
		"by default":   {other: `^(PermissionDenied|403 Forbidden): .*--share`},
		"with --share": {flags: []string{"--share"}, other: `^(200 )?OK`},
	} {
		t.Run(name, func(t *testing.T) {
			dev, addresses := newUser(t).unprivileged().dev(tc.flags...)
			internal := dev.ports()
			for _, target := range []string{
				"grpc://" + addresses["Temporal"],
				addresses["Web UI"] + "/api/v1/namespaces/default/workflows",
				addresses["Console"] + "/api/policy",
				addresses["Console"] + "/metrics",
			} {
				assert.Regexp(t, `^(200 )?OK`, probe(t, ownerUID, target), target)
				assert.Regexp(t, `^(200 )?OK`, probe(t, rootUID, target), target)
				assert.Regexp(t, tc.other, probe(t, otherUID, target), target)

				parsed, err := url.Parse(target)
				require.NoError(t, err)
				internal = slices.DeleteFunc(internal, func(address string) bool { return address == parsed.Host })
			}
			assertClosed(t, otherUID, internal)
		})
	}
}

func TestWorkersConsoleAndOtherUsers(t *testing.T) {
	needsRoot(t)
	for name, tc := range map[string]struct {
		flags, env []string
		other      string
	}{
		"by default":        {other: `^403 .*--share`},
		"with --share":      {flags: []string{"--share"}, other: `^200 `},
		"a token is enough": {env: []string{"LLMRETRY_CONSOLE_TOKEN=secret"}, other: `^401 .*Bearer`},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t).with(append(tc.env, "TEMPORAL_ADDRESS="+outside)...)
			worker := u.start(append([]string{"worker", "--task-queue", nameOf(t), "--listen", "0"}, tc.flags...)...).says("Serving the console")
			address := regexp.MustCompile(`url=http://(\S+)`).FindStringSubmatch(worker.stderr.String())[1]
			assert.Equal(t, []string{address}, worker.ports())

			assert.Regexp(t, tc.other, probe(t, otherUID, "http://"+address+"/api/policy"))
			assert.Regexp(t, tc.other, probe(t, otherUID, "http://"+address+"/metrics"))
			assert.Regexp(t, `^200 `, probe(t, otherUID, "http://"+address+"/healthz"))
		})
	}
}

func TestAnotherUsersDataDirectoryIsRefused(t *testing.T) {
	needsRoot(t)
	u := newUser(t).unprivileged()
	dir := filepath.Join(u.home, "other-user")
	require.NoError(t, os.Mkdir(dir, 0o700))
	require.NoError(t, os.Chmod(dir, 0o777))
	require.NoError(t, os.Chown(dir, otherUID, otherUID))

	u.fails(call("c", "--data-dir", dir)...).says("belongs to another user")
	assert.NoFileExists(t, filepath.Join(dir, "temporal.db"))
}
