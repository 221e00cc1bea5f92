package main

import (
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/llmretry/llmretry/llmtest"
)

const (
	dayPageBytes = 1 << 10
	// throttledRate is the requests a second that a throttling provider admits: half of what the agents send.
	throttledRate = dayAgents / float64((shortestAnswer+longestAnswer)/2/time.Second) / 2

	narration = "I have not found it yet, so I will read the next page."
	// streamChunks is about how many chunks an answer has.
	streamChunks = 18
)

var (
	vendors = [...]llmtest.Vendor{primary: llmtest.OpenAI, backup: llmtest.Anthropic}
	// outOfCredit has each vendor's own status and wording.
	outOfCredit = [...]llmtest.Step{
		primary: {Status: http.StatusTooManyRequests, Body: `{"error":{"type":"insufficient_quota","code":"insufficient_quota",` +
			`"message":"You exceeded your current quota, please check your plan and billing details."}}`},
		backup: llmtest.Fail(http.StatusBadRequest, "Your credit balance is too low to access the Anthropic API."),
	}
)

// dayProviders are one contender's primary and backup. They follow a schedule, and keep the bill.
type dayProviders struct {
	schedule
	start  time.Time
	byRole [2]*llmtest.Provider

	mu           sync.Mutex
	buckets      [2]limiter
	bought       map[turnID]int
	refused, cut map[fault]int
}

func newDayProviders(s schedule, start time.Time) *dayProviders {
	p := &dayProviders{schedule: s, start: start, bought: map[turnID]int{}, refused: map[fault]int{}, cut: map[fault]int{}}
	for at, vendor := range vendors {
		p.buckets[at].rate = throttledRate
		p.byRole[at] = vendor.NewProviderFunc(func(r llmtest.Request) llmtest.Step { return p.reply(role(at), r) })
	}
	return p
}

func (p *dayProviders) close() {
	for _, provider := range p.byRole {
		provider.Close()
	}
}

func (p *dayProviders) reply(at role, r llmtest.Request) llmtest.Step {
	id, now := turnOf(r.Body), p.faultAt(r.Time.Sub(p.start), at)
	p.mu.Lock()
	defer p.mu.Unlock()
	if refusal := p.refusal(at, now); refusal != nil {
		p.refused[now]++
		return *refusal
	}
	p.bought[id]++
	answer := p.answer(id)
	switch isCut := p.isCut(id, p.bought[id]); {
	case isCut && now == cutStreams:
		answer.Cut = true
		p.cut[now]++
	case isCut && now == cutArguments && len(answer.ToolCalls) > 0:
		call := &answer.ToolCalls[0]
		call.Arguments, answer.FinishReason = call.Arguments[:len(call.Arguments)/2], "length"
		p.cut[now]++
	}
	return answer
}

func (p *dayProviders) refusal(at role, now fault) *llmtest.Step {
	switch now {
	case throttling:
		return refuseIf(!p.buckets[at].takeTokens(time.Now(), 1), tooMany.RetryAfter(time.Second))
	case outage:
		return &overloaded
	case emptyAccount:
		return &outOfCredit[at]
	default:
		return nil
	}
}

// answer asks for the turn's page, or in the last turn for nothing.
func (p *dayProviders) answer(id turnID) llmtest.Step {
	took := p.answerTime(id)
	answer := llmtest.Step{Text: narration, Delay: took / 4, ChunkDelay: took * 3 / 4 / streamChunks}
	if id.turn < dayTurns {
		answer.ToolCalls = []llmtest.ToolCall{{Name: toolName, Arguments: page{id.turn, dayPageBytes}.arguments()}}
	}
	return answer
}

// turnOf counts the pages that a transcript has, in order. A tool call that went
// wrong brings no page, so the model asks for the same one again.
func turnOf(request []byte) turnID {
	agent, _ := strconv.Atoi(gjson.GetBytes(request, `messages.#(role=="user").content`).Str) // dayRequest wrote it
	id := turnID{agent, 1}
	for _, result := range gjson.GetBytes(request, `messages.#(role=="tool")#.content`).Array() {
		if result.Str == (page{id.turn, dayPageBytes}).text() {
			id.turn++
		}
	}
	return id
}

// reachedEnd reports whether an agent has bought its last answer. One that
// runs out of replies may end before that, and without an error.
func (p *dayProviders) reachedEnd(agent int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.bought[turnID{agent, dayTurns}] > 0
}

// waste is what a contender sent beyond one request for each turn.
type waste struct{ paidTwice, cut, refused int }

func (w waste) total() int { return w.paidTwice + w.refused }

// waste is for use after close.
func (p *dayProviders) waste() (w waste) {
	for _, provider := range p.byRole {
		w.refused += len(provider.Requests()) // this way it includes the transcripts that a vendor rejects
	}
	for _, times := range p.bought {
		w.refused -= times
		w.paidTwice += times - 1
	}
	w.cut = p.cut[cutStreams] + p.cut[cutArguments]
	return w
}
