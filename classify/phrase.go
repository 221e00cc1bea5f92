package classify

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// How many bytes a phrase may skip at " * ", " ~ " and " + ".
const maxGap, nearGap, shortGap = 56, 30, 14

// words is text normalized for matching: lower case, without punctuation, with a space after each word and
// a newline after each sentence. "RateLimitError", "rate_limit_error" and "rate-limit error" all become
// "rate limit error ".
type words struct {
	text string
	// starts is a Bloom filter of the words' prefixes. It rules out most phrases without a search.
	starts [64]uint64
}

var spelling = strings.NewReplacer("n't", " not", "n’t", " not", `\n`, "\n", ". ", "\n", "。", "\n", "\u00a0", " ")

// idioms replaces expressions whose words would match the wrong rule: a thinking budget is not money.
var idioms = strings.NewReplacer(
	"thinking budget", "effort", "reasoning budget", "effort", "budget tokens", "effort", "retry budget", "retries",
	"load balance", "routing", "no credits were", "none were", "frequency penalty", "penalty", "频率惩罚", "惩罚",
	"took too long", "timed out", "taking too long", "timed out",
	"internal error algo", "algo", // Alibaba's prefix for errors of every kind
)

func newWords(s string) words {
	s = spelling.Replace(s)
	out := make([]byte, 0, len(s)+len(s)/4)
	endWord := func() {
		if n := len(out); n > 0 && out[n-1] != ' ' && out[n-1] != '\n' {
			out = append(out, ' ')
		}
	}
	for i := range len(s) {
		c := s[i]
		if i > 0 && startsNewWord(s, i) {
			endWord()
		}
		switch {
		case isUpper(c):
			out = append(out, c+'a'-'A')
		case isAlnum(c), c >= utf8.RuneSelf:
			out = append(out, c)
		case c == '\n':
			endWord()
			out = append(out, c)
		default:
			endWord()
		}
	}
	endWord()

	w := words{text: idioms.Replace(string(out))}
	for i := 0; i+3 <= len(w.text); i++ {
		if atWordStart(w.text, i) {
			m := hashPrefix(w.text[i:])
			w.starts[m/64] |= 1 << (m % 64)
		}
	}
	return w
}

// startsNewWord finds the word boundaries in "camelCase", "APIError" and "模型gpt".
func startsNewWord(s string, i int) bool {
	before, c := s[i-1], s[i]
	if isUpper(c) {
		return !isUpper(before) || i+1 < len(s) && isLower(s[i+1])
	}
	return (before < utf8.RuneSelf) != (c < utf8.RuneSelf)
}

// atWordStart counts every character of a script without spaces as the start of a word.
func atWordStart(text string, i int) bool {
	return i == 0 || !isAlnum(text[i-1]) && utf8.RuneStart(text[i])
}

// prefixHash is a 12-bit hash of a word's first three bytes.
type prefixHash uint16

func hashPrefix(word string) prefixHash {
	return prefixHash((uint32(word[0]) | uint32(word[1])<<8 | uint32(word[2])<<16) * 2654435761 >> 20)
}

func isUpper(c byte) bool { return 'A' <= c && c <= 'Z' }
func isLower(c byte) bool { return 'a' <= c && c <= 'z' }
func isAlnum(c byte) bool { return isLower(c) || isUpper(c) || '0' <= c && c <= '9' }

// phrase is a pattern over words: a list of steps within one sentence. It is written as
//
//	"insufficient|not enough * balance|fund"
//
// where "|" separates alternatives, " * " skips a few words and " + " skips one or two. Two steps joined
// by " ~ " must be near each other, in either order. An alternative matches the start of a word, or the
// whole word if it ends in "$". Regular expressions could do the same, but are about 100 times slower.
type phrase []step

type step struct {
	alternatives []string
	// hashes are the alternatives' bits in [words.starts].
	hashes []prefixHash
	// gap is how many bytes may be skipped before the step.
	gap int
}

// These join two groups of terms into a pattern.
func near(a, b string) string              { return a + " ~ " + b }
func followedBy(a, b string) string        { return a + " * " + b }
func closelyFollowedBy(a, b string) string { return a + " + " + b }

func parsePhrases(patterns []string) (phrases []phrase) {
	for _, pattern := range patterns {
		if a, b, eitherOrder := strings.Cut(pattern, " ~ "); eitherOrder {
			first, second := newStep(a, nearGap), newStep(b, nearGap)
			phrases = append(phrases, phrase{first, second}, phrase{second, first})
			continue
		}
		var p phrase
		for part := range strings.SplitSeq(pattern, " * ") {
			gap := maxGap
			for alternatives := range strings.SplitSeq(part, " + ") {
				p, gap = append(p, newStep(alternatives, gap)), shortGap
			}
		}
		phrases = append(phrases, p)
	}
	return phrases
}

func newStep(alternatives string, gap int) step {
	s := step{alternatives: strings.Split(strings.ReplaceAll(alternatives, "$", " "), "|"), gap: gap}
	for _, word := range s.alternatives {
		s.hashes = append(s.hashes, hashPrefix(word))
	}
	return s
}

func (w *words) hasAny(phrases []phrase) bool {
	return w.text != "" && slices.ContainsFunc(phrases, func(p phrase) bool { return w.has(p, 0, len(w.text)) })
}

// has reports whether the phrase starts within text[from:to].
func (w *words) has(p phrase, from, to int) bool {
	for i, m := range p[0].hashes {
		if w.starts[m/64]&(1<<(m%64)) != 0 && w.find(p[0].alternatives[i], p[1:], from, to) {
			return true
		}
	}
	return false
}

// find reports whether word starts within text[from:to] and is followed by the steps of rest.
func (w *words) find(word string, rest phrase, from, to int) bool {
	window := w.text[:min(to+len(word), len(w.text))]
	for {
		i := strings.Index(window[from:], word)
		if i < 0 {
			return false
		}
		from += i
		if atWordStart(w.text, from) && w.follows(rest, from+len(word)) {
			return true
		}
		from++
	}
}

func (w *words) follows(rest phrase, from int) bool {
	if len(rest) == 0 {
		return true
	}
	gap, _, _ := strings.Cut(w.text[from:min(from+rest[0].gap, len(w.text))], "\n")
	return w.has(rest, from, from+len(gap))
}
