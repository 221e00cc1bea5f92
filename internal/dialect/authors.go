package dialect

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/llmretry/llmretry/policy"
)

// Authors says who wrote each assistant message of a transcript. It goes with every
// activity's input, so it lists only the places where the author changes.
type Authors []Author

// Author is a target that wrote messages. The zero Target is the caller, who also
// wrote everything before the first change.
type Author struct {
	policy.Target
	// From lists the messages, counted from 0, at which this author took over.
	From []int `json:"from"`
}

// Of returns who wrote a message.
func (a Authors) Of(index int) (author policy.Target) {
	latest := -1
	for _, candidate := range a {
		if n, _ := slices.BinarySearch(candidate.From, index+1); n > 0 && candidate.From[n-1] > latest {
			author, latest = candidate.Target, candidate.From[n-1]
		}
	}
	return author
}

// With returns the authors once a message has been added at the end. It leaves a unchanged.
func (a Authors) With(index int, message json.RawMessage, author policy.Target) Authors {
	if a.Of(index) == author || author == (policy.Target{}) && !dependsOnAuthor(message) {
		return a
	}
	a = slices.Clone(a)
	i := slices.IndexFunc(a, func(known Author) bool { return known.Target == author })
	if i < 0 {
		return append(a, Author{Target: author, From: []int{index}})
	}
	a[i].From = append(slices.Clip(a[i].From), index)
	return a
}

// After returns the authors of messages that replace the earlier ones. A message keeps
// its author if it is unchanged, or has the same tool call or reasoning.
func (a Authors) After(earlier, messages []json.RawMessage) (kept Authors) {
	if len(a) == 0 {
		return nil
	}
	authors := map[string]policy.Target{}
	for i, message := range earlier {
		for _, trait := range traitsOf(message) {
			authors[trait] = a.Of(i)
		}
	}
	for i, message := range messages {
		var author policy.Target
		for _, trait := range traitsOf(message) {
			author = cmp.Or(author, authors[trait])
		}
		kept = kept.With(i, message, author)
	}
	return kept
}

// traitsOf lists what an assistant message can be recognised by, the surest first.
func traitsOf(message []byte) []string {
	if !dependsOnAuthor(message) {
		return nil
	}
	traits := []string{string(message)}
	for _, trait := range gjson.GetManyBytes(message, "reasoning_content", "reasoning", "reasoning_details.0.data", "audio.id", "tool_calls.0.id") {
		if !isBlank(trait.Str) {
			traits = append(traits, trait.Str)
		}
	}
	return traits
}

// dependsOnAuthor is false for a message that every target gets as it is.
func dependsOnAuthor(message []byte) bool {
	if gjson.GetBytes(message, "role").Str != "assistant" {
		return false
	}
	fields := parse(string(message))
	return isBlank(fields.get("content").Str) || slices.ContainsFunc(fields, func(f field) bool { return f.name != "role" && f.name != "content" })
}
