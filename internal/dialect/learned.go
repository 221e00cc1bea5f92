package dialect

import (
	"slices"
	"strings"

	"github.com/llmretry/llmretry/policy"
)

// Learned has the mends that each target has asked for, in order. Its methods leave it unchanged.
type Learned []TargetMends

// TargetMends are one target's mends.
type TargetMends struct {
	policy.Target
	Mends []Mend `json:"mends"`
}

// For returns a target's mends.
func (l Learned) For(target policy.Target) []Mend {
	if i := slices.IndexFunc(l, func(t TargetMends) bool { return t.Target == target }); i >= 0 {
		return l[i].Mends
	}
	return nil
}

// With adds the mends in an attempt log.
func (l Learned) With(log []policy.Attempt) Learned {
	for _, attempt := range log {
		if mend := Mend(attempt.Mend); mend == "" || mend == NewKey || mend == AskAgain {
			continue
		}
		mends := l.For(attempt.Target)
		for name := range strings.FieldsSeq(attempt.Mend) {
			mends = Join(mends, Mend(name))
		}
		l = slices.DeleteFunc(slices.Clone(l), func(t TargetMends) bool { return t.Target == attempt.Target })
		l = append(l, TargetMends{attempt.Target, mends})
	}
	return l
}

// Join returns mends followed by more, without repeats.
func Join(mends []Mend, more ...Mend) []Mend {
	for _, mend := range more {
		mends = append(slices.DeleteFunc(slices.Clone(mends), func(m Mend) bool { return m == mend }), mend)
	}
	return mends
}

// Spell returns mends as an attempt log has them.
func Spell(mends []Mend) string {
	names := make([]string, len(mends))
	for i, mend := range mends {
		names[i] = string(mend)
	}
	return strings.Join(names, " ")
}
