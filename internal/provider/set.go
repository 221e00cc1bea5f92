// Package provider talks to LLM providers. It is the only package that has their
// URLs and keys, and it redacts the keys from everything that it returns.
package provider

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/config"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

// Set is a worker's providers, with the classifier for their failures. It does
// not change once it is made.
type Set struct {
	// Classifier has the user's rules in front of its own.
	Classifier *classify.Classifier

	endpoints []*Endpoint
	redactor  redactor
}

// NewSet reads the environment, and checks everything in the file that names a
// provider. With no providers there is one, from OPENAI_BASE_URL and OPENAI_API_KEY.
func NewSet(file config.File) (*Set, error) {
	classifier, err := classify.New(file.Rules...)
	if err != nil {
		return nil, err
	}
	s := &Set{Classifier: classifier}
	if len(file.Providers) == 0 {
		file.Providers = []config.Provider{{Name: config.DefaultProvider}}
	}
	// A wrapped activity is likely to use the usual key, whatever the providers do.
	secrets := []string{env("OPENAI_API_KEY")}
	var possibleSecrets []string
	for _, p := range file.Providers {
		e, err := newEndpoint(p)
		if err != nil {
			return nil, fmt.Errorf("provider %q: %w", p.Name, err)
		}
		if s.named(e.Name) != nil {
			return nil, fmt.Errorf("provider %q is defined twice", e.Name)
		}
		e.set, s.endpoints = s, append(s.endpoints, e)
		secrets, possibleSecrets = append(secrets, e.secrets...), append(possibleSecrets, e.possibleSecrets...)
	}
	s.redactor = newRedactor(secrets, possibleSecrets)
	for i, limit := range file.Pacing.Limits {
		if _, err := s.Endpoint(limit.Provider); err != nil {
			return nil, fmt.Errorf("pacing.limits[%d]: %w", i, err)
		}
	}
	return s, s.CheckFailover(file.Policy)
}

// CheckFailover returns [policy.FieldErrors] if p fails over to an unknown provider.
func (s *Set) CheckFailover(p policy.Policy) error {
	for i, target := range p.Failover {
		if _, err := s.Endpoint(target.Provider); err != nil {
			return policy.FieldErrors{{Field: fmt.Sprintf("failover[%d].provider", i), Message: err.Error()}}
		}
	}
	return nil
}

// Endpoint returns the named provider. An empty name is the one named "default", or else the first.
func (s *Set) Endpoint(name string) (*Endpoint, error) {
	if name == "" {
		return cmp.Or(s.named(config.DefaultProvider), s.endpoints[0]), nil
	}
	if e := s.named(name); e != nil {
		return e, nil
	}
	return nil, fmt.Errorf("no provider is named %.60q; the worker has %s", name, strings.Join(s.Names(), ", "))
}

func (s *Set) named(name string) *Endpoint {
	if i := slices.IndexFunc(s.endpoints, func(e *Endpoint) bool { return e.Name == name }); i >= 0 {
		return s.endpoints[i]
	}
	return nil
}

// Names lists the providers in order.
func (s *Set) Names() (names []string) {
	for _, e := range s.endpoints {
		names = append(names, e.Name)
	}
	return names
}

// Ready returns an error for each provider that lacks its key.
func (s *Set) Ready() (err error) {
	for _, e := range s.endpoints {
		err = errors.Join(err, e.Unready)
	}
	return err
}

// Redact hides every configured secret in text, and anything shaped like a key.
func (s *Set) Redact(text string) string { return s.redactor.message(text) }

// RedactAnswer hides the configured secrets in an answer, and changes nothing else.
func (s *Set) RedactAnswer(body []byte) []byte { return s.redactor.answer(body) }

// RedactFailure returns a copy of f that is safe to store and to show. It returns nil for nil.
func (s *Set) RedactFailure(f *classify.Failure) *classify.Failure {
	if f == nil {
		return nil
	}
	safe := *f
	safe.Message, safe.RequestID, safe.Reason = wire.Clip(s.Redact(f.Message), 2<<10), s.Redact(f.RequestID), s.Redact(f.Reason)
	return &safe
}
