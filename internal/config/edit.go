package config

import (
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	// yamlLine ends where the YAML library counts a new line.
	yamlLine = regexp.MustCompile(`[^\r\n\x{85}\x{2028}\x{2029}]*(?:\r\n|[\r\n\x{85}\x{2028}\x{2029}])`)
	// betweenEntries matches a blank line, a document marker or a comment.
	betweenEntries = regexp.MustCompile(`^\s*(---|\.\.\.)?\s*(#|$)`)
)

// setKey returns text with one key set. The YAML library does not write back
// blank lines or spacing, so only the entry that changes goes through it.
func setKey(text string, path []string, value *yaml.Node) (string, error) {
	newline := "\n"
	if strings.Contains(text, "\r\n") {
		newline = "\r\n"
	}
	if !strings.HasSuffix(text, "\n") {
		text += newline
	}
	var root yaml.Node
	// The library takes a CRLF after a comment for two line ends.
	if err := yaml.Unmarshal([]byte(strings.ReplaceAll(text, "\r\n", "\n")), &root); err != nil {
		return "", err
	}
	lines := yamlLine.FindAllString(text, -1)
	e := entry{node: &yaml.Node{}, path: path, start: len(lines), end: len(lines), step: 2}
	if len(root.Content) > 0 && root.Content[0].Kind == yaml.MappingNode {
		e = findEntry(root.Content[0], path, lines)
	} else if i := slices.Index(lines, "..."+newline); i >= 0 {
		e.start, e.end = i, i
	}
	setPath(e.node, e.path, value)

	var encoded strings.Builder
	encoder := yaml.NewEncoder(&encoded)
	if encoder.SetIndent(max(e.step, 2)); e.step == 0 {
		encoder.CompactSeqIndent()
	}
	if err := encoder.Encode(e.node); err != nil {
		return "", err
	}
	edited := restoreComments(encoded.String(), lines[e.start:e.end], strings.Repeat(" ", e.indent))
	return strings.Join(slices.Replace(lines, e.start, e.end, strings.ReplaceAll(edited, "\n", newline)), ""), nil
}

// entry is the part of a file that is written again to set a key.
type entry struct {
	node         *yaml.Node // a mapping of what is in lines[start:end]
	path         []string   // the key, from node
	start, end   int
	indent, step int // of its first line, and from that to the next level
}

// findEntry returns the innermost entry on path that has lines of its own, or
// an empty one at the end of the section that lacks the key.
func findEntry(mapping *yaml.Node, path, lines []string) entry {
	end := len(lines)
	for end > 1 && betweenEntries.MatchString(lines[end-1]) {
		end--
	}
	if !isBlock(mapping) { // the whole file is in braces, and would be written as one line
		return entry{&yaml.Node{Kind: yaml.MappingNode, Content: mapping.Content}, path, mapping.Line - 1, end, 0, 2}
	}
	e := entry{&yaml.Node{Kind: yaml.MappingNode}, path, end, end, mapping.Content[0].Column - 1, 2}
	i := indexOf(mapping, path[0])
	if i < 0 {
		return e
	}
	if i+2 < len(mapping.Content) { // leave out the entries after it
		return findEntry(&yaml.Node{Content: mapping.Content[:i+2]}, path, lines[:mapping.Content[i+2].Line-1])
	}
	key, value := mapping.Content[i], mapping.Content[i+1]
	if len(path) > 1 && isBlock(value) {
		return findEntry(value, path[1:], lines)
	}
	if isBlock(value) && value.Anchor == "" {
		e.step = value.Column - key.Column
	}
	e.start, e.node.Content = key.Line-1, []*yaml.Node{key, value}
	key.HeadComment = "" // the comments above and below stay where they are, as lines
	dropLastFootComments(e.node)
	return e
}

func dropLastFootComments(node *yaml.Node) {
	node.FootComment = ""
	if n := len(node.Content); n > 0 {
		if node.Kind == yaml.MappingNode {
			node.Content[n-2].FootComment = ""
		}
		dropLastFootComments(node.Content[n-1])
	}
}
