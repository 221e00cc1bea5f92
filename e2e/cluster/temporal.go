package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"google.golang.org/protobuf/types/known/durationpb"
)

// inToolModule runs the go command in the module that has Temporal's programs.
func (c *Cluster) inToolModule(args ...string) string {
	cmd := exec.Command("go", args...)
	cmd.Dir = filepath.Join(c.root, "e2e", "cluster", "temporal")
	return Output(c.t, cmd)
}

// tool builds one of Temporal's programs, unless Go's cache has it, and returns its path.
func (c *Cluster) tool(name string) string { return c.inToolModule("tool", "-n", name) }

// migrate runs the script of the service "schema". It does so twice, as each `docker compose up` runs it again.
func (c *Cluster) migrate(postgresPort string) {
	bin := c.t.TempDir()
	require.NoError(c.t, os.Symlink(c.tool("sql"), filepath.Join(bin, "temporal-sql-tool")))
	source := c.inToolModule("list", "-m", "-f", "{{.Dir}}", "go.temporal.io/server")

	job := c.compose.Services["schema"]
	script := strings.ReplaceAll(job.Command[0], "/etc/temporal/schema", filepath.Join(source, "schema"))
	for range 2 {
		cmd := exec.Command(job.Entrypoint[0], slices.Concat(job.Entrypoint[1:], []string{script})...)
		cmd.Env = job.environ(map[string]string{"PATH": bin, "SQL_HOST": loopback, "SQL_PORT": postgresPort})
		Output(c.t, cmd)
	}
}

func (c *Cluster) startTemporal(postgresPort string) {
	service := c.compose.Services["temporal"]
	local := map[string]string{"POSTGRES_SEEDS": loopback, "DB_PORT": postgresPort, "BIND_ON_IP": loopback, "FRONTEND_HTTP_PORT": c.freePort()}
	for _, role := range []string{"FRONTEND", "HISTORY", "MATCHING", "WORKER"} {
		local[role+"_GRPC_PORT"], local[role+"_MEMBERSHIP_PORT"] = c.freePort(), c.freePort()
	}
	c.Address = net.JoinHostPort(loopback, local["FRONTEND_GRPC_PORT"])

	mounts := c.t.TempDir()
	for _, config := range service.Configs {
		path := filepath.Join(mounts, config.Target)
		require.NoError(c.t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(c.t, os.WriteFile(path, []byte(c.compose.Configs[config.Source].Content), 0o600))
	}
	local["DYNAMIC_CONFIG_FILE_PATH"] = filepath.Join(mounts, service.Environment["DYNAMIC_CONFIG_FILE_PATH"])

	server, namespace := c.tool("server"), c.namespace()
	c.Temporal = c.launch(&Service{
		Name: "Temporal", stopSignal: syscall.SIGTERM,
		command: func() *exec.Cmd {
			cmd := exec.Command(server, "start")
			cmd.Env = service.environ(local)
			return cmd
		},
		probe: func(ctx context.Context) error { return c.probeTemporal(ctx, namespace) },
	})
}

// namespace returns what the service "namespace" creates. Its script needs the Temporal CLI, so it is only read.
func (c *Cluster) namespace() *workflowservice.RegisterNamespaceRequest {
	flags := regexp.MustCompile(`namespace create --namespace (\S+) --retention (\S+)`).FindStringSubmatch(c.compose.Services["namespace"].Command[0])
	require.NotNil(c.t, flags, "the compose file creates no namespace")
	retention, err := time.ParseDuration(flags[2])
	require.NoError(c.t, err)
	return &workflowservice.RegisterNamespaceRequest{Namespace: flags[1], WorkflowExecutionRetentionPeriod: durationpb.New(retention)}
}

// probeTemporal creates the namespace if it is missing, and then asks for enough
// workflows that every shard has to read from the database.
func (c *Cluster) probeTemporal(ctx context.Context, namespace *workflowservice.RegisterNamespaceRequest) error {
	temporal, err := client.DialContext(ctx, client.Options{HostPort: c.Address, Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler))})
	if err != nil {
		return err
	}
	defer temporal.Close()
	for n := range 32 {
		_, err := temporal.DescribeWorkflowExecution(ctx, fmt.Sprint("probe-", n), "")
		if _, missing := errors.AsType[*serviceerror.NamespaceNotFound](err); missing {
			_, registering := temporal.WorkflowService().RegisterNamespace(ctx, namespace)
			return errors.Join(err, registering)
		}
		if _, answered := errors.AsType[*serviceerror.NotFound](err); !answered {
			return err
		}
	}
	return nil
}
