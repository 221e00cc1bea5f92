package classify

import "strings"

// This file resolves conflicts between the message and the status. Statuses are often wrong, so the
// message can override one, but only with what it states as fact, and only if no part of it agrees with
// the status.

var (
	// vagueStatus matches the statuses that servers use for failures of every kind.
	vagueStatus = anyOf(noStatus, status(400, 422, 500))
	// outageStatus matches those that say a server is down or unreachable.
	outageStatus = status(502, 503, 504, 520, 521, 522, 523, 524, 529, 530)
	// rejectionStatus matches those that say the request is invalid.
	rejectionStatus = status(400, 422)
)

// checkedAgainstStatus makes each rule stricter for responses whose status contradicts it.
func checkedAgainstStatus(rules []rule) []rule {
	stricter := make([]rule, len(rules))
	for i, r := range rules {
		stricter[i] = r
		if r.code.Transient() {
			stricter[i].when = r.when.and(func(e *evidence) bool { return !rejectionStatus(e) || overridesRejection(r, e) })
		} else {
			stricter[i].when = r.when.and(func(e *evidence) bool { return !outageStatus(e) || overridesOutage(r, e) }).unless(checkerIsDown)
		}
	}
	return stricter
}

// overridesRejection reports whether a transient rule still applies under a 400 or 422. Its match must not
// be in a quoted name or a warning. If the message also rejects a field of the request, it must clearly
// state a rate limit or a temporary problem.
func overridesRejection(r rule, e *evidence) bool {
	stated := e.withMessage(withoutQuotedNames(withoutClauses(e.searched, warnings)))
	return r.when(stated) && (!rejectsAField(e) || statesRateLimit(stated) || saysTemporary(stated))
}

// overridesOutage reports whether a permanent rule still applies under an outage status. Its match must
// not be in a warning or a guess. If the message also describes an outage, the cause must be
// clearlyPermanent.
func overridesOutage(r rule, e *evidence) bool {
	stated := e.withMessage(withoutClauses(withoutClauses(e.searched, warnings), guesses))
	if !r.when(stated) {
		return false
	}
	if clearlyPermanent(stated) {
		return true
	}
	if r.code == InvalidRequest && !namesAField(e) && !typedAsInvalid(e) {
		return false // servers call their own data invalid too
	}
	// Gateways repeat the status in the error's type and before the cause, which adds no evidence.
	stated.codeWords = words{}
	stated.messageWords = newWords(statusNames.Replace(stated.messageWords.text))
	return !describesAnOutage(stated)
}

var statusNames = strings.NewReplacer("bad gateway", "", "service unavailable", "", "gateway timeout", "", "gateway time out", "")

// withMessage returns a copy of e in which phrases are matched against text.
func (e *evidence) withMessage(text string) *evidence {
	copied := *e
	if text != e.searched {
		copied.messageWords = newWords(text)
	}
	return &copied
}
