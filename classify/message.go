package classify

import (
	"regexp"
	"strings"
	"unicode"

	"golang.org/x/net/html"
)

const maxMessage = 2 << 10

var (
	urlUserinfo = regexp.MustCompile(`://[^\s/?#"]*@`)
	urlQuery    = regexp.MustCompile(`(/[^\s?"<>]*)\?[^\s"<>]+`)
)

// sanitize makes text safe for a log or a terminal: one line of valid UTF-8 without control characters, at
// most maxMessage long, and without the parts of a URL that can contain keys.
func sanitize(text string) string {
	// Keep twice the limit at first, so that a URL that crosses the limit is still recognised.
	text = strings.Join(strings.FieldsFunc(clip(text, 2*maxMessage), func(r rune) bool {
		return unicode.IsSpace(r) || unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.Is(unicode.Bidi_Control, r)
	}), " ")
	if strings.Contains(text, "@") {
		text = urlUserinfo.ReplaceAllString(text, "://")
	}
	if strings.Contains(text, "?") {
		text = withoutQueries(text)
	}
	return shorten(text)
}

// shorten cuts text to maxMessage, between words if it can. If the provider echoed an API key, half of it
// could not be recognised and redacted.
func shorten(text string) string {
	const longestKey = 512
	if len(text) <= maxMessage {
		return text
	}
	if space := strings.LastIndexByte(text[:maxMessage+1], ' '); space > maxMessage-longestKey {
		return text[:space]
	}
	return clip(text, maxMessage)
}

// withoutQueries runs the expression on the few words that can match, since it is slow on a whole message.
func withoutQueries(text string) string {
	words := strings.Split(text, " ")
	for i, word := range words {
		if strings.Contains(word, "?") {
			words[i] = urlQuery.ReplaceAllString(word, "$1")
		}
	}
	return strings.Join(words, " ")
}

// clip cuts text to at most limit bytes of valid UTF-8.
func clip(text string, limit int) string {
	return strings.ToValidUTF8(text[:min(len(text), limit)], "")
}

func trimBody(body string) string { return strings.TrimSpace(strings.TrimPrefix(body, "\ufeff")) }

func isHTML(body string) bool {
	start := strings.ToLower(body[:min(len(body), 16)])
	for _, tag := range []string{"<!doctype", "<!--", "<html", "<head", "<body", "<title", "<h1", "<meta", "<script"} {
		if strings.HasPrefix(start, tag) {
			return true
		}
	}
	return false
}

// pageText returns the text that a browser would show, and its first text node, which is usually the
// title.
func pageText(page string) (title, text string) {
	var all strings.Builder
	tokens := html.NewTokenizer(strings.NewReader(page))
	for hidden := false; all.Len() < maxMessage; {
		switch tokens.Next() {
		case html.ErrorToken:
			return title, all.String()
		case html.StartTagToken:
			name, _ := tokens.TagName()
			hidden = string(name) == "script" || string(name) == "style" || string(name) == "noscript"
		case html.TextToken:
			if run := strings.TrimSpace(string(tokens.Text())); !hidden && run != "" && run != title {
				all.WriteString(run + " ")
				if title == "" {
					title = run
				}
			}
		default:
			hidden = false
		}
	}
	return title, all.String()
}
