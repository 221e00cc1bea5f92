package starter

import (
	"context"

	"go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
)

// referenceType is that of a payload that stands for one in external storage.
const referenceType = "temporal.api.sdk.v1.ExternalStorageReference"

// decodeStored decodes the first of a workflow's payloads, which may be in external storage.
func (c *Client) decodeStored(ctx context.Context, workflowID string, decoder converter.DataConverter, payloads *common.Payloads, into any) error {
	all := payloads.GetPayloads()
	if len(all) == 0 || string(all[0].GetMetadata()[converter.MetadataMessageType]) != referenceType {
		return decoder.FromPayloads(payloads, into)
	}
	// The SDK leaves references in a history as they are, but fetches one that it finds in a memo.
	described, err := c.temporal.DescribeWorkflow(ctx, workflowID, "")
	if err != nil {
		return err
	}
	const key = "stored"
	described.Memo = &common.Memo{Fields: map[string]*common.Payload{key: all[0]}}
	return described.GetMemoValue(key, into)
}
