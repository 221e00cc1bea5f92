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

// Versioned returns the policy in force, and a
// version that changes with it or with the file. Workers that share a file agree on it.
func (s *Source) Versioned() (policy.Policy, string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refresh()
	return s.current.Policy.Clone(), s.version()
}

// Save writes p to the file, if there is one, and puts it in force. Unless
// version is empty it must be the current one. Save returns the new version.
func (s *Source) Save(p policy.Policy, version string) (string, error) {
	if err := s.Current().check(p); err != nil {
		return "", err
	}
	if s.path == "" {
		s.mu.Lock()
		defer s.mu.Unlock()
		if err := s.expect(version); err != nil {
			return "", err
		}
		s.current.Policy = p.Clone()
		return s.version(), nil
	}

	// The draft keeps other savers out. s.mu stays free, so that no call waits for the disk.
	draft, err := openDraft(s.path)
	if err != nil {
		return "", err
	}
	defer draft.discard()
	before, err := s.saveable(version)
	if err != nil {
		return "", err
	}
	text, next, err := s.edit(before, p)
	if err != nil {
		return "", err
	}
	if !bytes.Equal(text, before.text) {
		// An editor takes no lock, so look again at the last moment.
		if err := draft.commit(text, func() bool { return s.read().equal(before) }); err != nil {
			return "", err
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.seen, s.current, s.problem = reading{text: text}, next, nil
	return s.version(), nil
}

// saveable returns the file as it is, if it may be saved over.
func (s *Source) saveable(version string) (reading, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refresh()
	if err := s.expect(version); err != nil {
		return reading{}, err
	}
	if s.problem != nil {
		return reading{}, fmt.Errorf("%w: %s", ErrBroken, s.problem.Error()) // its field errors are not the caller's
	}
	return s.seen, nil
}

func (s *Source) edit(before reading, p policy.Policy) ([]byte, Config, error) {
	text := before.text
	if len(text) == 0 {
		text = []byte(newFileHeader)
	}
	text, err := s.base.rewrite(text, p)
	if err != nil {
		return nil, Config{}, err
	}
	if len(text) > MaxSize {
		return nil, Config{}, fmt.Errorf("%w: it would grow past %d KiB", ErrBroken, MaxSize>>10)
	}
	next, err := s.build(text)
	return text, next, err
}

func (s *Source) expect(version string) error {
	if version != "" && version != s.version() {
		return ErrChanged
	}
	return nil
}

func (s *Source) version() string {
	inForce, _ := json.Marshal(s.current.Policy) // a valid policy always marshals
	sum := sha256.Sum256(append(inForce, s.seen.text...))
	return fmt.Sprintf("%x", sum[:12])
}
