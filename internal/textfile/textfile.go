// Package textfile reads text files in UTF-8 or UTF-16, up to a size limit.
package textfile

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrTooLarge means that a file is longer than its reader allows.
var ErrTooLarge = errors.New("it is over the limit")

// Read returns a file's text as UTF-8, or refuses one of more than limit bytes.
func Read(path string, limit int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := ReadAll(file, limit)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}

// ReadAll is [Read] for a stream. A byte-order mark, which Windows tools
// write, selects UTF-8 or UTF-16 and is dropped.
func ReadAll(r io.Reader, limit int) ([]byte, error) {
	decoded := transform.NewReader(r, unicode.BOMOverride(encoding.Nop.NewDecoder()))
	text, err := io.ReadAll(io.LimitReader(decoded, int64(limit)+1))
	if err == nil && len(text) > limit {
		return nil, fmt.Errorf("%w of %d KiB", ErrTooLarge, limit>>10)
	}
	return text, err
}
