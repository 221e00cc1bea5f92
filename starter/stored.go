package starter

import (
	"context"

	"go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
)

// decodeStored decodes the first of a workflow's payloads, which may be in external storage.
func (c *Client) decodeStored(ctx context.Context, workflowID string, decoder converter.DataConverter, payloads *common.Payloads, into any) error {
	all := payloads.GetPayloads()
	if len(all) == 0 || len(all[0].GetExternalPayloads()) == 0 {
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
