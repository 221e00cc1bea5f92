package classify

import (
	"cmp"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/llmretry/llmretry/internal/ratelimit"
)

// evidence is a failure parsed into the forms that the rules match against.
type evidence struct {
	Facts
	envelope
	// causeStatus is the innermost status: the upstream's if a gateway quotes one, or else the response's.
	causeStatus int
	// searched is the message without its URLs or any quoted part of the request.
	searched string
	// lower is the message in lower case, and links are its URLs.
	lower, links string
	// messageWords are the words of searched, and codeWords those of ProviderCodes.
	messageWords, codeWords words
	wait                    time.Duration
	webPage, blank          bool
}

func newEvidence(r Response) *evidence {
	e := &evidence{Facts: Facts{Response: r}}
	e.hints = ratelimit.ReadHeader(r.Header)
	if kind, _, _ := strings.Cut(r.Header.Get("X-Amzn-Errortype"), ":"); kind != "" {
		e.codes = append(e.codes, kind)
	}

	body := trimBody(string(r.Body[:min(len(r.Body), maxBody)]))
	e.blank, e.webPage = body == "", isHTML(body)
	if e.webPage {
		// Only the title is searched, because the rest of an error page lists every possible cause.
		title, text := pageText(body)
		e.setMessage(text, title)
	} else {
		e.readText(body, 0)
		text := strings.Join(e.messages, ": ")
		if text == "" && len(e.codes) == 0 && !successful(r.Status) && strings.Contains(body, `":`) {
			text = body // JSON under keys that are not known here
		}
		e.setMessage(text, text)
	}
	return e
}

// setMessage derives the remaining fields from the message and the part of it that rules should search.
func (e *evidence) setMessage(message, searched string) {
	e.ProviderCodes = e.codes
	e.Message = sanitize(message)
	if searched == message {
		searched = e.Message
	} else {
		searched = sanitize(searched)
	}
	searched, e.links = splitLinks(withoutEcho(searched))
	if e.Message == "" {
		e.Message = e.statusLine()
	}
	e.lower = strings.ToLower(e.Message)
	e.searched, e.messageWords = searched, newWords(searched)
	e.codeWords = newWords(clip(strings.Join(e.codes, "\n"), maxMessage))
	e.causeStatus = cmp.Or(quotedStatus(searched), e.innerStatus, e.Status)
	e.requestID = clip(sanitize(cmp.Or(e.RequestID(), e.requestID)), maxIDLength)
	e.wait = max(e.hints.RetryAfter(), e.hints.ParseWait(e.waitInMessage()))
}

// statusLine is used as the message when the provider gave none.
func (e *evidence) statusLine() string {
	switch {
	case e.Status == 0:
		return sanitize(strings.Join(e.codes, ", "))
	case e.blank && successful(e.Status):
		return "empty response: the body is blank"
	case e.Status/100 == 5 && http.StatusText(e.Status) == "":
		return e.Error() + " Server Error"
	case len(e.codes) > 0:
		return sanitize(e.Error() + ": " + strings.Join(e.codes, ", "))
	}
	return e.Error()
}

// withoutEcho cuts a message where a validator starts to quote the prompt, which could match any rule.
func withoutEcho(message string) string {
	return cutAtAny(message, "'input':", `"input":`, "input_value=", "failed_generation", "raw='", "; messages = ")
}

func cutAtAny(text string, markers ...string) string {
	for _, marker := range markers {
		text, _, _ = strings.Cut(text, marker)
	}
	return text
}

// splitLinks removes the URLs from a message and leaves only their schemes, because errors of every kind
// link to pages about billing or rate limits.
func splitLinks(message string) (prose, links string) {
	for {
		before, rest, found := strings.Cut(message, "://")
		if !found {
			return prose + message, links
		}
		end := strings.IndexFunc(rest+" ", func(r rune) bool { return r > '~' || strings.ContainsRune(` "')`, r) })
		end = len(strings.TrimRight(rest[:end], "."))
		prose, links, message = prose+before+" ", links+rest[:end]+"\n", rest[end:]
	}
}

var (
	statusIntro = regexp.MustCompile(`(?i)(?:status|status[ _]?code|error[ _]code|'code|http(?:/[\d.]+| error)?|returned|(?:responded|failed) with|(?:api|upstream) error|状态码|返回)['"]?[ :=(\[]{1,3}$|(?:^| )\[$`)
	countSuffix = regexp.MustCompile(`^ ?(?:tok|char|byte|ms\b|item|[,.]\d)`)
)

// quotedStatus finds the last error status that a message quotes, as in "status code: 429" or "502 Bad
// Gateway". A bare number is ignored, because it could count anything.
func quotedStatus(message string) (status int) {
	for i := 0; i+3 <= len(message); i++ {
		if message[i] != '4' && message[i] != '5' || i > 0 && isAlnum(message[i-1]) {
			continue
		}
		n, rest := errorStatus(message[i:i+3]), message[i+3:]
		if n == 0 || rest != "" && isAlnum(rest[0]) || countSuffix.MatchString(rest) {
			continue
		}
		if namesStatus(rest, n) || statusIntro.MatchString(message[max(0, i-16):i]) {
			status = n
		}
	}
	return status
}

// namesStatus reports whether text starts with the status's name, as "Not Found" or "NOT_FOUND".
func namesStatus(text string, status int) bool {
	name := http.StatusText(status)
	start := clip(strings.TrimLeft(text, " :-"), len(name))
	return name != "" && strings.EqualFold(strings.ReplaceAll(start, "_", " "), name)
}

// errorStatus parses s as a 4xx or 5xx status, or returns 0.
func errorStatus(s string) int {
	if len(s) == 3 {
		if n, err := strconv.Atoi(s); err == nil && n >= 400 && n < 600 {
			return n
		}
	}
	return 0
}
