package wire

import (
	"sync/atomic"
	"time"

	"github.com/ireerun/ireerun/internal/clock"
	"github.com/ireerun/ireerun/internal/platform"
)

const (
	// A yield has lost the core to another program if it takes slowYield, and the plugin reads less than leastProgress
	// bytes meanwhile. None is then made for yieldPause.
	slowYield     = 500 * time.Microsecond
	leastProgress = 4 << 10
	yieldPause    = 50 * time.Millisecond
)

var processStart = clock.Now()

// Yielder offers a host thread's core to the plugin, for as long as that is who takes it. It is safe for many goroutines.
type Yielder struct {
	pausedUntil atomic.Int64 // Since processStart.
}

// Yield offers the core, unless a recent offer has cost a time slice for nothing.
func (y *Yielder) Yield(page *Page) {
	start := clock.Since(processStart)
	if int64(start) < y.pausedUntil.Load() {
		return
	}
	before := page.Submissions.read.Load()
	platform.Yield()
	end := clock.Since(processStart)
	if end-start > slowYield && page.Submissions.read.Load()-before < leastProgress {
		y.pausedUntil.Store(int64(end + yieldPause))
	}
}
