package policy

import "slices"

// Usage counts tokens, as a provider reported them.
type Usage struct {
	InputTokens  int `json:"input_tokens,omitempty"`
	OutputTokens int `json:"output_tokens,omitempty"`
	// TotalTokens can be more than those two, where a provider counts reasoning apart.
	TotalTokens int `json:"total_tokens,omitempty"`
	// CachedTokens were read from the provider's prompt cache, and ReasoningTokens were spent on thinking.
	CachedTokens    int `json:"cached_tokens,omitempty"`
	ReasoningTokens int `json:"reasoning_tokens,omitempty"`
}

// Plus returns the sum of two usages.
func (u Usage) Plus(more Usage) Usage {
	return Usage{
		u.InputTokens + more.InputTokens, u.OutputTokens + more.OutputTokens, u.TotalTokens + more.TotalTokens,
		u.CachedTokens + more.CachedTokens, u.ReasoningTokens + more.ReasoningTokens,
	}
}

// TargetUsage is what was used of one target.
type TargetUsage struct {
	Target Target `json:"target"`
	Usage
}

// UsageByTarget has an entry for each target that was used, in the order of first use.
type UsageByTarget []TargetUsage

// Plus returns the usage with that of some attempts added. It leaves u unchanged.
func (u UsageByTarget) Plus(attempts []Attempt) UsageByTarget {
	u = slices.Clone(u)
	for _, a := range attempts {
		switch i := slices.IndexFunc(u, func(t TargetUsage) bool { return t.Target == a.Target }); {
		case a.Usage == Usage{}:
		case i < 0:
			u = append(u, TargetUsage{a.Target, a.Usage})
		default:
			u[i].Usage = u[i].Plus(a.Usage)
		}
	}
	return u
}
