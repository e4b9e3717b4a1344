package batch

import (
	"math"
	"time"
)

const (
	// memory is about how many calls the estimates go by.
	memory = 128
	// leastCalls is how many calls a fitted line needs to be trusted.
	leastCalls = 8
	// trifle is a time that padding may always take, however cheap a call seems.
	trifle = 200 * time.Microsecond
)

// Cost learns a call's time as a fixed part and a part for each byte of input. The zero value knows nothing yet.
//
// A batch saves only the fixed part. That is large on a GPU, where nearly any padding pays, and small on a few cores,
// where a batch that is padded to its longest request can be slower than no batching.
type Cost struct {
	calls int
	// These are moving means and moments, in bytes and seconds.
	meanBytes, meanTime, variance, covariance float64
}

// Observe adds a call that succeeded.
func (c *Cost) Observe(bytes int64, took time.Duration) {
	c.calls++
	weight := 1 / float64(min(c.calls, memory))
	moreBytes := float64(bytes) - c.meanBytes
	moreTime := took.Seconds() - c.meanTime
	c.meanBytes += weight * moreBytes
	c.meanTime += weight * moreTime
	c.variance = (1 - weight) * (c.variance + weight*moreBytes*moreBytes)
	c.covariance = (1 - weight) * (c.covariance + weight*moreBytes*moreTime)
}

// line returns the fixed time and the time for each byte. It reports false unless calls have varied enough to tell them apart.
func (c *Cost) line() (fixed, perByte float64, known bool) {
	varied := math.Sqrt(c.variance) > c.meanBytes/16
	if c.calls < leastCalls || !varied || c.covariance <= 0 {
		return 0, 0, false
	}
	perByte = c.covariance / c.variance
	return max(c.meanTime-perByte*c.meanBytes, 0), perByte, true
}

// PaddingPays reports whether that many bytes of padding cost at most half of the fixed time that a request saves by joining.
// For a smaller gain it had better wait for a batch that suits it. Padding pays until the times are known.
func (c *Cost) PaddingPays(bytes int64) bool {
	fixed, perByte, known := c.line()
	return !known || float64(bytes)*perByte <= max(fixed/2, trifle.Seconds())
}

// Expected returns the likely time of a call, or zero if that is not known.
func (c *Cost) Expected(bytes int64) time.Duration {
	fixed, perByte, _ := c.line()
	return duration(fixed + perByte*float64(bytes))
}

// Generous returns the mean time of recent calls, scaled up for a larger one. It reports false before any call.
func (c *Cost) Generous(bytes int64) (time.Duration, bool) {
	if c.calls == 0 {
		return 0, false
	}
	return duration(c.meanTime * max(1, float64(bytes)/c.meanBytes)), true
}

func duration(seconds float64) time.Duration {
	const longest = 24 * time.Hour
	return time.Duration(min(seconds, longest.Seconds()) * float64(time.Second))
}
