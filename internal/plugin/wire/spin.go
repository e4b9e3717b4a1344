package wire

import (
	"runtime"
	"time"

	"github.com/ireerun/ireerun/internal/clock"
)

const (
	// spinTime is longer than it takes to wake the other side, or two sides that both slept would never stop sleeping.
	spinTime  = 100 * time.Microsecond
	spinBurst = 2048 // Polls between looks at the clock, which is slow enough to delay a small call.
	mostSkips = 255
)

// Spinner polls instead of sleeping, for as long as that pays. Each time that it does not, it skips twice as many
// waits before it tries again. So it costs little when the work is long, calls are rare, or the cores are all taken.
//
// It never yields the core: beside a busy process that would cost a whole time slice, where a sleeper is woken at once.
type Spinner struct{ penalty, skips int }

// Spin reports whether ready came true soon.
func (s *Spinner) Spin(ready func() bool) bool {
	if ready() {
		return true
	}
	if s.skips > 0 || runtime.NumCPU() == 1 {
		s.skips--
		return false
	}
	var start time.Time
	for start.IsZero() || clock.Since(start) < spinTime {
		for range spinBurst {
			if ready() {
				s.penalty -= (s.penalty + 7) / 8
				return true
			}
		}
		if start.IsZero() {
			start = clock.Now()
		}
	}
	s.skips = s.penalty
	s.penalty = min(2*s.penalty+1, mostSkips)
	return false
}
