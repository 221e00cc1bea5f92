package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sashabaranov/go-openai"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/workflows"
)

// Order is the argument of both tools. The model sees its schema.
type Order struct {
	ID string `json:"id" jsonschema:"the order's number, such as 1042"`
}

// LookUpOrder stands in for a shop's own activity, as Refund does.
func LookUpOrder(_ context.Context, order Order) (string, error) {
	return fmt.Sprintf("Order %s: one teapot, delivered broken.", order.ID), nil
}

// Refund pays an order back.
func Refund(_ context.Context, order Order) (string, error) {
	return fmt.Sprintf("Order %s is refunded.", order.ID), nil
}

// SupportChat is one customer's chat. It takes the Updates "say" and "decide".
func SupportChat(ctx workflow.Context, carried *workflows.Carried) (err error) {
	var undecided string
	var approved bool
	tools := workflows.WithTools(
		workflows.ActivityTool("look_up_order", "Finds an order.", LookUpOrder, workflow.ActivityOptions{}),
		workflows.WorkflowTool("refund", "Refunds an order, if the staff approve.", func(ctx workflow.Context, order Order) (result string, err error) {
			if undecided != "" {
				return "Ask for one refund at a time.", nil
			}
			undecided, approved = order.ID, false
			if err := workflow.Await(ctx, func() bool { return undecided == "" }); err != nil || !approved {
				return "The staff have declined the refund.", err
			}
			err = workflow.ExecuteActivity(workflow.WithStartToCloseTimeout(ctx, time.Minute), Refund, order).Get(ctx, &result)
			return result, err
		}))

	var chat *workflows.Conversation
	if carried == nil {
		system := openai.ChatCompletionMessage{Role: "system", Content: "You help the customers of a teapot shop."}
		chat, err = workflows.NewConversation(ctx, openai.ChatCompletionRequest{Model: "gpt-4o-mini", Stream: true, Messages: []openai.ChatCompletionMessage{system}}, tools)
	} else {
		chat, err = workflows.ResumeConversation(ctx, carried, tools)
	}
	if err != nil {
		return err
	}

	// Temporal takes ten Updates at a time, and "decide" needs a place among them.
	unanswered := 0
	hasRoom := func(string) error {
		if unanswered >= 8 {
			return errors.New("please wait for an answer first")
		}
		return nil
	}
	say := func(ctx workflow.Context, text string) (string, error) {
		unanswered++
		defer func() { unanswered-- }()
		result, err := chat.Run(ctx, workflows.AgentOptions{MaxTurns: 10}, openai.ChatCompletionMessage{Role: "user", Content: text})
		if err != nil {
			return "", err
		}
		return result.Text(), nil
	}
	decide := func(_ workflow.Context, order string, approve bool) error {
		if order == "" || order != undecided {
			return fmt.Errorf("no refund of order %q is waiting", order)
		}
		undecided, approved = "", approve
		return nil
	}
	if err := errors.Join(
		workflow.SetUpdateHandlerWithOptions(ctx, "say", say, workflow.UpdateHandlerOptions{Validator: hasRoom}),
		workflow.SetUpdateHandler(ctx, "decide", decide),
		workflow.SetQueryHandler(ctx, "undecided", func() (string, error) { return undecided, nil }),
	); err != nil {
		return err
	}

	// Waiting for the handlers is what keeps an Update from being lost.
	if err := workflow.Await(ctx, func() bool { return workflows.ShouldContinueAsNew(ctx) && workflow.AllHandlersFinished(ctx) }); err != nil {
		return err
	}
	return workflow.NewContinueAsNewError(ctx, SupportChat, chat.Carry(ctx))
}
