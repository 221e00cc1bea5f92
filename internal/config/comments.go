package config

import (
	"regexp"
	"slices"
	"strings"
)

// commentPattern matches quoted strings too, to skip a # inside one.
var commentPattern = regexp.MustCompile(`(?:^|[\s\[{,])(?:"(?:[^"\\]|\\.)*"|'(?:[^']|'')*')|(?:^|\s)(#[^\r\n]*)`)

// restoreComments indents an encoded entry, and puts back what the encoder lost
// of its old lines: the column of each comment, the blank lines, and the
// comments that have no place left, which go above the entry.
func restoreComments(encoded string, old []string, indent string) string {
	var lost []string
	column, afterBlank := map[string]int{}, map[string]bool{}
	for i, line := range old {
		id := strings.TrimSpace(line) // a line is known by its comment, if it has one
		for _, m := range commentPattern.FindAllStringSubmatch(line, -1) {
			if m[1] != "" {
				id, lost, column[m[1]] = m[1], append(lost, m[1]), strings.LastIndex(line, m[1])
			}
		}
		afterBlank[id] = i > 0 && strings.TrimSpace(old[i-1]) == ""
	}
	var above, entry string
	for line := range strings.SplitSeq(encoded, "\n") {
		id := strings.TrimSpace(line)
		if id == "" {
			continue
		}
		line = indent + line
		if i := slices.IndexFunc(lost, func(c string) bool { return strings.HasSuffix(" "+line, " "+c) }); i >= 0 {
			id = lost[i]
			lost = slices.Delete(lost, i, i+1)
			code := strings.TrimSuffix(line, id)
			line = code + strings.Repeat(" ", max(0, column[id]-len(code))) + id
		}
		if afterBlank[id] {
			entry += "\n"
		}
		entry += line + "\n"
	}
	for _, comment := range lost {
		above += indent + comment + "\n"
	}
	return above + entry
}
