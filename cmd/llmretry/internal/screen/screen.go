// Package screen writes to standard output and error, whether or not they are a
// terminal, and keeps other people's text from controlling one.
package screen

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"text/tabwriter"

	"github.com/mattn/go-runewidth"
	"golang.org/x/term"
)

// Style is how text looks on a terminal.
type Style string

// The styles, as SGR parameters.
const (
	Plain  Style = ""
	Bold   Style = "1"
	Dim    Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
)

const eraseLine = "\r\x1b[K"

// Screen is one output. It is safe for concurrent use. Everything that it
// writes goes through [Safe], but for data that is not going to a terminal.
type Screen struct {
	file            *os.File
	terminal, color bool

	mu sync.Mutex
	// status is the line that the next write erases.
	status  string
	midLine bool
	err     error
}

// New returns the Screen that writes to file.
func New(file *os.File) *Screen {
	terminal := term.IsTerminal(int(file.Fd()))
	return &Screen{file: file, terminal: terminal, color: terminal && !dumb() && os.Getenv("NO_COLOR") == ""}
}

func dumb() bool { return os.Getenv("TERM") == "dumb" }

// Terminal reports whether a person is reading.
func (s *Screen) Terminal() bool { return s.terminal }

// Redraws reports whether [Screen.Status] shows anything.
func (s *Screen) Redraws() bool { return s.terminal && !dumb() }

// Linef writes one line.
func (s *Screen) Linef(style Style, format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.endLine()
	s.write(s.styled(style, OneLine(fmt.Sprintf(format, args...))) + "\n")
}

// Text writes a piece of running text.
func (s *Screen) Text(style Style, text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if text = Safe(text); text != "" {
		s.write(s.styled(style, text))
		s.midLine = !strings.HasSuffix(text, "\n")
	}
}

// EndLine finishes a line of running text, or erases the status line.
func (s *Screen) EndLine() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.endLine()
}

// Status shows a line until the next write replaces it.
func (s *Screen) Status(text string) {
	if !s.Redraws() {
		return
	}
	// A line that wraps could not be erased.
	width, _, _ := term.GetSize(int(s.file.Fd()))
	text = runewidth.Truncate(OneLine(text), cmp.Or(width, 80)-1, "…")
	s.mu.Lock()
	defer s.mu.Unlock()
	if text != s.status && !s.midLine {
		s.write(s.styled(Dim, text))
		s.status = text
	}
}

// Data writes text exactly as it is, unless it is for a terminal.
func (s *Screen) Data(text string) {
	if s.terminal {
		s.Text(Plain, text)
		s.EndLine()
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.write(text)
}

// JSON writes a value on one line.
func (s *Screen) JSON(value any) error {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	s.Data(line.String())
	return s.Err()
}

// Table writes rows in aligned columns.
func (s *Screen) Table(indent string, rows [][]string) {
	var table strings.Builder
	columns := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = OneLine(cell)
		}
		_, _ = io.WriteString(columns, indent+strings.Join(cells, "\t")+"\n") // Writing to memory cannot fail.
	}
	_ = columns.Flush()
	s.Text(Plain, table.String())
}

// Err returns the first error in writing, such as a full disk.
func (s *Screen) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

func (s *Screen) endLine() {
	if s.midLine {
		s.write("\n")
	}
	s.write("")
}

func (s *Screen) write(text string) {
	if s.status != "" {
		text = eraseLine + text
	}
	s.status, s.midLine = "", false
	if text != "" && s.err == nil {
		_, s.err = s.file.WriteString(text)
	}
}

func (s *Screen) styled(style Style, text string) string {
	if style == Plain || !s.color {
		return text
	}
	return "\x1b[" + string(style) + "m" + text + "\x1b[0m"
}
