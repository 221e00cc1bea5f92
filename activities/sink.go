package activities

// Sink receives streamed answers live, in the worker that makes the attempt.
// Different calls use it concurrently, and it delays its stream while it runs.
type Sink func(Token)

// Token is a piece of a streamed answer, or a mark between pieces. A reader that
// several workers feed should ignore a token whose Attempt is lower than one
// that it has seen for the call.
type Token struct {
	WorkflowID, RunID string
	// UpdateID is set if the call is made in the handler of an Update.
	UpdateID string
	// Call tells a run's calls apart, counting from 1.
	Call int
	// Attempt counts the call's attempts from 1, across stages, targets and workers.
	Attempt int

	// A piece has one of these. Offset is how many bytes of that kind come before it.
	Text, Reasoning, Refusal string
	Offset                   int

	// Void means that the answer starts again: discard what the call has sent. It
	// ends an attempt that failed, and begins every attempt but the first, since
	// a worker that was killed sends none.
	Void bool
	// Done means that the answer is whole.
	Done bool
}
