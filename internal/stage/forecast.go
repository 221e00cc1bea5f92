package stage

import (
	"slices"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/policy"
)

// Forecast is the course of a call whose every attempt fails at once, in the same way.
type Forecast struct {
	// Retried is true if the retry stage retries such failures, and Keyword is the
	// one that they match, whatever the budgets and the deadline then allow.
	Retried bool
	Keyword string
	// Retries and Stop are those on the call's own target.
	Retries []PlannedRetry
	Stop    policy.Stop
	// Failover lists the targets that are tried next.
	Failover []policy.Target
	// Outage is how long the call then waits for the targets to come back, if at all.
	Outage policy.Duration
	// Hold is how long the call is then held, if at all.
	Hold policy.Duration
	// Requests counts the attempts on every target before the outage wait, and
	// OutageRequests those within it, which jitter can change by a few.
	Requests, OutageRequests int
}

// PlannedRetry is a retry without jitter, and the bounds that jitter gives its wait.
type PlannedRetry struct {
	Step
	Least policy.Duration `json:"-"`
	Most  policy.Duration `json:"-"`
}

// Predict runs [Next] forward for a call to own, which may be left empty. free is
// whether the failure costs nothing.
func Predict(p policy.Policy, own policy.Target, f *classify.Failure, free bool) Forecast {
	p = Resolve(p, policy.Default().Retry)
	steady := p
	steady.Retry.Jitter, steady.Fallback.Jitter = 0, 0
	backups := Targets(own, own, p.Failover)[1:]
	s := State{Stage: policy.RetryStage, HasBackup: len(backups) > 0, TimeLeft: p.Timeouts.Call.Std(), HasDeadline: p.Timeouts.Call > 0}

	forecast := Forecast{Retried: Retries(p, s, f), Keyword: Keyword(p, s, f)}
	for {
		if s.Stage != policy.OutageStage {
			forecast.Requests++
		}
		s.Made++
		s.Tally.Add(free)
		step := Next(steady, s, f, 0)
		if len(s.Earlier) == 0 && s.Stage != policy.OutageStage {
			forecast.note(p, s, f, step)
		}
		switch s.TimeLeft -= step.Wait.Std(); step.Action {
		case Retry:
			if step.Stage != s.Stage {
				s.Stage, s.Made = step.Stage, 0
			}
		case Failover:
			forecast.Failover, backups = append(forecast.Failover, backups[0]), backups[1:]
			s.Stage, s.Made, s.Tally, s.HasBackup, s.Away = policy.RetryStage, 0, Tally{}, len(backups) > 0, true
			s.Earlier = append(s.Earlier, Ending{Failure: f, WorthWaiting: step.WorthWaiting})
		case WaitOut:
			s.Stage, s.Round, s.Waited = step.Stage, step.Retry, s.Waited+step.Wait.Std()
			forecast.Outage, forecast.OutageRequests = policy.Duration(s.Waited), s.Round*(1+len(forecast.Failover))
		default:
			forecast.Hold = step.Wait
			return forecast
		}
	}
}

// SampleFailure returns a failure that shows as much of a policy's schedule as any real one can. It has a code
// that the retry stage retries, or else UNKNOWN, and its message is a keyword if there is one.
func SampleFailure(p policy.Policy) *classify.Failure {
	f := &classify.Failure{}
	if keywords := slices.Concat(p.Fallback.Keywords, p.Fallback.StockKeywords); len(keywords) > 0 {
		f.Message = keywords[0]
	}
	for _, f.Code = range slices.Insert(classify.Codes(), 0, classify.Server) {
		if Predict(p, policy.Target{}, f, false).Retried {
			return f
		}
	}
	f.Code = classify.Unknown
	return f
}

// note adds a step on the call's own target.
func (forecast *Forecast) note(p policy.Policy, s State, f *classify.Failure, step Step) {
	if forecast.Stop = step.Stop; step.Action == Retry {
		s.HasDeadline = false
		forecast.Retries = append(forecast.Retries, PlannedRetry{step, Next(p, s, f, 0).Wait, Next(p, s, f, 1).Wait})
	}
}
