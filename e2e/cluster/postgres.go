package cluster

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/stretchr/testify/require"
)

func (c *Cluster) startPostgres(port string) {
	// A test's own temporary directory is closed to the user that PostgreSQL runs as under root.
	home, err := os.MkdirTemp("", "llmretry-postgres-")
	require.NoError(c.t, err)
	c.t.Cleanup(func() { _ = os.RemoveAll(home) })
	c.DataDir = filepath.Join(home, "data")

	bin, service := c.postgresPrograms(), c.compose.Services["postgres"]
	command := func(program string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(bin, program), args...)
		cmd.Dir, cmd.Env = home, service.environ(map[string]string{"PGDATA": c.DataDir, "PGHOST": loopback, "PGPORT": port})
		require.NoError(c.t, dropRoot(cmd))
		return cmd
	}

	user, passwordFile := service.Environment["POSTGRES_USER"], filepath.Join(home, "password")
	require.NoError(c.t, os.WriteFile(passwordFile, []byte(service.Environment["POSTGRES_PASSWORD"]), 0o644))
	Output(c.t, command("initdb", "--username", user, "--pwfile", passwordFile, "--auth", "scram-sha-256", "--encoding", "UTF8", "--no-sync"))

	c.Postgres = c.launch(&Service{
		Name: "PostgreSQL", stopSignal: syscall.SIGINT,
		command: func() *exec.Cmd { return command("postgres", "-h", loopback, "-k", "") },
		probe:   func(context.Context) error { return command("pg_isready", "--username", user).Run() },
	})

	// The image creates a database with the user's name, which the schema job then finds.
	createdb := command("createdb", "--username", user, user)
	createdb.Env = append(createdb.Env, "PGPASSWORD="+service.Environment["POSTGRES_PASSWORD"])
	Output(c.t, createdb)
}

// postgresPrograms returns their directory, which Debian does not put on PATH.
func (c *Cluster) postgresPrograms() string {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // the pattern is valid
	if onPath, err := exec.LookPath("initdb"); err == nil {
		found = append(found, onPath)
	}
	require.NotEmpty(c.t, found, "install PostgreSQL, or put its initdb on PATH")
	initdb, err := filepath.EvalSymlinks(found[len(found)-1])
	require.NoError(c.t, err)
	return filepath.Dir(initdb)
}
