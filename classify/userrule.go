package classify

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Rule is a user's rule, tried before the built-in ones. It matches if every condition that is set
// matches. Rules apply only to failures: none can turn an answer into a failure, or override a
// cancellation or a [Code] that an error already carries.
type Rule struct {
	// Name appears as [Failure.Rule]. It defaults to the rule's position, as in "rule-1".
	Name string `json:"name,omitempty" yaml:"name,omitempty"`
	// Status matches if the HTTP status is one of these.
	Status []int `json:"status,omitempty" yaml:"status,omitempty"`
	// Contains matches if the message contains one of these, ignoring case.
	Contains []string `json:"contains,omitempty" yaml:"contains,omitempty"`
	// Regexp is a Go regular expression that must match somewhere in the message.
	Regexp string `json:"regexp,omitempty" yaml:"regexp,omitempty"`
	// ProviderCode matches if one of the error's code, type or status fields equals it, ignoring case.
	ProviderCode string `json:"provider_code,omitempty" yaml:"provider_code,omitempty"`
	// Code is the code to give the failure. Set either Code or Func.
	Code Code `json:"code,omitempty" yaml:"code,omitempty"`
	// Func chooses the code if the conditions match. If it returns "" or anything else that is not one
	// of [Codes], the next rule is tried. It may be called concurrently.
	Func func(Facts) Code `json:"-" yaml:"-"`
}

// Facts is what is known about a failure before it is classified.
type Facts struct {
	// Response is zero when none arrived.
	Response
	// Message becomes [Failure.Message].
	Message string
	// ProviderCodes are the error's own code, type and status fields, nested ones included.
	ProviderCodes []string
	// Err is the error given to [Classifier.Error], or nil.
	Err error
}

// userRule is a validated Rule.
type userRule struct {
	Rule
	regexp *regexp.Regexp
}

func compile(rule Rule) (userRule, error) {
	r := userRule{Rule: rule}
	err := rule.checkConditions()
	if err != nil {
		return r, err
	}
	if rule.Regexp != "" {
		if r.regexp, err = regexp.Compile(rule.Regexp); err != nil {
			return r, fmt.Errorf("regexp: %w", err)
		}
	}
	switch {
	case rule.Func != nil && rule.Code != "":
		return r, errors.New("code: set either Code or Func, not both")
	case rule.Func != nil:
		return r, nil
	case rule.Code == "":
		return r, errors.New("code: missing")
	}
	if r.Code, err = ParseCode(string(rule.Code)); err != nil {
		return r, fmt.Errorf("code: %w", err)
	}
	return r, nil
}

func (r Rule) checkConditions() error {
	for _, status := range r.Status {
		if status < 100 || status > 999 {
			return fmt.Errorf("status: %d is not an HTTP status", status)
		}
	}
	if slices.ContainsFunc(r.Contains, func(s string) bool { return strings.TrimSpace(s) == "" }) {
		return errors.New("contains: a blank entry would match every failure")
	}
	if len(r.Status) == 0 && len(r.Contains) == 0 && r.Regexp == "" && r.ProviderCode == "" && r.Func == nil {
		return errors.New("no condition: set status, contains, regexp or provider_code")
	}
	return nil
}

// apply returns the rule's code, or "" if the rule does not match.
func (r userRule) apply(f Facts) Code {
	inMessage := func(s string) bool { return strings.Contains(strings.ToLower(f.Message), strings.ToLower(s)) }
	isWanted := func(code string) bool { return strings.EqualFold(code, r.ProviderCode) }
	switch {
	case len(r.Status) > 0 && !slices.Contains(r.Status, f.Status),
		len(r.Contains) > 0 && !slices.ContainsFunc(r.Contains, inMessage),
		r.regexp != nil && !r.regexp.MatchString(f.Message),
		r.ProviderCode != "" && !slices.ContainsFunc(f.ProviderCodes, isWanted):
		return ""
	case r.Func != nil:
		code, _ := ParseCode(string(r.Func(f)))
		return code
	}
	return r.Code
}
