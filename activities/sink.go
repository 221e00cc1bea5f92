package activities

import (
	"context"

	"github.com/llmretry/llmretry/internal/answer"
)

// Sink receives streamed answers live, in the worker that makes the attempt.
// Different calls use it concurrently, and it holds up its stream while it runs.
type Sink func(Token)

// Token is a piece of a streamed answer, or a mark between pieces. A reader that
// several workers feed should ignore a token whose Attempt is lower than one
// that it has seen for the call.
type Token struct {
	WorkflowID, RunID string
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

// tokenStream feeds one attempt's tokens to the sink.
type tokenStream struct {
	sink     Sink
	redactor redactor
	from     Token

	text, reasoning, refusal streamedText
	started, done            bool
}

// streamedText is the progress of one kind of text.
type streamedText struct {
	sent int
	// withheld may turn out to be the start of a secret.
	withheld string
}

func (e *execution) newTokenStream(ctx context.Context) *tokenStream {
	run := e.info.WorkflowExecution
	s := &tokenStream{redactor: e.settings.redactor, from: Token{
		WorkflowID: run.ID, RunID: run.RunID, Call: e.call.Number, Attempt: e.call.Earlier + len(e.log()) + 1,
	}}
	if sink := e.runner.options.Sink; sink != nil {
		s.sink = func(token Token) {
			defer func() {
				if recover() != nil { // a broken display must not cost the answer
					logPanic(ctx)
				}
			}()
			sink(token)
		}
	}
	return s
}

func (s *tokenStream) write(delta answer.Delta) {
	s.started = true
	s.sendAll(delta, s.redactor.stream)
}

// sendAll adds delta to each kind of text, and sends as much of it as split allows.
func (s *tokenStream) sendAll(delta answer.Delta, split func(string) (now, later string)) {
	token := s.from
	send := func(kind *streamedText, more string, field *string) {
		if *field, kind.withheld = split(kind.withheld + more); *field != "" {
			token.Offset = kind.sent
			kind.sent += len(*field)
			s.sink(token)
			*field = ""
		}
	}
	send(&s.reasoning, delta.Reasoning, &token.Reasoning)
	send(&s.text, delta.Text, &token.Text)
	send(&s.refusal, delta.Refusal, &token.Refusal)
}

// end follows the pieces of one request, if there were any.
func (s *tokenStream) end(whole bool) {
	switch {
	case !s.started:
	case whole:
		s.sendAll(answer.Delta{}, func(rest string) (string, string) { return rest, "" })
		last := s.from
		last.Done, s.done = true, true
		s.sink(last)
	default:
		s.void()
	}
}

func (s *tokenStream) void() {
	*s = tokenStream{sink: s.sink, redactor: s.redactor, from: s.from}
	if s.sink != nil {
		mark := s.from
		mark.Void = true
		s.sink(mark)
	}
}
