package provider

import (
	"github.com/tidwall/gjson"

	"github.com/llmretry/llmretry/internal/answer"
)

// Token is activities.Token, which describes the fields.
type Token struct {
	WorkflowID, RunID        string
	UpdateID                 string
	Call, Attempt            int
	Text, Reasoning, Refusal string
	Offset                   int
	Void, Done               bool
}

// TokenStream feeds one attempt's tokens to a sink. A nil one discards them.
type TokenStream struct {
	sink     func(Token)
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

// NewTokenStream returns a stream whose tokens are copies of from, with the text filled in.
func (s *Set) NewTokenStream(sink func(Token), from Token) *TokenStream {
	return &TokenStream{sink: sink, redactor: s.redactor(), from: from}
}

// Finish sends a whole answer, unless the stream has had it already.
func (s *TokenStream) Finish(body []byte) {
	if !s.done {
		s.write(answer.Delta{Text: answer.Text(body), Refusal: gjson.GetBytes(body, `output.#(type=="message").content.#(type=="refusal").refusal`).Str})
		s.end(true)
	}
}

func (s *TokenStream) write(delta answer.Delta) {
	s.started = true
	s.sendAll(delta, s.redactor.stream)
}

// sendAll adds delta to each kind of text, and sends as much of it as split allows.
func (s *TokenStream) sendAll(delta answer.Delta, split func(string) (now, later string)) {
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
func (s *TokenStream) end(whole bool) {
	switch {
	case s == nil || !s.started:
	case whole:
		s.sendAll(answer.Delta{}, func(rest string) (string, string) { return rest, "" })
		last := s.from
		last.Done, s.done = true, true
		s.sink(last)
	default:
		s.Void()
	}
}

// Void tells the sink to discard what the call has sent so far.
func (s *TokenStream) Void() {
	if s != nil {
		*s = TokenStream{sink: s.sink, redactor: s.redactor, from: s.from}
		mark := s.from
		mark.Void = true
		s.sink(mark)
	}
}
