package config

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/llmretry/llmretry/internal/textfile"
	"github.com/llmretry/llmretry/policy"
)

const (
	// settleTime is how long a changed file must stay the same to count as saved.
	// Editors write in place, and half a file can be valid YAML.
	settleTime = 25 * time.Millisecond
	// pollInterval is how often [Source.Watch] reads the file. Unlike file
	// notifications, polling works through renames, symlinks and network mounts.
	pollInterval = 100 * time.Millisecond
	// maxReadWait is how long [Source.Latest] waits for a slow disk.
	maxReadWait = 250 * time.Millisecond
)

// Snapshot is a checked configuration. It does not change once it is made.
type Snapshot[P any] struct {
	Policy policy.Policy
	Pacing Pacing
	// Providers is what the source's build function made of the file.
	Providers P
	// Problem is why the file, as it is now, is not the one in force.
	Problem error

	file File
	seen reading
}

// Source serves the last good configuration. It is safe for concurrent use.
type Source[P any] struct {
	// Path is empty if there is no file.
	Path string

	base   File
	build  func(File) (P, error)
	logger *slog.Logger

	current atomic.Pointer[Snapshot[P]]
	reads   singleflight.Group
	// writing is taken to replace current. Readers never take it.
	writing sync.Mutex
}

// reading is the result of reading the file once.
type reading struct {
	text []byte
	err  error
}

func (r reading) equal(other reading) bool {
	return bytes.Equal(r.text, other.text) && fmt.Sprint(r.err) == fmt.Sprint(other.err)
}

// Open returns a source of base, overlaid with the file at path if that is not
// empty. An optional file may be missing until it first appears. build makes the
// providers from each version, and may refuse it.
func Open[P any](path string, optional bool, base File, build func(File) (P, error), logger *slog.Logger) (*Source[P], error) {
	base.folder = filepath.Dir(path)
	s := &Source[P]{Path: path, base: base, build: build, logger: logger}
	seen := s.read()
	if seen.err != nil && (!optional || !errors.Is(seen.err, fs.ErrNotExist)) {
		return nil, seen.err
	}
	first, err := s.parse(seen)
	if err != nil {
		return nil, err
	}
	s.current.Store(first)
	return s, nil
}

// Current returns the configuration that was last read. It never blocks, so workflow code may call it.
func (s *Source[P]) Current() *Snapshot[P] { return s.current.Load() }

// Latest reads the file first, which usually takes microseconds.
func (s *Source[P]) Latest() *Snapshot[P] {
	if s.Path != "" {
		select {
		case <-s.reads.DoChan("", func() (any, error) { s.reload(); return nil, nil }):
		case <-time.After(maxReadWait):
		}
	}
	return s.Current()
}

// Watch keeps [Source.Current] up to date until ctx ends.
func (s *Source[P]) Watch(ctx context.Context) {
	for ticks := time.Tick(pollInterval); s.Path != ""; {
		select {
		case <-ticks:
			s.Latest()
		case <-ctx.Done():
			return
		}
	}
}

// SetPolicy puts p in force, until the file next changes.
func (s *Source[P]) SetPolicy(p policy.Policy) error {
	s.Latest()
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.setPolicy(p)
}

func (s *Source[P]) setPolicy(p policy.Policy) error {
	next, err := s.withPolicy(p)
	if err == nil {
		s.current.Store(next)
	}
	return err
}

func (s *Source[P]) withPolicy(p policy.Policy) (*Snapshot[P], error) {
	current := s.Current()
	file := current.file
	file.Policy = p.Clone()
	next, err := s.check(file, current.seen)
	if err == nil {
		next.Problem = current.Problem
	}
	return next, err
}

func (s *Source[P]) reload() {
	s.writing.Lock()
	defer s.writing.Unlock()
	now := s.read()
	if now.equal(s.Current().seen) {
		return
	}
	time.Sleep(settleTime)
	if !s.read().equal(now) {
		return
	}
	next, err := s.parse(now)
	switch {
	case now.err != nil:
		err = now.err
	case len(now.text) == 0: // taken at its word, a truncated file would send the next call to the default provider
		err = fmt.Errorf("%s is empty; to go back to the defaults, leave a comment in it", s.Path)
	}
	if err != nil {
		next = new(*s.Current())
		next.seen, next.Problem = now, err
		s.logger.Error("Keeping the last good config", "error", err)
	} else {
		s.logger.Info("Reloaded the config", "file", s.Path)
	}
	s.current.Store(next)
}

func (s *Source[P]) read() reading {
	if s.Path == "" {
		return reading{}
	}
	text, err := textfile.Read(s.Path, MaxSize)
	return reading{text, err}
}

func (s *Source[P]) parse(r reading) (next *Snapshot[P], err error) {
	file, err := s.base.over(r.text)
	if err != nil {
		err = withHint(err, r.text)
	} else {
		next, err = s.check(file, r)
	}
	if err != nil && len(r.text) > 0 {
		err = fmt.Errorf("%s: %w", s.Path, err)
	}
	return next, err
}

func (s *Source[P]) check(file File, seen reading) (*Snapshot[P], error) {
	providers, err := s.build(file)
	if err = errors.Join(file.Policy.Validate(), file.Pacing.validate(), err); err != nil {
		return nil, err
	}
	return &Snapshot[P]{Policy: file.Policy, Pacing: file.Pacing, Providers: providers, file: file, seen: seen}, nil
}
