// Package provider talks to LLM providers. It is the only package that has their
// URLs and keys, and it redacts the keys from everything that it returns.
package provider

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/config"
	"github.com/llmretry/llmretry/policy"
)

// Set is a worker's providers, with the classifier for their failures. Only
// the keys that it redacts change once it is made.
type Set struct {
	// Classifier has the user's rules in front of its own.
	Classifier *classify.Classifier

	endpoints []*Endpoint
	keyring   *Keyring
	// secrets and possibleSecrets are the endpoints' own, which do not change.
	secrets, possibleSecrets []string
	lastRedactor             atomic.Pointer[keyedRedactor]
}

// keyedRedactor hides a set's own secrets and these recent keys.
type keyedRedactor struct {
	redactor
	keys *recentKeys
}

// NewSet returns a set with a keyring of its own.
func NewSet(file config.File) (*Set, error) { return new(Keyring).NewSet(file) }

// NewSet reads the environment, and checks everything in the file that names a
// provider. With no providers there is one, from OPENAI_BASE_URL and OPENAI_API_KEY.
func (k *Keyring) NewSet(file config.File) (*Set, error) {
	classifier, err := classify.New(file.Rules...)
	if err != nil {
		return nil, err
	}
	s := &Set{Classifier: classifier, keyring: k}
	if len(file.Providers) == 0 {
		file.Providers = []config.Provider{{Name: config.DefaultProvider}}
	}
	// A wrapped activity is likely to use the usual key, whatever the providers do.
	s.secrets = []string{env("OPENAI_API_KEY")}
	for _, p := range file.Providers {
		e, err := newEndpoint(p)
		if err != nil {
			return nil, fmt.Errorf("provider %q: %w", p.Name, err)
		}
		if s.named(e.Name) != nil {
			return nil, fmt.Errorf("provider %q is defined twice", e.Name)
		}
		e.set, s.endpoints = s, append(s.endpoints, e)
		s.secrets, s.possibleSecrets = append(s.secrets, e.secrets...), append(s.possibleSecrets, e.possibleSecrets...)
	}
	s.lastRedactor.Store(&keyedRedactor{redactor: newRedactor(s.secrets, s.possibleSecrets)})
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

// OtherAPIs maps each provider that does not speak OpenAI's API to the one that it
// does. The default provider is under the empty name as well.
func (s *Set) OtherAPIs() map[string]string {
	apis := map[string]string{}
	for _, name := range append(s.Names(), "") {
		if e, _ := s.Endpoint(name); e.API != "" {
			apis[name] = e.API
		}
	}
	return apis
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
		err = errors.Join(err, e.Ready())
	}
	return err
}

func (s *Set) redactor() redactor { return s.redactorWith(s.keyring.recent.Load()) }

// redactorWith makes a new redactor only when the keys have changed.
func (s *Set) redactorWith(keys *recentKeys) redactor {
	last := s.lastRedactor.Load()
	if last.keys != keys {
		last = &keyedRedactor{newRedactor(slices.Concat(s.secrets, keys.all()), s.possibleSecrets), keys}
		s.lastRedactor.Store(last)
	}
	return last.redactor
}

// Redact hides every configured secret in text, and anything shaped like a key.
func (s *Set) Redact(text string) string { return s.redactor().message(text) }

// RedactAnswer hides the configured secrets in an answer, and changes nothing else.
func (s *Set) RedactAnswer(body []byte) []byte { return s.redactor().answer(body) }

// RedactFailure returns a copy of f that is safe to store and to show. It returns nil for nil.
func (s *Set) RedactFailure(f *classify.Failure) *classify.Failure { return s.redactor().failure(f) }
