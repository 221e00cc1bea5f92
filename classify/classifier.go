package classify

import "fmt"

// Classifier applies a user's rules and then the built-in ones. A nil *Classifier has only the
// built-in ones. It is safe for concurrent use.
type Classifier struct{ rules []userRule }

// New returns a classifier that tries rules, in order, before the built-in ones.
// Its error names the rule and the field at fault.
func New(rules ...Rule) (*Classifier, error) {
	c := &Classifier{}
	for i, rule := range rules {
		if rule.Name == "" {
			rule.Name = fmt.Sprintf("rule-%d", i+1)
		}
		compiled, err := compile(rule)
		if err != nil {
			return nil, fmt.Errorf("rule %q: %w", rule.Name, err)
		}
		c.rules = append(c.rules, compiled)
	}
	return c, nil
}

// Response classifies a response, or returns nil if it is not a failure. A 2xx is a failure only if its
// JSON declares an error. The text of an answer is never searched.
func (c *Classifier) Response(r Response) *Failure {
	if successful(r.Status) && !declaresError(r.Body) {
		return nil
	}
	return c.classify(newEvidence(r), responseRules)
}

// classify builds the failure from the first rule that matches.
func (c *Classifier) classify(e *evidence, table []rule) *Failure {
	f := &Failure{Message: e.Message, Status: e.Status, RequestID: e.requestID}
	f.Code, f.Rule, f.Reason = c.decide(e, table)
	f.Wait = e.wait
	if f.Wait == 0 && f.Code == RateLimit {
		// Every response has reset times, so they count as a wait only when a limit was hit.
		f.Wait = e.hints.UntilReset()
	}
	return f
}

func (c *Classifier) decide(e *evidence, table []rule) (code Code, name, reason string) {
	if c != nil {
		for _, r := range c.rules {
			if code := r.apply(e.Facts); code != "" {
				return code, r.Name, fmt.Sprintf("Your rule %q matched.", r.Name)
			}
		}
	}
	for _, r := range table {
		if r.when(e) {
			return r.code, r.name, r.reason
		}
	}
	return Unknown, "unrecognised", "No rule recognises this failure."
}

func successful(status int) bool { return status >= 200 && status < 300 }
