package main

import (
	"context"
	"encoding/json"
	"io"
	"testing"
	"time"

	"github.com/sashabaranov/go-openai"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/llmretry/llmretry/llmtest"
)

func TestNoAgentCanFinishBeforeTheLastIncidentEnds(t *testing.T) {
	for seed := range uint64(200) {
		day := newSchedule(seed)
		require.Equal(t, day, newSchedule(seed))
		var answering time.Duration
		for turn := range dayTurns {
			answering += day.answerTime(turnID{int(seed % dayAgents), turn + 1})
		}
		last := day.episodes[len(day.episodes)-1]
		assert.Less(t, last.start+last.length, answering, "seed %d", seed)
	}
}

func TestATurnWithoutItsPageIsBoughtAgain(t *testing.T) {
	day := schedule{episodes: []episode{{fault: outage, length: time.Hour, at: primary}}}
	p := newDayProviders(day, time.Now())
	defer p.close()
	send := func(at role, toolResults ...string) {
		request := openai.ChatCompletionRequest{Messages: []openai.ChatCompletionMessage{{Role: "user", Content: "7"}}}
		for _, result := range toolResults {
			request.Messages = append(request.Messages, openai.ChatCompletionMessage{Role: "tool", Content: result})
		}
		body, err := json.Marshal(request)
		require.NoError(t, err)
		p.reply(at, llmtest.Request{Time: time.Now(), Body: body})
	}
	first := page{1, dayPageBytes}.text()
	send(primary)
	send(backup)
	send(backup, "Error: bad arguments")
	send(backup, "Error: bad arguments", first)

	assert.Equal(t, map[fault]int{outage: 1}, p.refused)
	assert.Equal(t, map[turnID]int{{7, 1}: 2, {7, 2}: 1}, p.bought)
	assert.False(t, p.reachedEnd(7))
}

func TestPeersJoinAStreamAndNoticeACutOne(t *testing.T) {
	whole := llmtest.Step{Text: narration, ToolCalls: []llmtest.ToolCall{{Name: toolName, Arguments: `{"Number":1}`}}}
	cut := whole
	cut.Cut = true
	request := openai.ChatCompletionRequest{Model: "bench", Messages: []openai.ChatCompletionMessage{{Role: "user", Content: "1"}}}
	for _, vendor := range vendors {
		provider := vendor.NewProvider(whole, cut)
		t.Cleanup(provider.Close)

		reply, err := streamReply(context.Background(), newOpenAI(provider.URL), request)
		require.NoError(t, err)
		assert.Equal(t, narration, reply.Content)
		require.Len(t, reply.ToolCalls, 1)
		assert.Equal(t, openai.FunctionCall{Name: toolName, Arguments: `{"Number":1}`}, reply.ToolCalls[0].Function)

		_, err = streamReply(context.Background(), newOpenAI(provider.URL), request)
		assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
	}
}
