package embedded

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
	"google.golang.org/protobuf/proto"
)

const (
	// payloadThreshold leaves in the database all that the server takes, since the Web UI
	// and other people's clients cannot read the files.
	payloadThreshold = 2<<20 - 16<<10
	// ownerFile has the id of the workflow that a folder's payloads belong to.
	ownerFile = "workflow-id"
	claimKey  = "file"
)

// Storage returns the external storage of a data directory, which has the payloads that are too
// large for the database. It creates nothing until one is stored.
func Storage(dir string) converter.ExternalStorage {
	return converter.ExternalStorage{Drivers: []converter.StorageDriver{dataDir(dir).payloads()}, PayloadSizeThreshold: payloadThreshold}
}

// payloadDir is a storage driver with a folder for each workflow, and in that a file for each payload.
type payloadDir string

func (d dataDir) payloads() payloadDir { return payloadDir(d.file("payloads")) }

// Name is stored in histories, so it must never change.
func (payloadDir) Name() string { return "llmretry-data-directory" }

func (payloadDir) Type() string { return "llmretry.files" }

func (d payloadDir) Store(ctx converter.StorageDriverStoreContext, payloads []*common.Payload) ([]converter.StorageDriverClaim, error) {
	owner, ok := ctx.Target.(converter.StorageDriverWorkflowInfo)
	if !ok || owner.WorkflowID == "" {
		return nil, errors.New("the data directory stores only the payloads of workflows")
	}
	folder := digest([]byte(owner.WorkflowID))
	if err := d.write(folder, ownerFile, []byte(owner.WorkflowID)); err != nil {
		return nil, err
	}
	claims := make([]converter.StorageDriverClaim, len(payloads))
	for i, payload := range payloads {
		data, err := proto.MarshalOptions{Deterministic: true}.Marshal(payload)
		if err != nil {
			return nil, err
		}
		name := digest(data)
		if err := ctx.GetLimiter().Permit(ctx.Context, payload, func() error { return d.write(folder, name, data) }); err != nil {
			return nil, err
		}
		claims[i].ClaimData = map[string]string{claimKey: folder + "/" + name}
	}
	return claims, nil
}

// write returns once the whole file is on the disk, since history is about to refer to it.
func (d payloadDir) write(folder, name string, data []byte) error {
	dir := filepath.Join(string(d), folder)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(dir, "partial-*") // which only its owner can read
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = f.Write(data)
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := os.Rename(f.Name(), filepath.Join(dir, name)); err != nil {
		return err
	}
	for _, parent := range []string{dir, string(d), filepath.Dir(string(d))} {
		if opened, err := os.Open(parent); err == nil {
			_, _ = opened.Sync(), opened.Close() // not every system can sync a folder
		}
	}
	return nil
}

func (d payloadDir) Retrieve(ctx converter.StorageDriverRetrieveContext, claims []converter.StorageDriverClaim) ([]*common.Payload, error) {
	payloads := make([]*common.Payload, len(claims))
	for i, claim := range claims {
		payloads[i] = new(common.Payload)
		if err := ctx.GetLimiter().Permit(ctx.Context, claim, func() error { return d.read(claim.ClaimData[claimKey], payloads[i]) }); err != nil {
			return nil, fmt.Errorf("cannot read a large payload from %s: %w", d, err)
		}
	}
	return payloads, nil
}

// read stays inside the folder, since a name may come from anyone's exported history.
func (d payloadDir) read(name string, into *common.Payload) error {
	f, err := os.OpenInRoot(string(d), name)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	data := make([]byte, info.Size())
	if _, err := io.ReadFull(f, data); err != nil {
		return err
	}
	return proto.Unmarshal(data, into)
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}
