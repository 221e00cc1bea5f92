package classify

import "strings"

// This file removes the parts of a message that do not state the cause of the failure.

// These phrases start a clause that warns of what could happen, or guesses at the cause.
var (
	warnings = []string{
		"may lead", "may cause", "may result", "can lead", "can cause", "can result", "could lead", "could cause", "could result",
		"might lead", "might cause", "would cause", "will cause", "to avoid", "to prevent", "otherwise", "可能导致", "以免", "否则",
	}
	guesses = []string{
		"may be", "may have", "might", "could be", "maybe", "perhaps", "possibly", "whether", "if ",
		"check that", "check your", "make sure", "ensure", "可能是", "是否", "请检查", "请确认",
	}
)

// withoutClauses removes each clause that starts with one of the openers, up to the next punctuation.
func withoutClauses(text string, openers []string) string {
	var kept strings.Builder
	for i := 0; i < len(text); {
		if atWordStart(text, i) && startsWithAny(text[i:], openers) {
			i += clauseLength(text[i:])
			continue
		}
		kept.WriteByte(text[i])
		i++
	}
	return kept.String()
}

func startsWithAny(text string, prefixes []string) bool {
	for _, prefix := range prefixes {
		if len(text) >= len(prefix) && text[0]|0x20 == prefix[0]|0x20 && strings.EqualFold(text[:len(prefix)], prefix) {
			return true
		}
	}
	return false
}

func clauseLength(text string) int {
	for i, r := range text {
		if strings.ContainsRune(",;:，；：。", r) || strings.HasPrefix(text[i:], ". ") {
			return i
		}
	}
	return len(text)
}

// withoutQuotedNames removes quoted names such as 'get_rate_limit', which the caller chose. It keeps the
// values of a printed object and the names of errors, which come from the upstream.
func withoutQuotedNames(text string) string {
	var kept strings.Builder
	for {
		open := strings.IndexAny(text, "'\"`")
		if open < 0 {
			return kept.String() + text
		}
		before, quote := text[:open], text[open:open+1]
		kept.WriteString(before + quote)
		text = text[open+1:]
		name, rest, closed := strings.Cut(text, quote)
		if !closed || strings.Contains(name, " ") {
			continue
		}
		lower := strings.ToLower(name)
		if strings.TrimSpace(before) == ":" || strings.HasSuffix(lower, "error") || strings.HasSuffix(lower, "exceeded") {
			kept.WriteString(name)
		}
		kept.WriteString(quote)
		text = rest
	}
}

var clauseEnds = strings.NewReplacer(", ", "\n", ": ", "\n", "; ", "\n", " - ", "\n", "，", "\n", "：", "\n")

// inOneClause stops c from matching across punctuation, so that "no balance, service down" is not read as
// "balance service down".
func inOneClause(c condition) condition {
	return c.and(func(e *evidence) bool { return c(e.withMessage(clauseEnds.Replace(e.searched))) })
}
