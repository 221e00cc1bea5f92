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

// evidence is a failure taken apart for the rules.
type evidence struct {
	Facts
	envelope
	// cause is the innermost status: the upstream's if a gateway quotes one, or else the response's.
	cause int
	// searched is the message without its URLs or any echo of the request.
	searched string
	// lower is the message in lower case, and links are its URLs.
	lower, links string
	// wording holds the message's words, and labels those of ProviderCodes.
	wording, labels words
	wait            time.Duration
	webPage, blank  bool
}

func gather(r Response) *evidence {
	e := &evidence{Facts: Facts{Response: r}}
	e.hints = ratelimit.ReadHeader(r.Header)
	if kind, _, _ := strings.Cut(r.Header.Get("X-Amzn-Errortype"), ":"); kind != "" {
		e.codes = append(e.codes, kind)
	}

	body := trimBody(string(r.Body[:min(len(r.Body), maxBody)]))
	e.blank, e.webPage = body == "", isHTML(body)
	if e.webPage {
		// Below its title an error page is boilerplate, which lists every cause there might be.
		title, text := pageText(body)
		e.finish(text, title)
	} else {
		e.readText(body, 0)
		text := strings.Join(e.messages, ": ")
		if text == "" && len(e.codes) == 0 && !successful(r.Status) && strings.Contains(body, `":`) {
			text = body // JSON under keys that are not known here
		}
		e.finish(text, text)
	}
	return e
}

// finish derives what the rules look at from the message and the part of it worth searching.
func (e *evidence) finish(message, searched string) {
	e.ProviderCodes = e.codes
	e.Message = tidy(message)
	if searched != message {
		searched = tidy(searched)
	} else {
		searched = e.Message
	}
	searched, e.links = splitLinks(withoutEcho(searched))
	if e.Message == "" {
		e.Message = e.statusLine()
	}
	e.lower = strings.ToLower(e.Message)
	e.searched, e.wording = searched, newWords(searched)
	e.labels = newWords(clip(strings.Join(e.codes, "\n"), maxMessage))
	e.cause = cmp.Or(quotedStatus(searched), e.innerStatus, e.Status)
	e.requestID = clip(tidy(cmp.Or(e.RequestID(), e.requestID)), maxLabel)
	e.wait = max(e.hints.RetryAfter(), e.hints.ParseWait(e.spokenWait()))
}

// statusLine stands in for a message when the provider gave none.
func (e *evidence) statusLine() string {
	switch {
	case e.Status == 0:
		return tidy(strings.Join(e.codes, ", "))
	case e.blank && successful(e.Status):
		return "empty response: the body is blank"
	case e.Status/100 == 5 && http.StatusText(e.Status) == "":
		return e.Error() + " Server Error"
	case len(e.codes) > 0:
		return tidy(e.Error() + ": " + strings.Join(e.codes, ", "))
	}
	return e.Error()
}

// withoutEcho cuts a message where a validator starts to quote the prompt, which may say anything.
func withoutEcho(message string) string {
	return cutAtAny(message, "'input':", `"input":`, "input_value=", "failed_generation", "raw='", "; messages = ")
}

func cutAtAny(text string, markers ...string) string {
	for _, marker := range markers {
		text, _, _ = strings.Cut(text, marker)
	}
	return text
}

// splitLinks takes the URLs out of a message, leaving "http" for each: a link to a page on billing or
// rate limits comes with errors of every kind.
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
	statusIntro  = regexp.MustCompile(`(?i)(?:status|status[ _]?code|error[ _]code|'code|http(?:/[\d.]+| error)?|returned|(?:responded|failed) with|(?:api|upstream) error|状态码|返回)['"]?[ :=(\[]{1,3}$|(?:^| )\[$`)
	tokenCounted = regexp.MustCompile(`^ ?(?:tok|char|byte|ms\b|item|[,.]\d)`)
)

// quotedStatus finds the last error status that a message quotes, as in "status code: 429" or
// "502 Bad Gateway". A bare number may count anything, so it is not enough.
func quotedStatus(message string) (status int) {
	for i := 0; i+3 <= len(message); i++ {
		if message[i] != '4' && message[i] != '5' || i > 0 && isAlnum(message[i-1]) {
			continue
		}
		n, rest := errorStatus(message[i:i+3]), message[i+3:]
		if n == 0 || rest != "" && isAlnum(rest[0]) || tokenCounted.MatchString(rest) {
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

// errorStatus returns the 4xx or 5xx status that s spells, or 0.
func errorStatus(s string) int {
	if len(s) == 3 {
		if n, err := strconv.Atoi(s); err == nil && n >= 400 && n < 600 {
			return n
		}
	}
	return 0
}
