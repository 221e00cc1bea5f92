package gate

import "time"

// never stands for a moment that only an event can bring about.
var never = time.Unix(1<<40, 0)

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func earliest(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

// seconds converts s, stopping at a year so that no sum overflows.
func seconds(s float64) time.Duration {
	const year = 365 * 24 * 60 * 60
	return time.Duration(clamp(s, -year, year) * float64(time.Second))
}

func clamp[T float64 | time.Duration](v, low, high T) T { return min(max(v, low), high) }

// smooth moves an exponentially weighted mean of about n samples towards a new one.
func smooth[T float64 | time.Duration](mean, sample, n T) T {
	if mean == 0 {
		return sample
	}
	return mean + (sample-mean)/n
}

// tighter picks the lower of two limits, where zero is none.
func tighter[T int | float64](a, b T) T {
	if a <= 0 || (b > 0 && b < a) {
		return max(b, 0)
	}
	return a
}
