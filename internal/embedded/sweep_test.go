package embedded

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
)

// describer answers with the error that it has for a workflow.
type describer struct {
	client.Client
	errs map[string]error
}

func (d describer) DescribeWorkflowExecution(_ context.Context, id, _ string) (*workflowservice.DescribeWorkflowExecutionResponse, error) {
	return nil, d.errs[id]
}

func TestPayloadsArePrivateAndGoWithTheirWorkflow(t *testing.T) {
	dir := dataDir(t.TempDir()).payloads()
	gone := serviceerror.NewNotFound("")
	server := describer{errs: map[string]error{"../kept": nil, "gone": gone, "starting": gone, "unknown": serviceerror.NewUnavailable("")}}
	claims := map[string][]converter.StorageDriverClaim{}
	for id := range server.errs {
		var err error
		claims[id], err = dir.Store(converter.StorageDriverStoreContext{Target: converter.StorageDriverWorkflowInfo{WorkflowID: id}}, []*common.Payload{{Data: []byte("x")}})
		require.NoError(t, err)
		if id != "starting" {
			require.NoError(t, os.Chtimes(filepath.Join(string(dir), digest([]byte(id))), time.Time{}, time.Now().Add(-time.Hour)))
		}
	}

	dir.sweep(t.Context(), server)
	for id, claim := range claims {
		_, err := dir.Retrieve(converter.StorageDriverRetrieveContext{}, claim)
		assert.Equal(t, id == "gone", err != nil, "%s: %v", id, err)
	}
	require.NoError(t, filepath.Walk(string(dir), func(path string, info fs.FileInfo, err error) error {
		if err == nil && runtime.GOOS != "windows" {
			assert.Zero(t, info.Mode().Perm()&0o077, path)
		}
		return err
	}))
}

func TestAClaimCannotLeaveThePayloads(t *testing.T) {
	data := dataDir(t.TempDir())
	require.NoError(t, os.Mkdir(string(data.payloads()), 0o700))
	require.NoError(t, os.WriteFile(data.file("other"), nil, 0o600))
	_, err := data.payloads().Retrieve(converter.StorageDriverRetrieveContext{}, []converter.StorageDriverClaim{{ClaimData: map[string]string{claimKey: "../other"}}})
	require.Error(t, err)
}
