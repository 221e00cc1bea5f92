package config

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/llmretry/llmretry/policy"
)

// The reasons, besides an invalid policy, for which [Source.Save] refuses.
var (
	ErrChanged  = errors.New("someone else has changed the config since it was read")
	ErrBroken   = errors.New("the config file must be mended by hand first")
	ErrReadOnly = errors.New("the config file is read-only")
)

const newFileHeader = "# llmretry's config. A key that is left out has its default.\n"

// Version changes with the policy in force and with the file. Workers that share a file agree on it.
func (s *Snapshot[P]) Version() string {
	inForce, _ := json.Marshal(s.Policy) // a valid policy always marshals
	sum := sha256.Sum256(append(inForce, s.seen.text...))
	return fmt.Sprintf("%x", sum[:12])
}

// Save writes p to the file, if there is one, and puts it in force. Unless
// version is empty it must be the current one. Save returns the new version.
func (s *Source[P]) Save(p policy.Policy, version string) (string, error) {
	s.Latest()
	if _, err := s.withPolicy(p); err != nil {
		return "", err
	}
	if s.Path == "" {
		s.writing.Lock()
		defer s.writing.Unlock()
		if version != "" && version != s.Current().Version() {
			return "", ErrChanged
		}
		err := s.setPolicy(p)
		return s.Current().Version(), err
	}

	file, err := lockFile(s.Path)
	if err != nil {
		return "", err
	}
	defer file.unlock()
	s.reload()
	before := s.Current()
	next, err := s.edit(before, p, version)
	if err != nil {
		return "", err
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	if !bytes.Equal(next.seen.text, before.seen.text) {
		// An editor takes no lock, so look again at the last moment.
		if err := file.replace(next.seen.text, func() bool { return s.read().equal(before.seen) }); err != nil {
			return "", err
		}
	}
	s.current.Store(next)
	return next.Version(), nil
}

// edit returns the configuration with the file's text changed to say p.
func (s *Source[P]) edit(before *Snapshot[P], p policy.Policy, version string) (*Snapshot[P], error) {
	switch {
	case version != "" && version != before.Version():
		return nil, ErrChanged
	case before.Problem != nil:
		return nil, fmt.Errorf("%w: %s", ErrBroken, before.Problem.Error()) // its field errors are not the caller's
	}
	text := before.seen.text
	if len(text) == 0 {
		text = []byte(newFileHeader)
	}
	text, err := s.base.rewrite(text, p)
	if err != nil {
		return nil, err
	}
	if len(text) > MaxSize {
		return nil, fmt.Errorf("%w: it would grow past %d KiB", ErrBroken, MaxSize>>10)
	}
	return s.parse(reading{text: text})
}
