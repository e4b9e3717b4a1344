// Package clock times things that take microseconds. On Windows, Go's own clock advances in steps of up to 16 ms.
package clock

import "time"

// Since returns the time that has passed since a result of [Now].
func Since(start time.Time) time.Duration { return since(start) }

// Now is [time.Now] with a fine resolution on every system. Compare a result only with another of its results.
func Now() time.Time { return now() }
