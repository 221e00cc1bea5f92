package workflows

import (
	"cmp"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/internal/dialect"
	"github.com/llmretry/llmretry/internal/stage"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

// recheckAfter is how long a conversation stays on a backup before it asks its own target again.
const recheckAfter = 5 * time.Minute

// route is what a conversation knows of its targets from earlier replies.
type route struct {
	// MovedTo is the target that an operator chose in place of the caller's.
	MovedTo policy.Target `json:"moved_to,omitzero"`
	// Backup gave the last reply, and is asked first until RecheckAt.
	Backup    policy.Target   `json:"backup,omitzero"`
	RecheckAt time.Time       `json:"recheck_at,omitzero"`
	Authors   dialect.Authors `json:"authors,omitempty"`
	Learned   dialect.Learned `json:"learned,omitempty"`
}

// callersTarget is the one that the caller named.
func (c *call) callersTarget() policy.Target {
	return policy.Target{Provider: c.provider, Model: c.model}
}

// start sends the call to its own target, or to the backup that its conversation is on.
func (c *call) start(ctx workflow.Context) {
	c.startOn(c.own, "")
	i := slices.Index(c.backups, c.route.Backup)
	if i < 0 || !conversationStays.applies(ctx) {
		return
	}
	own, fromBackup, passedOver := []policy.Target{c.target}, c.backups[i:], c.backups[:i]
	if now := workflow.Now(ctx); now.Before(c.route.RecheckAt) {
		c.staying = true
		c.moveTo(slices.Concat(fromBackup, own, passedOver), wire.ViaFailover)
	} else {
		c.route.RecheckAt = now.Add(recheckAfter).UTC()
		c.moveTo(slices.Concat(own, fromBackup, passedOver), wire.ViaRecheck)
	}
}

// startOn starts the call with fresh budgets on first, and then on its failover list.
func (c *call) startOn(first policy.Target, via string) {
	targets := stage.Targets(first, c.callersTarget(), c.policy.Failover)
	c.first, c.endings, c.outage = first, nil, outageWait{}
	c.moveTo(slices.DeleteFunc(targets, func(t policy.Target) bool { return t != first && !c.canUse(t) }), via)
}

// hasTarget is false for a wrapped activity that chooses its own provider and model.
func (c *call) hasTarget() bool {
	return c.api != "" || !c.format1 && (c.provider != "" || c.wrappedModel != "")
}

// canUse is false for a provider that speaks another API, and for embeddings on
// another model, whose vectors could not be compared.
func (c *call) canUse(t policy.Target) bool {
	speaks := ""
	if c.api == "" {
		speaks = c.apis[c.provider]
	}
	return c.hasTarget() && c.apis[t.Provider] == speaks && (c.api != answer.Embeddings || t.Model == c.model)
}

func (c *call) moveTo(targets []policy.Target, via string) {
	c.targetState = targetState{target: targets[0], via: via, stage: policy.RetryStage}
	c.backups, c.progress.Target = targets[1:], targets[0]
	if c.outage.round > 0 {
		c.stage, c.made, c.via = policy.OutageStage, c.outage.round-1, ""
	}
	if i := c.indexOfEnding(); i >= 0 {
		c.failures = c.endings[i].failures
	}
}

// failOver moves the call to its next target.
func (c *call) failOver(ctx workflow.Context, after *Error) {
	if now := workflow.Now(ctx); c.via == wire.ViaRecheck {
		// A target that hangs must not take most of the conversation's time.
		c.route.RecheckAt = now.Add(max(recheckAfter, 10*now.Sub(c.since))).UTC()
		if after.Code.Transient() {
			c.backups = append(c.backups, c.target) // it has not had its retries
		}
	}
	c.cancelResponse(ctx)
	c.moveTo(c.backups, wire.ViaFailover)
}

// targetPolicy is the policy on the current target. A recheck is one request, which
// leaves the backup at least half of the call's time.
func (c *call) targetPolicy() policy.Policy {
	p := c.policy
	if c.via == wire.ViaRecheck {
		p.Retry.MaxRetries, p.Fallback.Enabled = 0, false
		p.Timeouts.Request = min(p.Timeouts.Request, cmp.Or(p.Timeouts.Call/2, p.Timeouts.Request))
	}
	return p
}

// follow notes what an answered call has shown.
func (r *route) follow(ctx workflow.Context, c *call) {
	if c.first != c.own {
		r.MovedTo = c.first
	}
	if c.target == c.first {
		r.Backup, r.RecheckAt = policy.Target{}, time.Time{}
	} else if c.target != r.Backup {
		r.Backup, r.RecheckAt = c.target, workflow.Now(ctx).Add(recheckAfter).UTC()
	}
	// Only an answer shows that a target's mends were the right ones.
	r.Learned = r.Learned.With(slices.DeleteFunc(slices.Clone(c.log), func(a policy.Attempt) bool { return a.Target != c.progress.Target }))
}
