package gate

const (
	// A replacement often passes under a rate limit too, so each adds little credit.
	// With keepCredit the cap outlasts a request that was admitted above it.
	replacementCredit, keepCredit = 0.125, 0.5
	capSkip                       = 3
)

// inFlightCap tries the explanation that the provider limits concurrency. The
// requests in flight at a refusal are taken as the limit, and each one that ends
// is replaced at once. The pause's probes are what tries one request more.
type inFlightCap struct {
	trial
	limit int
}

func (c *inFlightCap) hasRoom(inFlight int) bool { return c.on && inFlight < c.limit }

// admitted takes in a request that made so many in flight, and reports whether the cap explains it.
func (c *inFlightCap) admitted(inFlight int, hadRoom bool) bool {
	if !hadRoom {
		c.on, c.limit = c.on && c.credit > keepCredit, max(c.limit, inFlight)
	} else if c.on && inFlight == c.limit {
		c.trial.admitted(replacementCredit)
	}
	return c.on && hadRoom
}

// lower takes in a refusal beside so many requests in flight.
func (c *inFlightCap) lower(inFlight int) {
	c.limit = min(c.limit, inFlight)
	c.on = c.on && c.limit > 0
}

// max is the cap while it is confirmed, and otherwise 0.
func (c *inFlightCap) max() int {
	if !c.confirmed() {
		return 0
	}
	return c.limit
}
