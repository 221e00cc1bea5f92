package embedded

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
)

const (
	sweepInterval = time.Minute
	// sweepGrace spares a request that is stored before its workflow has started.
	sweepGrace = 5 * time.Minute
)

// sweepPayloads removes the payloads of workflows that have gone, now and then, until ctx ends.
func (s *Shared) sweepPayloads(ctx context.Context) {
	c, err := client.NewLazyClient(s.ClientOptions())
	if err != nil {
		return
	}
	defer c.Close()
	for again := true; again; again = sleep(ctx, sweepInterval) {
		s.dir.payloads().sweep(ctx, c)
	}
}

// sweep leaves whatever it cannot be sure of for the next time.
func (d payloadDir) sweep(ctx context.Context, c client.Client) {
	folders, _ := os.ReadDir(string(d))
	for _, folder := range folders {
		dir := filepath.Join(string(d), folder.Name())
		if ctx.Err() == nil && isSettled(dir) && isOrphan(ctx, c, dir) && isSettled(dir) { // the id may just have been used again
			_ = os.RemoveAll(dir)
		}
	}
}

func isSettled(dir string) bool {
	info, err := os.Stat(dir)
	return err == nil && time.Since(info.ModTime()) > sweepGrace
}

func isOrphan(ctx context.Context, c client.Client, dir string) bool {
	id, err := os.ReadFile(filepath.Join(dir, ownerFile))
	if err != nil {
		return errors.Is(err, os.ErrNotExist) // it is written first, so a crash left nothing else
	}
	_, err = c.DescribeWorkflowExecution(ctx, string(id), "")
	_, gone := errors.AsType[*serviceerror.NotFound](err)
	return gone
}
