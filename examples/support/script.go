package main

import (
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/llmretry/llmretry/llmtest"
)

// script plays a model that knows one order.
func script(request llmtest.Request) llmtest.Step {
	last := gjson.GetBytes(request.Body, "messages|@reverse|0")
	step, said := llmtest.Answer("Hello! Ask me about your order, or for a refund."), last.Get("content").Str
	switch {
	case last.Get("role").Str == "tool":
		step = llmtest.Answer("Here is what I found. " + said)
	case strings.Contains(said, "refund"):
		step = llmtest.CallTool("refund", `{"id":"1042"}`)
	case strings.Contains(said, "order"):
		step = llmtest.CallTool("look_up_order", `{"id":"1042"}`)
	}
	step.ChunkDelay = 80 * time.Millisecond
	return step
}
