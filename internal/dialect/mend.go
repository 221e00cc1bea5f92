package dialect

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Mend is a change to a view that a target's refusal called for. Gateways hide the
// vendor, so a refusal is the only way to learn what a target wants. Mends are
// stored in attempt logs, so their names cannot change.
type Mend string

// The mends, beside those that drop one field.
const (
	PortableIDs   Mend = "portable-ids"
	PortableNames Mend = "portable-names"
	AddSignature  Mend = "add-signature"
	DropSignature Mend = "drop-signature"
	AddReasoning  Mend = "add-reasoning"
	TextForNull   Mend = "text-for-null"
	SystemRole    Mend = "system-role"
	// ReplyToTool puts an assistant message between a tool's result and the user's next.
	ReplyToTool Mend = "reply-to-tool"
	// CallersToo treats the caller's assistant messages as its own target's answers,
	// which is what they are when an application has stored a conversation.
	CallersToo Mend = "callers-too"
	// These two change no view. The request goes again because its key has changed,
	// or with the fault of an unfit answer quoted.
	NewKey   Mend = "new-key"
	AskAgain Mend = "ask-again"

	dropPrefix = "drop:"
)

// Google documents this signature for calls that Gemini did not make.
const placeholderSignature = `{"google":{"thought_signature":"skip_thought_signature_validator"}}`

var (
	signatureFields = []string{"extra_content", "provider_specific_fields", "reasoning_details", "thinking_blocks", "thought_signature"}
	// modelFields are those that a caller's message can only have from a model.
	modelFields = slices.Concat(answerOnly, signatureFields, []string{"audio", "reasoning", "reasoning_content"})
)

func (mend Mend) apply(m *message) {
	switch name, isDrop := strings.CutPrefix(string(mend), dropPrefix); {
	case isDrop:
		m.removeExtras(func(f field) bool { return f.name == name })
		m.fillContent()
	case mend == SystemRole && m.get("role").Str == "developer":
		m.setText("role", "system")
	case !m.isAssistant():
	case mend == PortableIDs:
		m.usePortableIDs()
	case mend == PortableNames:
		m.usePortableNames()
	case mend == DropSignature:
		m.removeExtras(func(f field) bool { return slices.Contains(signatureFields, f.name) })
	case mend == AddSignature && len(m.calls) > 0 && !m.calls[0].get("extra_content").Exists():
		m.calls[0].setRaw("extra_content", placeholderSignature) // of parallel calls, only the first is signed
	case mend == AddReasoning && m.get("reasoning_content").Str == "":
		m.setText("reasoning_content", " ") // Kimi takes an empty string for none
	case mend == TextForNull && m.get("content").Type == gjson.Null:
		m.setText("content", "")
	}
}

// HoldsForTarget is true if a mend says something about the target, and not only
// about the transcript that was refused.
func (mend Mend) HoldsForTarget() bool {
	return mend != DropSignature && mend != CallersToo && mend != dropPrefix+"audio" // an audio id expires
}

// symptoms map the words of a refusal to its mend, the likeliest first. One without
// a mend cannot come of a model's message, whose view has already cured it.
var symptoms = []struct {
	words *regexp.Regexp
	mend  Mend
}{
	{anyCase(`missing.{0,20}thought.?signature|thought.?signature.{0,20}(missing|required)`), AddSignature},
	{anyCase(`(corrupt|invalid).{0,20}signature|signature.{0,20}(corrupt|invalid|not valid)|thinking.signature|encrypted.content`), DropSignature},
	{anyCase(`missing.{0,20}reasoning_content|reasoning_content.{0,40}(missing|is required|must be (passed|provided))`), AddReasoning},
	{anyCase(`role \W?(user|system)\W? after role \W?tool`), ReplyToTool},
	{anyCase(`(followed by|response to|preceded by).{0,40}(tool|message)|did not have response|without .?tool_result`), unmendable},
	{anyCase(`(function|tool.?use)\W+name`), PortableNames},
	{anyCase(`tool.?(call|use)s?\W*\d*\W*id|\bcall.id\b`), PortableIDs},
	{anyCase(`\bdeveloper\b|messages\W+\d+\W+role`), SystemRole},
	{anyCase(`content\b.{0,60}\b(null|none|nil|must be a string)|not a string: null`), TextForNull},
	{anyCase(`arguments|tool_use.input|function_call.args|contains an invalid argument|tool_calls\b.{0,40}empty|content.{0,30}(empty|tool_calls)`), ""},
}

