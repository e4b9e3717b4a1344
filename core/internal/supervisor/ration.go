package supervisor

import (
	"sync"
	"time"
)

// A confined plugin may print so many bytes at once, and so many each second in the long run.
const rationBurst, rationRate = 1 << 20, 16 << 10

// ration bounds what a confined plugin can put into the host's output and log. The zero value is full.
type ration struct {
	mu sync.Mutex // Guards the fields below.
	// used was true at counted.
	used     float64
	counted  time.Time
	exceeded bool
}

// take reports whether a line may be passed on, and whether it is the first that may not.
func (r *ration) take(size int, now time.Time) (allowed, firstRefusal bool) {
	const lineCost = 64 // For the time and the name that a log adds.
	r.mu.Lock()
	defer r.mu.Unlock()
	r.used = max(0, r.used-now.Sub(r.counted).Seconds()*rationRate)
	r.counted = now
	if wanted := r.used + float64(size+lineCost); wanted <= rationBurst {
		r.used = wanted
		return true, false
	}
	firstRefusal = !r.exceeded
	r.exceeded = true
	return false, firstRefusal
}
