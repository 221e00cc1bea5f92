package backend

import (
	"errors"
	"fmt"

	"go.temporal.io/api/serviceerror"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/starter"
)

// CodedError is an error with the code that --json prints for it.
type CodedError struct {
	error
	Code classify.Code
}

func (e CodedError) Unwrap() error { return e.error }

// WithCode gives err a code and leaves its message alone. It returns nil for nil.
func WithCode(code classify.Code, err error) error {
	if err == nil {
		return nil
	}
	return CodedError{err, code}
}

// LookupError explains an error in reading the workflow with this id.
func (s *Server) LookupError(id string, err error) error {
	if _, unknown := errors.AsType[*serviceerror.NotFound](err); unknown {
		return WithCode(classify.NotFound, fmt.Errorf("%s has no call or workflow with the id %q", s, id))
	}
	if errors.Is(err, starter.ErrUndecodable) {
		return err
	}
	return WithCode(classify.Transport, fmt.Errorf("cannot look up %s on %s: %w", id, s, err))
}
