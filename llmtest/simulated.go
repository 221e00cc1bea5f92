package llmtest

import (
	"context"
	"errors"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/internal/host"
	"github.com/llmretry/llmretry/internal/wire"
)

// Importing this package is enough for any plugin to work in the SDK's test
// environment. Workers on a real server, in the same program, are not affected.
func init() {
	host.EnvironmentOf = func(ctx context.Context) host.Environment {
		if activity.GetInfo(ctx).Namespace == "default-test-namespace" {
			return simulated{}
		}
		return host.Server{}
	}
}

// simulated stands in for the server in the SDK's test environment, whose client is a mock and whose clock skips.
type simulated struct{}

func (simulated) RealTime() bool { return false }

func (simulated) Heartbeat(ctx context.Context, details ...any) error {
	activity.RecordHeartbeat(ctx, details...)
	return nil
}

func (simulated) Complete(context.Context, any, error) error { return errors.ErrUnsupported }

func (simulated) CheckSize(context.Context, any) error { return nil }

func (simulated) Steer(context.Context, wire.Steer) error { return errors.ErrUnsupported }

func (simulated) DropHeartbeatTimeout(context.Context) error { return nil }

func (simulated) Page(context.Context, workflow.Execution, wire.PageRequest) ([]byte, error) {
	return nil, errors.New("the test environment cannot query a workflow; use one plugin, with a cache larger than the transcript")
}

func (simulated) HasWorker(context.Context, string) (*bool, error) { return new(true), nil }
