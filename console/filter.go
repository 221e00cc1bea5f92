package console

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/starter"
)

// filter adds a search to the starter's.
type filter struct {
	starter.Filter
	// NoCause selects the calls that queue for no known failure.
	NoCause bool `json:"no_cause,omitempty"`
	// Search is part of any text in a call's row, in any case.
	Search string `json:"search,omitempty"`
	// Labels are the codes, states and stages whose words on the page, in its language, contain Search.
	Labels []string `json:"labels,omitempty"`
}

func filterOf(query url.Values) filter {
	return filter{
		NoCause: query.Get("no_cause") == "true", Search: query.Get("search"),
		Labels: strings.FieldsFunc(query.Get("labels"), func(r rune) bool { return r == ',' }),
		Filter: starter.Filter{
			WorkflowID: query.Get("workflow_id"), State: starter.State(query.Get("state")),
			Code: classify.Code(query.Get("code")), Provider: query.Get("provider"), Model: query.Get("model"),
		},
	}
}

func (f filter) matches(call starter.Call) bool {
	if !f.Matches(call) || f.NoCause && call.Cause != nil {
		return false
	}
	search := strings.ToLower(strings.TrimSpace(f.Search))
	inStage := call.State != starter.Held && call.Retry > 0 && slices.Contains(f.Labels, string(call.Stage))
	if search == "" || inStage || slices.Contains(f.Labels, string(call.State)) {
		return true
	}
	texts := []string{call.WorkflowID, call.WorkflowType, call.Target.String(), call.ResumesOn.String(), string(call.State), call.Position(), call.Keyword}
	if cause := call.Cause; cause != nil {
		if slices.Contains(f.Labels, string(cause.Code)) {
			return true
		}
		texts = append(texts, string(cause.Code), cause.Message)
		if cause.Status != 0 {
			texts = append(texts, fmt.Sprint(string(cause.Code), " ", cause.Status))
		}
	}
	return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(strings.ToLower(text), search) })
}
