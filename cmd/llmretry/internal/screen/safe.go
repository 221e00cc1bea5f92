package screen

import (
	"fmt"
	"strings"
	"unicode"
)

// Safe returns text that a terminal can only show, never obey. Control
// characters other than line ends and tabs are spelled as JSON spells them, so
// JSON keeps its meaning. It keeps no state, and may be given a stream in pieces.
func Safe(text string) string {
	var safe strings.Builder
	for _, r := range text {
		switch {
		case r == '\r': // Before a line feed it adds nothing, and alone it overwrites the line.
		case r != '\n' && r != '\t' && unicode.IsControl(r), reorders(r):
			fmt.Fprintf(&safe, `\u%04x`, r)
		default:
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

// OneLine is [Safe] for a place that must stay one line.
func OneLine(text string) string { return Safe(lineBreaks.Replace(text)) }

var lineBreaks = strings.NewReplacer("\r\n", " ", "\n", " ", "\r", " ", "\t", " ", "\u2028", " ", "\u2029", " ")

// reorders reports the marks that change the order in which other text is shown.
func reorders(r rune) bool { return '\u202a' <= r && r <= '\u202e' || '\u2066' <= r && r <= '\u2069' }
