package provider

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/wire"
)

const redacted = "[redacted]"

const (
	// Local servers take words as keys, such as "ollama" and "lm-studio". Hiding
	// those would garble answers, and very short ones would garble messages.
	shortestInMessage = 6
	shortestInAnswer  = 12
)

// keyShaped finds credentials that the worker was never told about, such as
// those of a wrapped activity or of a gateway's upstream.
var keyShaped = regexp.MustCompile(`\b(?:sk-|gsk_|xai-|hf_|AIza|nvapi-|csk-)[\w-]{20,}|(?i:bearer) [\w.~+/=-]{20,}`)

// redactor hides secrets in what a provider sends back.
type redactor struct {
	inMessages, inAnswers []string
}

// newRedactor hides a possible secret in answers only if it has a digit: one without is
// more likely a word, such as a team's name, that an answer may rightly use.
func newRedactor(secrets, possibleSecrets []string) redactor {
	isWord := func(s string) bool { return !strings.ContainsAny(s, "0123456789") }
	return redactor{
		inMessages: spellingsOf(slices.Concat(secrets, possibleSecrets), shortestInMessage),
		inAnswers:  spellingsOf(slices.Concat(secrets, slices.DeleteFunc(slices.Clone(possibleSecrets), isWord)), shortestInAnswer),
	}
}

// spellingsOf lists each secret as it is and as providers re-encode it, longest first.
func spellingsOf(secrets []string, shortest int) (spellings []string) {
	for _, plain := range secrets {
		if len(plain) < shortest {
			continue
		}
		quoted, _ := json.Marshal(plain) // a string always marshals
		inJSON := string(quoted[1 : len(quoted)-1])
		spellings = append(spellings, plain, inJSON, strings.ReplaceAll(inJSON, "/", `\/`),
			url.QueryEscape(plain), base64.RawStdEncoding.EncodeToString([]byte(plain)))
	}
	slices.SortFunc(spellings, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	return slices.Compact(spellings)
}

// message also hides a secret that a length limit has cut short.
func (r redactor) message(text string) string {
	for _, secret := range r.inMessages {
		start := secret[:min(len(secret), shortestInAnswer)]
		var hidden strings.Builder
		for {
			at := strings.Index(text, start)
			if at < 0 {
				break
			}
			hidden.WriteString(text[:at] + redacted)
			text = text[at+r.longestSecret(text[at:]):]
		}
		text = hidden.String() + text
	}
	return keyShaped.ReplaceAllString(text, redacted)
}

// longestSecret returns how much of the start of text is a secret's. Several may start alike.
func (r redactor) longestSecret(text string) (length int) {
	for _, secret := range r.inMessages {
		length = max(length, commonPrefix(text, secret))
	}
	return length
}

// failure returns a redacted copy of f, or nil for nil.
func (r redactor) failure(f *classify.Failure) *classify.Failure {
	if f == nil {
		return nil
	}
	safe := *f
	safe.Message, safe.RequestID, safe.Reason = wire.Clip(r.message(f.Message), 2<<10), r.message(f.RequestID), r.message(f.Reason)
	return &safe
}

// answer changes nothing but whole secrets.
func (r redactor) answer(body []byte) []byte {
	for _, secret := range r.inAnswers {
		if bytes.Contains(body, []byte(secret)) {
			body = bytes.ReplaceAll(body, []byte(secret), []byte(redacted))
		}
	}
	return body
}

// stream splits text into what can be shown now and an end that may turn out
// to be the start of a secret.
func (r redactor) stream(text string) (safe, pending string) {
	text = string(r.answer([]byte(text)))
	cut := len(text)
	for _, secret := range r.inAnswers {
		for i := max(0, len(text)-len(secret)); i < cut; i++ {
			if strings.HasPrefix(secret, text[i:]) {
				cut = i
			}
		}
	}
	return text[:cut], text[cut:]
}

func commonPrefix(a, b string) int {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}
