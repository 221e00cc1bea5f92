package workflows

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/internal/transcript"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

// ResumeConversation brings a conversation from the workflow's previous run into
// this one. Call it first thing. Options are not carried, except for fields that
// are already in the request.
//
// A large transcript is copied in the background, so that the workflow sets its
// Update handlers before any Update can be rejected. Those handlers, new
// coroutines, and the methods that need the transcript wait for the copy. If it
// fails, Append, Replace and Reply return why.
func ResumeConversation(ctx workflow.Context, carried *Carried, opts ...Option) (*Conversation, error) {
	c, err := resumeConversation(ctx, carried, newOptions(opts))
	if err != nil || c.copy == nil {
		return c, err
	}
	// Messages must wait on its caller's context, which is known only while the
	// workflow has a single coroutine.
	if c.run.coroutines > 0 || !resumeDoesNotBlock.applies(ctx) {
		if err := c.copyIn(ctx); err != nil {
			return nil, err
		}
		return c, nil
	}
	c.run.copies++
	workflow.GoNamed(ctx, ownCoroutine, func(ctx workflow.Context) {
		_ = c.copyIn(ctx) // the conversation keeps the error
		c.run.copies--
	})
	return c, nil
}

// copyBarrier keeps the user's other coroutines from running while a transcript is
// copied in the background, so that none of them sees it unfinished.
type copyBarrier struct {
	copies int
	// coroutines counts the user's own, beside the workflow's function.
	coroutines int
	// arrived and released number those that wait, which go on in that order.
	arrived, released int
	// reading is set during a query or an Update's validator, which cannot wait.
	reading bool
}

func (b *copyBarrier) awaitCopies(ctx workflow.Context) {
	awaitRegardless(ctx, func() bool { return b.copies == 0 })
}

func (b *copyBarrier) awaitTurn(ctx workflow.Context) {
	turn := b.arrived
	b.arrived++
	awaitRegardless(ctx, func() bool { return b.copies == 0 && b.released == turn })
	b.released++
}

func (b *copyBarrier) startReading() (stop func()) {
	b.reading = true
	return func() { b.reading = false }
}

// transcriptCopy is the state of a transcript that must be fetched from another run.
type transcriptCopy struct {
	// from gains the messages that are appended before the copy is done.
	from Carried
	// caller is the context of the coroutine that resumed the conversation.
	caller workflow.Context
	done   bool
	err    error
}

// resumeConversation leaves a conversation whose copy is set for [Conversation.copyIn].
func resumeConversation(ctx workflow.Context, carried *Carried, o options) (*Conversation, error) {
	if carried == nil {
		return nil, invalid("no conversation was carried into this run")
	}
	c, err := emptyConversation(ctx, o)
	if err != nil {
		return nil, err
	}
	c.route = carried.route
	c.run.carriedIn += carried.Transcript.Size
	if len(carried.Transcript.New) == 0 {
		c.copy = &transcriptCopy{from: *carried, caller: ctx}
	} else if err := c.restore(ctx, carried.Transcript.New); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Conversation) restore(ctx workflow.Context, lines []json.RawMessage) error {
	return withoutDeadlockDetection(ctx, func() (err error) {
		if lines, err = encodeMessages(lines); err != nil {
			return err
		}
		if lines[0], _, err = wire.EncodeRequest(lines[0], c.options.fields); err != nil {
			return invalid("%v", err)
		}
		if lines[0], err = declare(lines[0], c.options.tools); err != nil {
			return err
		}
		err = c.reset(lines)
		c.sent = len(c.log.Snapshot().Data)
		return err
	})
}

func (c *Conversation) copyIn(ctx workflow.Context) error {
	data, err := c.run.fetchTranscript(ctx, &c.copy.from)
	if err == nil {
		err = c.restore(ctx, transcript.Lines(data))
	}
	if err == nil {
		err = c.add(policy.Target{}, c.copy.from.Appended...)
	}
	c.copy.done, c.copy.err = true, err
	return err
}

func (c *Conversation) copying() bool { return c.copy != nil && !c.copy.done }

// awaitCopy returns once the transcript is here, or cannot be had. A nil ctx is
// that of the coroutine that resumed the conversation, the only one that runs meanwhile.
func (c *Conversation) awaitCopy(ctx workflow.Context) error {
	if c.copy == nil {
		return nil
	}
	if c.copying() {
		if c.run.reading {
			panic(wire.StillCopying) // which fails only the query or the validator
		}
		awaitRegardless(cmp.Or(ctx, c.copy.caller), func() bool { return c.copy.done })
	}
	return c.copy.err
}

// awaitRegardless is [workflow.Await] for what ends by itself when ctx is cancelled.
func awaitRegardless(ctx workflow.Context, condition func() bool) {
	if !condition() {
		ctx, _ = workflow.NewDisconnectedContext(ctx)
		_ = workflow.Await(ctx, condition) // it fails only when cancelled
	}
}

// fetchTranscript pages a transcript into this run's history.
func (r *run) fetchTranscript(ctx workflow.Context, carried *Carried) ([]byte, error) {
	// The workflow is never named by the input, which could then name anyone's.
	from := wire.Copy{WorkflowID: r.info.WorkflowExecution.ID, RunID: carried.RunID, Transcript: carried.Transcript}
	if parent := r.info.ParentWorkflowExecution; parent != nil && parent.RunID == carried.RunID {
		from.WorkflowID = parent.ID
	}
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		TaskQueue:           r.info.TaskQueueName,
		Summary:             "copy the conversation from the last run",
		StartToCloseTimeout: 5 * time.Minute,
		HeartbeatTimeout:    quickTimeout,
		RetryPolicy:         &temporal.RetryPolicy{MaximumInterval: 30 * time.Second, MaximumAttempts: 20},
	})
	var data []byte
	for len(data) == from.Offset {
		var page []byte
		if err := workflow.ExecuteActivity(ctx, wire.CopyActivity, from).Get(ctx, &page); err != nil {
			return nil, fmt.Errorf("cannot copy the conversation from run %s: %w", carried.RunID, err)
		}
		data = append(data, page...)
		from.Offset += transcript.PageSize
	}
	if len(data) == 0 {
		return nil, errors.New("the carried conversation is empty")
	}
	return data, nil
}
