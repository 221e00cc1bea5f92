package gate

import "time"

// timerSlack is how late a request may leave without delaying those after it.
// Without it, every late timer would lower the rate.
const timerSlack = 10 * time.Millisecond

// gcra spaces requests evenly with the generic cell rate algorithm. It holds the
// time by which everything sent so far is paid for.
type gcra struct{ paid time.Time }

func (g *gcra) charge(now time.Time, cost, perSecond float64) {
	if perSecond > 0 {
		g.paid = latest(g.paid, now.Add(-timerSlack)).Add(seconds(cost / perSecond))
	}
}

// configured enforces the limits that are known in advance. It allows no burst,
// which suits a provider however finely it slices its minute.
type configured struct {
	Limits
	requests, tokens gcra
}

// set applies limits. A debt run up under other limits is dropped.
func (c *configured) set(limits Limits) {
	if limits != c.Limits {
		*c = configured{Limits: limits}
	}
}

// due is when the limits allow the next request.
func (c *configured) due(inFlight int) time.Time {
	if c.MaxConcurrent > 0 && inFlight >= c.MaxConcurrent {
		return never
	}
	return latest(c.requests.paid, c.tokens.paid)
}

func (c *configured) charge(now time.Time, tokens int) {
	c.requests.charge(now, 1, float64(c.RequestsPerMinute)/60)
	c.correct(now, 0, tokens)
}

// correct replaces a request's estimated tokens with those it used. No request
// costs more than a minute, so an oversized one cannot freeze the rest.
func (c *configured) correct(now time.Time, estimated, used int) {
	limit := c.TokensPerMinute
	c.tokens.charge(now, float64(min(used, limit)-min(estimated, limit)), float64(limit)/60)
}

// rate is the requests a second that the limits allow; 0 is unlimited.
func (c *configured) rate(meanTokens float64) float64 {
	return tighter(float64(c.RequestsPerMinute)/60, float64(c.TokensPerMinute)/60/max(meanTokens, 1))
}
