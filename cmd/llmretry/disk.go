package main

import (
	"encoding/json"

	"github.com/llmretry/llmretry/cmd/llmretry/internal/run"
	"github.com/llmretry/llmretry/cmd/llmretry/internal/screen"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

// showSpace tells the user that the disk has filled, or with nil that it has room again.
func (a *app) showSpace(full error) {
	if full == nil {
		a.errOut.Linef(screen.Plain, "The disk has room again.")
		return
	}
	a.errOut.Linef(screen.Yellow, "Warning: %v. Free some space to go on. Until then, an answer that arrives is kept only in memory.", full)
}

func (p *progress) noteFullDisk() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.diskFilled = true
}

// blameDisk corrects the server, which takes a worker for dead when it cannot store its heartbeats.
func (p *progress) blameDisk(a policy.Attempt) policy.Attempt {
	if p.diskFilled && a.Message == wire.Lost().Message {
		a.Message = "its outcome could not be stored while the disk was full"
	}
	return a
}

// unstoredError carries an answer to the failure that --json prints.
type unstoredError struct {
	error
	answer json.RawMessage
}

func (e unstoredError) Unwrap() error { return e.error }

// printUnstored prints an answer that would otherwise be lost.
func (a *app) printUnstored(unstored unstoredError, progress *progress) error {
	if !a.json {
		var result run.Result
		result.Raw = unstored.answer
		_ = a.printAnswer(result, progress) // only JSON can fail
	}
	a.errOut.Linef(screen.Bold, "The answer is printed here because the disk had no room for it. Joining the call may buy it again.")
	return unstored
}
