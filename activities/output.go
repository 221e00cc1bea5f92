package activities

import (
	"context"
	"slices"

	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/internal/output"
	"github.com/llmretry/llmretry/internal/wire"
)

// checkOutput returns what is wrong with an answer, or "". The schema is checked here, so that
// history has the verdict, and replay does not depend on the validator's version.
func (e *execution) checkOutput(ctx context.Context, body []byte) string {
	if !e.call.CheckOutput {
		return ""
	}
	loaded, _ := e.loadRequest(ctx) // without it, the answer is still checked for being JSON
	return wire.Clip(output.Fault(e.call.API, loaded.head, body), 1<<10)
}

// quoting returns the request with a rejected answer and its fault at the end.
func (r request) quoting(api answer.API, rejected *output.Rejected) (_ request, err error) {
	switch {
	case rejected == nil:
	case api == answer.Responses:
		r.head, err = rejected.AddToInput(r.head)
	default:
		added, lineEnd := rejected.Messages(), []byte{'\n'}
		r.messages = slices.Concat(r.chatMessages(), added[0], lineEnd, added[1], lineEnd)
	}
	return r, err
}
