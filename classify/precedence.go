package classify

import "strings"

// This file settles conflicts between the wording and the status. Statuses are often wrong, so wording
// may overrule one, but only by what the message asserts and only if nothing in it bears the status out.

var (
	// vagueStatus holds for the statuses that servers give to failures of every kind.
	vagueStatus = anyOf(noStatus, status(400, 422, 500))
	// outageStatus holds for those that say a server is down or out of reach.
	outageStatus = status(502, 503, 504, 520, 521, 522, 523, 524, 529, 530)
	// rejectionStatus holds for those that blame the request.
	rejectionStatus = status(400, 422)
)

// weighedAgainstStatus makes each rule meet the higher standard wherever the status says the opposite.
func weighedAgainstStatus(rules []rule) []rule {
	weighed := make([]rule, len(rules))
	for i, r := range rules {
		weighed[i] = r
		if r.code.Transient() {
			weighed[i].when = r.when.and(func(e *evidence) bool { return !rejectionStatus(e) || overrulesRejection(r, e) })
		} else {
			weighed[i].when = r.when.and(func(e *evidence) bool { return !outageStatus(e) || overrulesOutage(r, e) }).unless(checkerIsDown)
		}
	}
	return weighed
}

// overrulesRejection reports whether a transient rule stands under a 400. Its words must not come
// from a quoted name or a warning, and a fault found in the request outranks all but a plain throttle
// or a promise that the trouble will pass.
func overrulesRejection(r rule, e *evidence) bool {
	asserted := e.reworded(withoutQuotedNames(withoutClauses(e.searched, warnings)))
	return r.when(asserted) && (!faultsAField(e) || blamesThePace(asserted) || soundsPassing(asserted))
}

// overrulesOutage reports whether a permanent rule stands under a 502 to 504. Its words must not come
// from a guess, and any sign of an outage outranks all but the causes that no outage is mistaken for.
func overrulesOutage(r rule, e *evidence) bool {
	asserted := e.reworded(withoutClauses(withoutClauses(e.searched, warnings), guesses))
	if !r.when(asserted) {
		return false
	}
	if unmistakable(asserted) {
		return true
	}
	if r.code == InvalidRequest && !namesAField(e) && !typedAsInvalid(e) {
		return false // servers call their own data invalid too
	}
	// Gateways repeat the status in the error's type and before the cause, which adds no evidence.
	asserted.labels = words{}
	asserted.wording = newWords(statusNames.Replace(asserted.wording.text))
	return !describesAnOutage(asserted)
}

var statusNames = strings.NewReplacer("bad gateway", "", "service unavailable", "", "gateway timeout", "", "gateway time out", "")

// reworded returns a copy of e whose message reads as text.
func (e *evidence) reworded(text string) *evidence {
	copied := *e
	if text != e.searched {
		copied.wording = newWords(text)
	}
	return &copied
}
