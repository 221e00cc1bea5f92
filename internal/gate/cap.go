package gate

import "time"

// inFlightCap is the quota on requests in flight. Each request that ends is
// replaced at once, and now and then one more is tried, as in additive increase.
type inFlightCap struct {
	quota
	limit int // 0 when there is no guess
}

func (c *inFlightCap) due(inFlight int) time.Time {
	if inFlight < c.limit {
		return time.Time{}
	}
	return never
}

// admitted takes in a request that left beside so many others.
func (c *inFlightCap) admitted(others int) {
	if c.limit > 0 {
		c.limit = max(c.limit, others+1)
		c.quota.admitted(confirmRun)
	}
}

// refused takes in a refusal beside so many other requests, and reports whether the cap stands.
func (c *inFlightCap) refused(others int, probe bool) bool {
	if c.limit = min(c.limit, others); c.limit == 0 || !probe && !c.quota.refused() {
		*c = inFlightCap{}
	}
	return c.confirmed
}

// discount corrects a guess that counted a request that has now been refused too.
func (c *inFlightCap) discount() {
	if c.limit--; c.limit <= 0 {
		*c = inFlightCap{}
	}
}

// max is the cap once it is confirmed, and otherwise 0.
func (c *inFlightCap) max() int {
	if !c.confirmed {
		return 0
	}
	return c.limit
}
