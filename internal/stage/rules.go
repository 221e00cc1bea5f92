package stage

import (
	"cmp"
	"slices"
	"strings"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/policy"
)

// Resolve returns the policy that is in force. One that is not enabled has the
// given default retry stage, and no fallback stage.
func Resolve(p policy.Policy, defaultRetry policy.Retry) policy.Policy {
	if !p.Enabled {
		p.Enabled, p.Retry, p.Fallback.Enabled = true, defaultRetry, false
	}
	return p
}

// Targets lists where a call goes: first, and then the failover list without
// repeats. What an entry leaves out is taken from own.
func Targets(first, own policy.Target, failover []policy.Target) []policy.Target {
	targets := []policy.Target{first}
	for _, t := range failover {
		t = policy.Target{Provider: cmp.Or(t.Provider, own.Provider), Model: cmp.Or(t.Model, own.Model)}
		if !slices.Contains(targets, t) {
			targets = append(targets, t)
		}
	}
	return targets
}

// Retries reports whether the retry stage retries this kind of failure, given the budget and the time.
func Retries(p policy.Policy, s State, f *classify.Failure) bool {
	// An unfit answer has already been asked for again, with its fault quoted.
	if isFinal(f) || f.Code == classify.InvalidOutput || s.hasBetterThanRetry(f.Code) {
		return false
	}
	switch r := p.Retry; {
	case r.Mode == policy.Any:
		return true
	case r.Codes != nil:
		return slices.Contains(r.Codes, f.Code) == (r.Mode == policy.Whitelist)
	case r.Mode == policy.Whitelist:
		return f.Code.Transient()
	default:
		return !f.Code.Permanent()
	}
}

// Keyword returns the keyword with which f triggers the fallback stage, or "" if
// there is none. The user's keywords come first, and overrule the classifier.
func Keyword(p policy.Policy, s State, f *classify.Failure) string {
	fallback := p.Fallback
	if !fallback.Enabled || fallback.MaxRetries == 0 || isFinal(f) {
		return ""
	}
	keywords := fallback.Keywords
	if Retries(p, s, f) || f.Code == classify.Unknown && p.Retry.Mode != policy.Blacklist {
		keywords = slices.Concat(keywords, fallback.StockKeywords)
	}
	fold := strings.ToLower
	if fallback.CaseSensitive {
		fold = func(text string) string { return text }
	}
	message := fold(f.Message)
	for _, keyword := range keywords {
		if strings.Contains(message, fold(keyword)) {
			return keyword
		}
	}
	return ""
}

// ofTheTarget are the permanent codes that another target need not share.
var ofTheTarget = []classify.Code{classify.Quota, classify.Auth, classify.NotFound, classify.RequestTooLarge, classify.ContextWindowExceeded}

// hasBetterThanRetry is true when another target or shorter messages can help,
// and asking again cannot. Then no mode retries.
func (s State) hasBetterThanRetry(code classify.Code) bool {
	return s.HasBackup && slices.Contains(ofTheTarget, code) || s.InConversation && code == classify.ContextWindowExceeded
}

// failsOver is false when the caller's own target blames the request, unless a
// keyword took that into the fallback stage.
func (s State) failsOver(f *classify.Failure) bool {
	atFault := f.Code == classify.InvalidRequest || f.Code == classify.ContentFilter || f.Code == classify.OutputLimit
	return !isFinal(f) && (!atFault || s.Away || s.Stage == policy.FallbackStage)
}

// headline picks, of each target's failure, the one that a person should act on: an
// account, a key or a limit; then a refusal; and otherwise the first target's.
func headline(failures []*classify.Failure) *classify.Failure {
	rank := func(f *classify.Failure) int {
		switch {
		case isFinal(f):
			return 0
		case slices.Contains(ofTheTarget, f.Code):
			return 1
		case f.Code.Permanent():
			return 2
		default:
			return 3
		}
	}
	return slices.MinFunc(failures, func(a, b *classify.Failure) int { return rank(a) - rank(b) })
}

// holdCause returns a failure to hold on, or nil. Any target's will do: a
// topped-up account rescues the call even if the backup failed for another reason.
func holdCause(hold policy.Hold, failures []*classify.Failure, redirected bool) *classify.Failure {
	last := failures[len(failures)-1]
	i := slices.IndexFunc(failures, func(f *classify.Failure) bool { return !isFinal(f) && slices.Contains(hold.Codes, f.Code) })
	switch {
	case i >= 0 && !last.Final:
		return failures[i]
	case redirected:
		return last // an operator's typo must not lose the call
	default:
		return nil
	}
}

func isFinal(f *classify.Failure) bool { return f.Final || f.Code == classify.Aborted }

func isOverflow(f *classify.Failure) bool { return f.Code == classify.ContextWindowExceeded }
