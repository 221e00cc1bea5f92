package soak

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/workflows"
)

const (
	models = 16
	// patientRetries leaves room for maxPatientFailures, and for attempts that are lost with their workers.
	patientRetries, maxPatientFailures = 5, 2
	// patientBudget is how many requests the retry and fallback stages allow a patient job's call.
	patientBudget = 1 + patientRetries + 1
)

// job is a workflow to run, and how the provider treats it.
type job struct {
	// id begins with the kind of job, and a hyphen.
	id, workflowType, provider, model string
	stream                            bool
	// policy overrides the workers'.
	policy json.RawMessage
	// promptBytes and answerBytes are padding.
	promptBytes, answerBytes int
	// turns and toolBytes are an agent's, and calls is a fan-out's.
	turns, toolBytes, calls int

	// script, if set, may choose the failure for a request that follows so many earlier ones of its call.
	script func(x *exchange, earlier int) *failure
	// failureRate is the chance of a random failure otherwise.
	failureRate float64
	// instant leaves out the model's latency.
	instant bool
	// mustComplete is true if every failure that the job meets will pass, within what its policy waits for.
	mustComplete bool
	// arrived, if set, is called at each request.
	arrived func()
}

var (
	overloaded   = &failure{kind: "outage", code: classify.Server, step: llmtest.Fail(503, "The service is overloaded")}
	emptyAccount = &failure{kind: "billing", code: classify.Quota, step: llmtest.Fail(429, "You exceeded your current quota; check your plan and billing details")}
	halfHourWait = &failure{kind: "long wait", code: classify.RateLimit, wait: 30 * time.Minute, step: llmtest.Fail(429, "Slow down").RetryAfter(30 * time.Minute)}
)

// stuckCall ends only when the operator sends retry-now. All other operator actions depend on timing.
var stuckCall = job{id: "call-stuck", workflowType: workflows.ChatWorkflow, model: "stuck", script: failFirst(1, halfHourWait)}

// failFirst returns a script that fails the first n requests of a workflow's first call.
func failFirst(n int, f *failure) func(*exchange, int) *failure { return failTurn(0, n, f) }

func failTurn(turn, n int, f *failure) func(*exchange, int) *failure {
	return func(x *exchange, earlier int) *failure {
		if x.call.index == turn && earlier < n {
			return f
		}
		return nil
	}
}

// patient gives j a policy with an outage wait and no deadline, under which it must complete.
func (j job) patient(backups ...string) job {
	var failover []string
	for _, name := range backups {
		failover = append(failover, fmt.Sprintf(`{"provider":%q}`, name))
	}
	var heartbeat string
	if j.calls > 0 { // a workflow's heartbeats are written one at a time, and a busy server cannot keep up with a fan-out's at 10s
		heartbeat = `, "heartbeat": "30s"`
	}
	j.mustComplete = true
	j.policy = fmt.Appendf(nil, `{
		"retry": {"max_retries": %d, "initial_delay": "50ms", "max_delay": "400ms"},
		"fallback": {"enabled": true, "max_retries": 1, "initial_delay": "200ms", "max_delay": "1s"},
		"failover": [%s], "outage": {"timeout": "1h"}, "hold": {"codes": []},
		"timeouts": {"request": "15s", "idle": "8s", "call": "0s"%s}
	}`, patientRetries, strings.Join(failover, ","), heartbeat)
	return j
}

// nthCall gives the first calls one failure each, in order, so that even a short soak covers them all.
func (s *soak) nthCall(n int) job {
	random := seededRand(s.seed, "call", n)
	types := []string{workflows.ChatWorkflow, workflows.ChatWorkflow, wrappedWorkflow, workflows.ResponsesWorkflow, workflows.EmbeddingsWorkflow}
	j := job{id: fmt.Sprint("call-", n), workflowType: types[random.IntN(len(types))], model: fmt.Sprint("model-", n%models), failureRate: 0.25}
	j.stream = j.workflowType != workflows.EmbeddingsWorkflow && j.workflowType != wrappedWorkflow && random.IntN(2) == 0
	if random.IntN(10) == 0 {
		j.failureRate = 0.85 // enough to get through the stages
	}
	if n%50 == 49 {
		j.model = throttledModel
	}
	switch all := s.provider.failures; {
	case n < len(all) || j.model == throttledModel && n > 50:
		first := &all[n%len(all)]
		for n >= len(all) && !first.blocksTarget {
			first = &all[random.IntN(len(all))]
		}
		if j.script = failFirst(1, first); first.streamed {
			j.workflowType, j.stream = workflows.ChatWorkflow, true
		}
		if first.blocksTarget {
			j.model = throttledModel
		}
	case j.model != throttledModel && random.IntN(2) == 0:
		return j.patient()
	}
	return j
}

