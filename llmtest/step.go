package llmtest

import (
	"maps"
	"strconv"
	"time"
)

// Step is what a [Provider] does with one request.
type Step struct {
	// Status is zero for 200.
	Status int
	Header map[string]string
	// Body is sent as it is. Without one, a 200 has an answer made of Text and
	// ToolCalls, in the form that the request asks for.
	Body      string
	Text      string
	ToolCalls []ToolCall
	// FinishReason, such as "length" or "content_filter", replaces a chat answer's usual one.
	FinishReason string

	// Delay comes before the response, and ChunkDelay after each of a stream's chunks.
	Delay, ChunkDelay time.Duration
	// Cut drops the connection, and Stall goes silent until the client hangs up:
	// half-way through the response if the step has one, or else before it.
	Cut, Stall bool
}

// ToolCall is a call in a scripted chat answer.
type ToolCall struct {
	Name string
	// Arguments is JSON, unless the test wants it broken.
	Arguments string
}

// Answer is a success with this text.
func Answer(text string) Step { return Step{Text: text} }

// CallTool is a chat answer that calls one tool.
func CallTool(name, arguments string) Step {
	return Step{ToolCalls: []ToolCall{{Name: name, Arguments: arguments}}}
}

// Fail is an error in OpenAI's envelope.
func Fail(status int, message string) Step {
	return Step{Status: status, Body: marshal(object{"error": object{"message": message}})}
}

// RetryAfter returns s with a stated wait: Retry-After for whole seconds, and
// otherwise Retry-After-Ms.
func (s Step) RetryAfter(wait time.Duration) Step {
	header := map[string]string{}
	maps.Copy(header, s.Header)
	if wait%time.Second == 0 {
		header["Retry-After"] = strconv.Itoa(int(wait.Seconds()))
	} else {
		header["Retry-After-Ms"] = strconv.FormatInt(wait.Milliseconds(), 10)
	}
	s.Header = header
	return s
}

func (s Step) firstHalf(pieces []string) []string {
	switch {
	case s.Status == 0 && s.Body == "" && s.Text == "" && len(s.ToolCalls) == 0:
		return nil
	case len(pieces) == 1:
		return []string{pieces[0][:len(pieces[0])/2]}
	default:
		return pieces[:len(pieces)/2]
	}
}
