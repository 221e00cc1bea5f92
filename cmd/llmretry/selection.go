package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/starter"
)

// selection has the flags that choose the calls that a command is about.
type selection struct {
	filter starter.Filter
	// number selects one call of each workflow, unless it is 0.
	number int
}

// addFlags puts prefix before the names of the target's flags, for a command that has another use for them.
func (s *selection) addFlags(cmd *cobra.Command, prefix string) {
	flags := cmd.Flags()
	flags.StringVar((*string)(&s.filter.State), "state", "", "only calls in this `state`: running, queued, waiting or held")
	flags.StringVar((*string)(&s.filter.Code), "code", "", "only calls whose last failure has this `code`")
	flags.StringVar(&s.filter.Provider, prefix+"provider", "", "only calls to the provider of this `name`")
	flags.StringVar(&s.filter.Model, prefix+"model", "", "only calls to this `model`")
	flags.IntVar(&s.number, "call", 0, "only a workflow's call of this `number`, counting from 1")
}

// parse checks the flags and the ids, and corrects the case of the state and the code.
func (s *selection) parse(_ *cobra.Command, ids []string) (err error) {
	typed := s.filter.State
	s.filter.State = starter.State(strings.ToLower(string(typed)))
	switch {
	case !slices.Contains([]starter.State{"", starter.Running, starter.Queued, starter.Waiting, starter.Held}, s.filter.State):
		err = fmt.Errorf("--state must be running, queued, waiting or held, not %q", typed)
	case s.number < 0:
		err = errors.New("--call counts from 1")
	case slices.Contains(ids, ""):
		err = errors.New("an ID is empty")
	case s.filter.Code != "":
		s.filter.Code, err = classify.ParseCode(string(s.filter.Code))
	}
	return err
}

// keep drops the calls that the flags rule out.
func (s *selection) keep(calls []starter.Call) []starter.Call {
	return slices.DeleteFunc(calls, func(c starter.Call) bool { return !s.filter.Matches(c) || s.number != 0 && s.number != c.Number })
}

// keepFailures does the same for failures, which have no state and no number.
func (s *selection) keepFailures(failures []starter.Failure) []starter.Failure {
	return slices.DeleteFunc(failures, func(f starter.Failure) bool {
		return s.number != 0 || !s.filter.Matches(starter.Call{Target: f.Cause.Target, Cause: &f.Cause})
	})
}