// nthAgent makes those agents patient that have to reach continue-as-new. The others follow the policy's changes.
func (s *soak) nthAgent(n int) job {
	j := job{
		id: fmt.Sprint("agent-", n), workflowType: workflows.AgentWorkflow, model: fmt.Sprint("model-", n%models),
		stream: n%2 == 1, turns: s.size.turns, toolBytes: 2 << 10, failureRate: 0.15,
	}
	if n < s.size.largeAgents {
		j.toolBytes = 5 << 20 / s.size.turns
		return j.patient()
	}
	return j
}

func (s *soak) longAgent() job {
	return job{
		id: "long agent-0", workflowType: workflows.AgentWorkflow, model: "long",
		turns: s.size.longTurns, toolBytes: 16, failureRate: 0.003, instant: true,
	}.patient()
}

// nthBatch returns one of each job that single calls and plain agents leave out.
func (s *soak) nthBatch(n int) []job {
	id := func(kind string) string { return fmt.Sprint(kind, "-", n) }
	jobs := []job{
		job{id: id("fan-out"), workflowType: fanOutWorkflow, model: "batch", calls: s.size.fanOut, stream: n%2 == 1, failureRate: 0.05}.patient(),
		// An outage is a whole model's, so these have models of their own.
		job{id: id("call in an outage"), workflowType: workflows.ChatWorkflow, model: fmt.Sprint("down-", n%8), script: failFirst(patientBudget+2, overloaded)}.patient(),
		job{id: id("fan-out in an outage"), workflowType: fanOutWorkflow, model: fmt.Sprint("batch-down-", n%8), calls: 10, script: outage(s.size.outage)}.patient(),
		job{
			id: id("strict agent"), workflowType: workflows.AgentWorkflow, provider: string(strictVendors[0]), model: "strict",
			stream: n%2 == 1, turns: 2 * len(strictVendors), toolBytes: 16, script: emptyAccountsInTurn, failureRate: 0.1,
		}.patient(string(strictVendors[1]), string(strictVendors[2])),
	}
	if s.size.largePayloads {
		jobs = append(jobs,
			// These nearly fill a payload.
			job{id: id("large call"), workflowType: workflows.ChatWorkflow, model: "large", promptBytes: 1800 << 10, answerBytes: 1500 << 10, script: failFirst(1, overloaded)}.patient(),
			// These fit no payload, so workers have to fetch them from the workflow.
			job{id: id("large fan-out"), workflowType: fanOutWorkflow, model: "large", calls: 2, promptBytes: 3 << 20, script: failFirst(1, overloaded)}.patient(),
		)
	}
	return jobs
}

// outage returns a script that refuses every request for some time after the first.
func outage(length time.Duration) func(*exchange, int) *failure {
	end := sync.OnceValue(func() time.Time { return time.Now().Add(length) })
	return func(x *exchange, _ int) *failure {
		if x.start.Before(end()) {
			return overloaded
		}
		return nil
	}
}

// emptyAccountsInTurn lets each strict vendor answer two turns, so that the last gets what all the others wrote.
func emptyAccountsInTurn(x *exchange, _ int) *failure {
	for _, vendor := range strictVendors[:x.call.index/2] {
		if strings.HasPrefix(x.target, string(vendor)+"/") {
			return emptyAccount
		}
	}
	return nil
}

func (j job) kind() string { return j.id[:max(0, strings.LastIndex(j.id, "-"))] }

// isOwn is true if the workflow is not one of llmretry's.
func (j job) isOwn() bool {
	return j.workflowType == wrappedWorkflow || j.workflowType == fanOutWorkflow
}

func (j job) streamedChat() bool { return j.stream && j.workflowType != workflows.ResponsesWorkflow }

func prompt(padding int) string { return "hello" + strings.Repeat("?", padding) }

// request names its workflow in "user", which is how the provider tells calls apart.
func (j job) request() json.RawMessage {
	rest := fmt.Sprintf(`"messages":[{"role":"user","content":%q}]`, prompt(j.promptBytes))
	switch j.workflowType {
	case workflows.AgentWorkflow:
		rest += `,"tools":[{"type":"function","function":{"name":"fetch"}}]`
	case workflows.ResponsesWorkflow, workflows.EmbeddingsWorkflow:
		rest = fmt.Sprintf(`"input":%q`, prompt(j.promptBytes))
	}
	return fmt.Appendf(nil, `{"user":%q,"model":%q,"stream":%t,%s}`, j.id, j.model, j.stream, rest)
}

// answerText says which call it answers and how long its prompt was, so that a mix-up or a cut shows.
func (j job) answerText(index, promptLength int) string {
	return fmt.Sprintf("Answer %d of %s to %d bytes%s.", index, j.id, promptLength, strings.Repeat("!", j.answerBytes))
}

// expectedTexts returns those that the workflow's result must have, in order.
func (j job) expectedTexts() (texts []string) {
	if j.workflowType == workflows.EmbeddingsWorkflow {
		return nil
	}
	for i := range max(j.calls, 1) {
		texts = append(texts, j.answerText(i+max(j.turns-1, 0), len(prompt(j.promptBytes))))
	}
	return texts
}