// unmendable marks a result that is missing or out of place, which only the caller can put right.
const unmendable Mend = "unmendable"

func anyCase(pattern string) *regexp.Regexp { return regexp.MustCompile(`(?i)` + pattern) }

// Diagnose returns the mends that a refusal calls for. There are none unless they
// change what the target is sent, so the same request is never sent again.
func Diagnose(to Recipient, messages []byte, refusal string) []Mend {
	sent := render(to, messages)
	wanted := candidates(sent, link.ReplaceAllString(refusal, ""))
	if i := slices.Index(to.Mends, DropSignature); i >= 0 && slices.Contains(to.Mends[i:], AddSignature) {
		// The placeholder was refused too. The two mends would only undo each other in turn.
		wanted = slices.DeleteFunc(wanted, func(mends []Mend) bool { return slices.Contains(mends, DropSignature) })
	}
	changes := func(mends []Mend) bool {
		mended := to
		mended.Mends = Join(to.Mends, mends...)
		return !bytes.Equal(render(mended, messages), sent)
	}
	if i := slices.IndexFunc(wanted, changes); i >= 0 {
		return wanted[i]
	}
	for _, mends := range wanted {
		if mends = append(mends, CallersToo); !slices.ContainsFunc(mends, dropsCallersField) && changes(mends) {
			return mends
		}
	}
	return nil
}

var (
	// A link to a guide may end in the name of a field, such as "reasoning".
	link           = regexp.MustCompile(`https?://[^\s"']+`)
	forbidsAnExtra = anyCase(`extra inputs are not permitted`)
)

// candidates returns each set of mends that a refusal may call for, the likeliest first.
func candidates(sent []byte, refusal string) (wanted [][]Mend) {
	named := namedFields(sent, refusal)
	if len(named) > 0 && forbidsAnExtra.MatchString(refusal) {
		return [][]Mend{named} // it goes on to quote the field, whose prose could pass for any symptom
	}
	for _, symptom := range symptoms {
		switch {
		case !symptom.words.MatchString(refusal):
		case symptom.mend == unmendable:
			return nil
		case symptom.mend == "":
			wanted = append(wanted, []Mend{})
		default:
			wanted = append(wanted, []Mend{symptom.mend})
		}
	}
	if len(named) > 0 && !slices.ContainsFunc(wanted, addsField) {
		wanted = slices.Insert(wanted, 0, named)
	}
	return wanted
}

func addsField(mends []Mend) bool {
	return slices.Contains(mends, AddSignature) || slices.Contains(mends, AddReasoning)
}

func dropsCallersField(mend Mend) bool {
	name, isDrop := strings.CutPrefix(string(mend), dropPrefix)
	return isDrop && !slices.Contains(modelFields, name)
}

// fieldName finds a word that is quoted, follows a dot or a slash, or has an
// underscore. Any other, such as "reasoning", may well be prose.
var fieldName = regexp.MustCompile("[\"'`./\\[](\\w{1,64})|(\\w{1,31}_\\w{1,32})")

// namedFields returns a mend to drop each field that the messages have and the refusal names.
func namedFields(messages []byte, refusal string) (drops []Mend) {
	named := map[string]bool{}
	for _, match := range fieldName.FindAllStringSubmatch(refusal, -1) {
		named[match[1]+match[2]] = true
	}
	for line := range bytes.Lines(messages) {
		parseMessage(string(line), 0).removeExtras(func(f field) bool {
			if named[f.name] {
				drops, named[f.name] = append(drops, Mend(dropPrefix+f.name)), false
			}
			return false
		})
	}
	return drops
}

func render(to Recipient, messages []byte) []byte {
	var v View
	v.Update(to, messages)
	return bytes.Join(v.Pieces(), nil)
}
